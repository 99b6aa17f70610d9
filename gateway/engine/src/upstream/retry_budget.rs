//! Retries mend a stray failure and multiply an outage. So an upstream's retries are paid for by
//! its calls, and by the passing of time for one that gets few.

use parking_lot::Mutex;
use tokio::time::Instant;

const MAX_SAVED: f64 = 20.0;
const PER_CALL: f64 = 0.3;
const PER_SECOND: f64 = 1.0;

pub struct RetryBudget(Mutex<Balance>);

struct Balance {
    retries: f64,
    /// When time last added to them.
    as_of: Instant,
}

impl RetryBudget {
    pub fn new() -> Self {
        Self(Mutex::new(Balance { retries: MAX_SAVED, as_of: Instant::now() }))
    }

    pub fn note_call(&self) {
        self.0.lock().deposit(PER_CALL);
    }

    pub fn try_spend(&self) -> bool {
        let mut balance = self.0.lock();
        let earned = balance.as_of.elapsed().as_secs_f64() * PER_SECOND;
        balance.deposit(earned);
        balance.as_of = Instant::now();
        let can_pay = balance.retries >= 1.0;
        if can_pay {
            balance.retries -= 1.0;
        }
        can_pay
    }
}

impl Balance {
    fn deposit(&mut self, retries: f64) {
        self.retries = MAX_SAVED.min(self.retries + retries);
    }
}
