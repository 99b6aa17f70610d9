//! Retries mend a stray failure and multiply an outage. So an upstream's retries are paid for by
//! its calls, and by the passing of time for one that gets few.

use parking_lot::Mutex;
use tokio::time::Instant;

const MAX_SAVED: f64 = 20.0;
const PER_CALL: f64 = 0.3;
const PER_SECOND: f64 = 1.0;

/// The retries that are saved up, and when time last added to them.
pub struct RetryBudget(Mutex<(f64, Instant)>);

impl RetryBudget {
    pub fn new() -> Self {
        Self(Mutex::new((MAX_SAVED, Instant::now())))
    }

    pub fn note_call(&self) {
        let (saved, _) = &mut *self.0.lock();
        *saved = MAX_SAVED.min(*saved + PER_CALL);
    }

    pub fn try_spend(&self) -> bool {
        let (saved, since) = &mut *self.0.lock();
        *saved = MAX_SAVED.min(
            *saved + std::mem::replace(since, Instant::now()).elapsed().as_secs_f64() * PER_SECOND,
        );
        let can_pay = *saved >= 1.0;
        if can_pay {
            *saved -= 1.0;
        }
        can_pay
    }
}
