//! This process's clock, in the unit that times are stored in.

use std::time::SystemTime;

/// Microseconds since 1970.
pub fn now() -> i64 {
    toolgate_core::micros(SystemTime::now())
}
