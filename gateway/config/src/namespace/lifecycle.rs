//! When an upstream is started, asked for its definitions again, and stopped.

use std::time::Duration;

use crate::reader::keys;
use crate::reader::types::Time;
use crate::{Gateway, Isolation};

const LAZY_IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// Nobody chose `"auto"` isolation, so nobody expects to lose a server's state over lunch.
const AUTO_IDLE_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

keys! {
    pub struct LifecycleKeys<'a> {
        /// Once pinned, start on first use. By default as gateway.toml says.
        lazy: bool,
        /// Stop after this long without a call; "0s" for never. By default "10m" if lazy, else
        /// never.
        idle_timeout: Time<0>,
        /// How often definitions are listed again; "0s" for never.
        relist: Time<0> = Duration::from_secs(60),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lifecycle {
    /// Once the upstream has pins, only a call starts it.
    pub is_lazy: bool,
    /// How long the upstream runs without a call. `None` for ever.
    pub idle_timeout: Option<Duration>,
    /// How often its definitions are listed again. `None` for never.
    pub relist: Option<Duration>,
}

impl Lifecycle {
    /// The lifecycle of one caller's own instance, which must end some time to make room for
    /// others.
    pub fn on_demand(self, isolation: Option<Isolation>) -> Self {
        let default =
            if isolation == Some(Isolation::Auto) { AUTO_IDLE_TIMEOUT } else { LAZY_IDLE_TIMEOUT };
        Self { is_lazy: true, idle_timeout: self.idle_timeout.or(Some(default)), ..self }
    }

    pub(crate) fn read(keys: &LifecycleKeys<'_>, gateway: &Gateway) -> Self {
        let is_lazy = keys.lazy.read().unwrap_or(gateway.lazy);
        let idle_timeout = keys.idle_timeout.read().or(is_lazy.then_some(LAZY_IDLE_TIMEOUT));
        Self {
            is_lazy,
            idle_timeout: idle_timeout.and_then(unless_zero),
            relist: unless_zero(keys.relist.read()),
        }
    }
}

fn unless_zero(time: Duration) -> Option<Duration> {
    (!time.is_zero()).then_some(time)
}
