//! What `doctor` says of the services in `[checks]`. It connects to each, and asks nothing.

use futures_util::future::join_all;
use serde_json::{Value, json};
use toolgate_config::{Check, Gateway};
use toolgate_http::Dialer;
use toolgate_wire::text::printable;

use crate::error::Error;
use crate::process;

pub struct CheckProbe {
    pub name: String,
    /// Why its service cannot be reached.
    pub failure: Option<String>,
}

impl CheckProbe {
    pub fn run_all(gateway: &Gateway) -> Result<Vec<Self>, Error> {
        let probes = join_all(gateway.checks.iter().map(|check| Self::run(check)));
        process::run(async |mut signals| signals.or_interrupted(probes).await)
    }

    async fn run(check: &Check) -> Self {
        let failure = match Dialer::new(&check.endpoint).await {
            Ok(dialer) => dialer.probe().await.err().map(|(_, why)| why),
            Err(error) => Some(error.message),
        };
        Self { name: check.name.clone(), failure }
    }

    pub fn to_json(&self) -> Value {
        json!({ "name": self.name, "ok": self.failure.is_none(), "detail": self.failure })
    }

    pub fn to_text(&self) -> String {
        match &self.failure {
            Some(why) => format!("check {}: ✗ connection\n  {}\n\n", self.name, printable(why)),
            None => format!("check {}: ✓ connection\n\n", self.name),
        }
    }
}
