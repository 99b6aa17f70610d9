//! Slows down the guessing of credentials, and bounds the record that failed logins leave.
//!
//! Failures are counted by address, in fixed windows of a minute. After [`MAX_FAILURES`] of them a
//! wrong credential is told to wait. After as many *different* wrong credentials, any new one is
//! refused unseen, so a right guess learns nothing. A client that keeps sending one stale key
//! guesses nothing, and so does not shut out the others behind its address.
//!
//! Those counts are no rate limiter's job: they must be read without being charged, and hold a
//! fixed number a minute where a token bucket lets its burst and its refill through. The cap on
//! records from all addresses together is a plain rate.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU32;
use std::time::Duration;

use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use toolgate_core::Digest;
use toolgate_engine::TokioClock;

pub const WINDOW: Duration = Duration::from_secs(60);
const MAX_FAILURES: usize = 20;
const MAX_ADDRESSES: usize = 10_000;
/// This many at once and this many more a minute, which makes at most twice as many in any minute.
const RECORD_QUOTA: NonZeroU32 = NonZeroU32::new(300).unwrap();

pub struct Throttle {
    window: Mutex<FailureWindow>,
    records: RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<std::time::Instant>>,
}

struct FailureWindow {
    began: Instant,
    by_network: HashMap<IpAddr, Failures>,
}

#[derive(Default)]
struct Failures {
    count: usize,
    /// The different credentials that were guessed.
    guesses: Vec<Digest>,
}

/// What follows from a failed login.
pub struct CountedFailure {
    pub is_over_limit: bool,
    pub is_to_be_recorded: bool,
}

impl Throttle {
    pub fn new() -> Self {
        Self {
            window: Mutex::new(FailureWindow::begin()),
            records: RateLimiter::direct_with_clock(Quota::per_minute(RECORD_QUOTA), TokioClock),
        }
    }

    /// Whether a credential from this address is to be refused unseen.
    pub fn is_guessing(&self, from: IpAddr) -> bool {
        let window = self.current_window();
        let failures = window.by_network.get(&network_of(from));
        failures.is_some_and(|failures| failures.guesses.len() >= MAX_FAILURES)
    }

    /// `guess` is the credential, unless it was one that had really been issued.
    pub fn count_failure(&self, from: IpAddr, guess: Option<Digest>) -> CountedFailure {
        let count = self.current_window().count(network_of(from), guess);
        CountedFailure {
            is_over_limit: count > MAX_FAILURES,
            // The first that is over the limit is recorded too, to show that.
            is_to_be_recorded: count <= MAX_FAILURES + 1 && self.records.check().is_ok(),
        }
    }

    fn current_window(&self) -> MutexGuard<'_, FailureWindow> {
        let mut window = self.window.lock();
        if window.began.elapsed() >= WINDOW {
            *window = FailureWindow::begin();
        }
        window
    }
}

impl FailureWindow {
    fn begin() -> Self {
        Self { began: Instant::now(), by_network: HashMap::new() }
    }

    /// Returns the network's failures so far. Once the window is full, those of a network that is
    /// not yet in it do not add up.
    fn count(&mut self, network: IpAddr, guess: Option<Digest>) -> usize {
        if self.by_network.len() >= MAX_ADDRESSES && !self.by_network.contains_key(&network) {
            return 1;
        }
        let Failures { count, guesses } = self.by_network.entry(network).or_default();
        *count += 1;
        if let Some(guess) = guess
            && guesses.len() < MAX_FAILURES
            && !guesses.contains(&guess)
        {
            guesses.push(guess);
        }
        *count
    }
}

/// Whoever has one IPv6 address has its whole /64.
fn network_of(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        IpAddr::V4(_) => address,
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use tokio::time::advance;

    use super::*;

    fn address(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_network_that_guesses_is_shut_out_until_the_window_ends() {
        let throttle = Throttle::new();
        for n in 0..MAX_FAILURES {
            assert!(!throttle.is_guessing(address("fd00::99")));
            throttle
                .count_failure(address(&format!("fd00::{n}")), Some(Digest::of(&n.to_string())));
        }
        assert!(throttle.is_guessing(address("fd00::99")));
        assert!(!throttle.is_guessing(address("fd00:0:0:1::")));
        advance(WINDOW).await;
        assert!(!throttle.is_guessing(address("fd00::99")));
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_from_many_addresses_leaves_at_most_600_records_a_minute_and_some_each_second()
    {
        let throttle = Throttle::new();
        let mut addresses = (0..).map(|n| IpAddr::from(Ipv4Addr::from_bits(n)));
        let mut total = 0;
        for _ in 0..WINDOW.as_secs() {
            let failures =
                addresses.by_ref().take(400).map(|from| throttle.count_failure(from, None));
            let recorded = failures.filter(|failure| failure.is_to_be_recorded).count();
            assert!(recorded > 0);
            total += recorded;
            advance(Duration::from_secs(1)).await;
        }
        assert!((590..=600).contains(&total), "{total}");
    }
}
