//! When an upstream is started, asked for its definitions again, and stopped.

use std::time::Duration;

use crate::Gateway;
use crate::Isolation;
use crate::field::Field;
use crate::table::Table;

const LAZY_IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// Nobody chose this isolation, so nobody expects to lose a server's state over lunch.
const AUTO_IDLE_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
const RELIST: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lifecycle {
    /// Once it has pins, it is started only by a call.
    pub is_lazy: bool,
    pub idle_timeout: Option<Duration>,
    pub relist: Option<Duration>,
}

impl Lifecycle {
    /// For a connection of one caller's own, which must end some time to make room for another's.
    pub fn on_demand(self, isolation: Option<Isolation>) -> Self {
        let usual =
            if isolation == Some(Isolation::Auto) { AUTO_IDLE_TIMEOUT } else { LAZY_IDLE_TIMEOUT };
        Self { is_lazy: true, idle_timeout: self.idle_timeout.or(Some(usual)), ..self }
    }

    pub(crate) fn read(table: &mut Table<'_>, gateway: &Gateway) -> Self {
        let is_lazy = table.take("lazy").and_then(Field::boolean).unwrap_or(gateway.lazy);
        let mut zero_for_never = |key, default| {
            let time = table.take(key).and_then(|field| field.duration_from(Duration::ZERO));
            time.or(default).filter(|time: &Duration| !time.is_zero())
        };
        let idle_timeout = zero_for_never("idle_timeout", is_lazy.then_some(LAZY_IDLE_TIMEOUT));
        Self { is_lazy, idle_timeout, relist: zero_for_never("relist", Some(RELIST)) }
    }
}
