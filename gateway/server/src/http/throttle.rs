//! Counts failed logins by address, in windows of a minute.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_core::Digest;

pub const WINDOW: Duration = Duration::from_secs(60);
const MAX_FAILURES: usize = 20;
const MAX_ADDRESSES: usize = 10_000;
/// In one window, from all addresses together.
const MAX_RECORDS: usize = 600;

pub struct Throttle(Mutex<Window>);

struct Window {
    began: Instant,
    records: usize,
    by_address: HashMap<IpAddr, Failures>,
}

#[derive(Default)]
struct Failures {
    count: usize,
    /// A client that keeps sending one revoked key guesses nothing, and must not shut out its neighbours.
    guesses: Vec<Digest>,
}

pub struct Verdict {
    pub is_throttled: bool,
    pub is_to_be_recorded: bool,
}

impl Throttle {
    pub fn new() -> Self {
        Self(Mutex::new(Window { began: Instant::now(), records: 0, by_address: HashMap::new() }))
    }

    /// Whether a credential from there is refused unseen.
    pub fn is_guessing(&self, from: IpAddr) -> bool {
        self.with(|window| {
            window
                .by_address
                .get(&source(from))
                .is_some_and(|own| own.guesses.len() >= MAX_FAILURES)
        })
    }

    pub fn fail(&self, from: IpAddr, guess: Option<Digest>) -> Verdict {
        self.with(|Window { records, by_address, .. }| {
            let (mut unlisted, has_room) = (
                Failures::default(),
                by_address.len() < MAX_ADDRESSES || by_address.contains_key(&source(from)),
            );
            let own =
                if has_room { by_address.entry(source(from)).or_default() } else { &mut unlisted };
            own.count += 1;
            own.guesses.extend(
                guess.filter(|guess| {
                    own.guesses.len() < MAX_FAILURES && !own.guesses.contains(guess)
                }),
            );
            let is_to_be_recorded = own.count <= MAX_FAILURES + 1 && *records < MAX_RECORDS;
            *records += usize::from(is_to_be_recorded);
            Verdict { is_throttled: own.count > MAX_FAILURES, is_to_be_recorded }
        })
    }

    fn with<T>(&self, work: impl FnOnce(&mut Window) -> T) -> T {
        let mut window = self.0.lock();
        if window.began.elapsed() >= WINDOW {
            *window = Window { began: Instant::now(), records: 0, by_address: HashMap::new() };
        }
        work(&mut window)
    }
}

/// Whoever has one IPv6 address has its whole /64.
fn source(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        IpAddr::V4(_) => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_network_that_guesses_is_shut_out_until_the_window_ends() {
        let (throttle, address) = (Throttle::new(), |text: String| text.parse().unwrap());
        for n in 0..MAX_FAILURES {
            assert!(!throttle.is_guessing(address("fd00::99".into())));
            throttle.fail(address(format!("fd00::{n}")), Some(Digest::of(&n.to_string())));
        }
        assert!(
            throttle.is_guessing(address("fd00::99".into()))
                && !throttle.is_guessing(address("fd00:0:0:1::".into()))
        );
        tokio::time::advance(WINDOW).await;
        assert!(!throttle.is_guessing(address("fd00::99".into())));
    }
}
