//! What `doctor` says of the identity provider.

use std::net::SocketAddr;

use serde_json::{Value, json};
use toolgate_config::Gateway;
use toolgate_oauth::sign_on::probe::{ProviderReport, examine};
use toolgate_server::CALLBACK;
use toolgate_wire::text::printable;

use crate::commands::serve::{on_this_machine, usual_admin_address};
use crate::error::Error;
use crate::process;

const NO_ADDRESS: &str = "a listener's port is left to chance, so it has no redirect URI to \
    register; set `listen` or `public_url`, which `[admin]` has too";

pub struct ProviderCheck {
    issuer: String,
    report: ProviderReport,
    /// What the gateway's client must have registered.
    redirect_uris: Vec<String>,
}

impl ProviderCheck {
    /// `None` without `[auth]`.
    pub fn run(gateway: &Gateway) -> Result<Option<Self>, Error> {
        let Some(provider) = &gateway.principals.provider else { return Ok(None) };
        let admin_address = gateway.admin.listen.or(usual_admin_address(gateway));
        let uris = [
            redirect_uri(gateway, gateway.network.base(), Some(gateway.network.listen)),
            redirect_uri(gateway, gateway.admin.base(), admin_address),
        ];
        let any = format!("http://127.0.0.1{CALLBACK}");
        let tried = uris.iter().flatten().next().unwrap_or(&any);
        let mut report = process::run(async |mut signals| {
            signals.or_interrupted(examine(provider, gateway.sign_on.as_ref(), tried)).await
        })?;
        let mut redirect_uris = Vec::new();
        if gateway.sign_on.is_some() {
            if uris.contains(&None) {
                report.notes.push(NO_ADDRESS.into());
            }
            redirect_uris.extend(uris.into_iter().flatten());
        }
        Ok(Some(Self { issuer: provider.issuer.clone(), report, redirect_uris }))
    }

    pub fn is_sound(&self) -> bool {
        self.report.failure.is_none()
    }

    pub fn to_json(&self) -> Value {
        let failure = self.report.failure.as_ref();
        json!({
            "issuer": self.issuer,
            "ok": self.is_sound(),
            "passed": self.report.passed,
            "step": failure.map(|failure| failure.step),
            "detail": failure.map(|failure| &failure.what),
            "fix": failure.map(|failure| failure.fix),
            "notes": self.report.notes,
            "redirect_uris": self.redirect_uris,
        })
    }

    pub fn to_text(&self) -> String {
        let ProviderReport { passed, failure, notes } = &self.report;
        let mut steps = Vec::from_iter(passed.iter().map(|step| format!("✓ {step}")));
        steps.extend(failure.as_ref().map(|failure| format!("✗ {}", failure.step)));
        let mut text = format!("provider {}: {}\n", self.issuer, steps.join("  "));
        if let Some(failure) = failure {
            text += &format!("  {}\n  Fix: {}\n", printable(&failure.what), failure.fix);
        }
        for note in notes {
            text += &format!("  Note: {}\n", printable(note));
        }
        for uri in &self.redirect_uris {
            text += &format!("  Redirect URI to register: {uri}\n");
        }
        text + "\n"
    }
}

fn redirect_uri(
    gateway: &Gateway,
    public_url: Option<&str>,
    listen: Option<SocketAddr>,
) -> Option<String> {
    if let Some(base) = public_url {
        return Some(format!("{base}{CALLBACK}"));
    }
    let scheme = if gateway.network.tls.is_some() { "https" } else { "http" };
    let address = listen.filter(|address| address.port() != 0)?;
    Some(on_this_machine(&format!("{scheme}://{address}{CALLBACK}")))
}
