//! Times as they are stored: whole microseconds in an `i64`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Microseconds since 1970.
pub fn micros(time: SystemTime) -> i64 {
    span_micros(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// The length of `span`, or the longest that can be stored.
pub fn span_micros(span: Duration) -> i64 {
    span.as_micros().try_into().unwrap_or(i64::MAX)
}

/// The inverse of [`micros`], kept within what RFC 3339 can write.
pub fn from_micros(micros: i64) -> SystemTime {
    const END_OF_9999: u64 = 253_402_300_799_999_999;
    let since_epoch = u64::try_from(micros).unwrap_or_default().min(END_OF_9999);
    UNIX_EPOCH + Duration::from_micros(since_epoch)
}
