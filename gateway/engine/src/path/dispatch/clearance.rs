//! Stops a call that was let through, and has been suspended while it waited: for a child to
//! start, a connection, a token, a retry or a person's answer.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;
use toolgate_adapter::{Clearance, async_trait};
use toolgate_catalog::Tool;
use toolgate_core::Identity;

use super::Route;
use crate::suspensions::Suspensions;

/// Why a call was held back at the last moment.
#[derive(Clone, Copy)]
pub enum Veto {
    Suspended,
    /// The store could not say.
    Unknown,
}

impl Veto {
    pub fn clause(self) -> &'static str {
        match self {
            Self::Suspended => "an operator stopped it while it waited to be sent",
            Self::Unknown => "the store cannot say whether it is suspended",
        }
    }
}

pub struct SuspensionCheck {
    suspensions: Arc<Suspensions>,
    caller: Identity,
    tool: Arc<Tool>,
    veto: OnceLock<Veto>,
    has_vetoed: CancellationToken,
}

impl SuspensionCheck {
    pub fn new(route: &Route<'_>) -> Arc<Self> {
        Arc::new(Self {
            suspensions: Arc::clone(&route.call.engine.suspensions),
            caller: route.call.identity.clone(),
            tool: Arc::clone(route.outbound.resolved().source_tool()),
            veto: OnceLock::new(),
            has_vetoed: CancellationToken::new(),
        })
    }

    pub fn veto(&self) -> Option<Veto> {
        self.veto.get().copied()
    }

    /// Resolves once there is a [`veto`](Self::veto).
    pub async fn vetoed(&self) {
        self.has_vetoed.cancelled().await;
    }
}

#[async_trait]
impl Clearance for SuspensionCheck {
    async fn holds(&self) -> bool {
        let veto = match self.suspensions.stops(&self.caller, &self.tool).await {
            Ok(false) => return true,
            Ok(true) => Veto::Suspended,
            Err(_) => Veto::Unknown,
        };
        self.veto.get_or_init(|| veto);
        self.has_vetoed.cancel();
        false
    }
}
