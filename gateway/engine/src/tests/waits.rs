//! The engine's waits, on a paused clock.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::rig::Rig;
use crate::Health;
use crate::runs::ImplicitRuns;

#[track_caller]
fn assert_backoff(gaps: &[f64], besides: f64) {
    let expected = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0];
    assert!(gaps.len() >= expected.len(), "{gaps:?}");
    for (gap, full) in gaps.iter().zip(expected) {
        assert!((0.79 * full..=full + 0.01).contains(&(gap - besides)), "{gaps:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn failed_starts_and_crash_loops_back_off_up_to_a_cap() {
    for (name, lifetime) in [("dead", 0.0), ("crashing", 1.0)] {
        let rig = Rig::new(&[name]).await;
        sleep(Duration::from_secs(120)).await;
        assert_backoff(&rig.gaps(), lifetime);
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_lasted_starts_the_backoff_afresh() {
    let rig = Rig::new(&["steady"]).await;
    sleep(Duration::from_secs(200)).await;
    let gaps = rig.gaps();
    assert!(gaps.len() == 4 && gaps.iter().all(|gap| *gap < 40.3), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn calls_bring_the_next_start_forward_but_only_once_a_second() {
    let rig = Rig::new(&["dead"]).await;
    sleep(Duration::from_secs(35)).await;
    rig.seen.connects.lock().clear();
    for _ in 0..50 {
        let (reply, seconds) = rig.call("dead__t").await;
        assert!(reply.contains("upstream_unavailable") && seconds == 0, "{reply}");
        sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(rig.seen.connects.lock().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_slow_start_holds_up_lists_for_twenty_seconds_in_all_and_is_added_later() {
    let rig = Rig::new(&["fine", "slow"]).await;
    let began = Instant::now();
    for _ in 0..2 {
        rig.engine.first_listings().await;
        assert_eq!(rig.engine.snapshot().catalog.listed().len(), 1);
        assert_eq!(began.elapsed(), Duration::from_secs(20));
    }
    let (reply, seconds) = rig.call("slow__t").await;
    assert!(reply.contains("it is still starting") && seconds == 20, "{reply}");
    rig.engine.changes().changed().await.unwrap();
    assert_eq!((rig.engine.snapshot().catalog.listed().len(), began.elapsed().as_secs()), (2, 60));
}

#[tokio::test(start_paused = true)]
async fn an_implicit_run_ends_after_thirty_idle_minutes() {
    let rig = Rig::new(&[]).await;
    let runs = ImplicitRuns::new(rig.store.clone());
    let first = runs.of("p").await.unwrap();
    assert_ne!(runs.of("another").await.unwrap(), first);
    for (minutes, is_same) in [(29, true), (29, true), (30, false)] {
        tokio::time::advance(Duration::from_secs(60 * minutes)).await;
        assert_eq!(runs.of("p").await.unwrap() == first, is_same);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_nobody_answers_is_held_for_forty_five_seconds_and_not_approved() {
    let rig = Rig::with_policy(&["quick"], "[[rule]]\nid = 'r'\naction = 'ask'").await;
    let (reply, seconds) = rig.call("quick__t").await;
    assert!(reply.contains("approval_required:quick__t") && seconds == 45, "{reply}");
}

#[tokio::test(start_paused = true)]
async fn a_short_rate_refills_with_time() {
    let rig = Rig::with_policy(&["quick"], "[[limit]]\nid = 'l'\nrate = '2/10s'").await;
    for (pause, told) in
        [(0, "{}"), (0, "{}"), (0, "Try again in 5 s."), (3, "Try again in 2 s."), (2, "{}")]
    {
        sleep(Duration::from_secs(pause)).await;
        let (reply, _) = rig.call("quick__t").await;
        assert!(reply.contains(told), "{reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_upstream_that_never_announces_is_listed_once_a_minute() {
    let rig = Rig::new(&["fine"]).await;
    sleep(Duration::from_secs(310)).await;
    assert_eq!((rig.seen.listings.load(Ordering::Relaxed), rig.seen.connects.lock().len()), (6, 1));
}

#[tokio::test(start_paused = true)]
async fn a_lazy_upstream_stops_ten_minutes_after_its_last_call_has_ended() {
    let rig = Rig::new(&["lazy\nlazy = true\ntimeout = '30s'"]).await;
    sleep(Duration::from_secs(590)).await;
    // It runs across the moment at which the upstream would have stopped.
    assert_eq!(rig.call("lazy__t").await.1, 30);
    for (seconds, health) in [(599, Health::Up), (2, Health::Idle), (3600, Health::Idle)] {
        sleep(Duration::from_secs(seconds)).await;
        assert_eq!(rig.engine.statuses()[0].health, health);
    }
    assert_eq!(rig.seen.connects.lock().len(), 1);
    rig.call("lazy__t").await;
    assert_eq!(rig.seen.connects.lock().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn retries_back_off_with_jitter() {
    let mut first_pauses = Vec::new();
    for _ in 0..8 {
        let rig = Rig::new(&["failing"]).await;
        rig.call("failing__t").await;
        let pauses: Vec<_> =
            rig.seen.calls.lock().windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect();
        assert!(matches!(pauses[..], [100..=201, 200..=401]), "{pauses:?}");
        first_pauses.push(pauses[0]);
    }
    assert!(first_pauses.iter().any(|pause| *pause != first_pauses[0]));
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_waited_out() {
    let rig = Rig::new(&["busy"]).await;
    let (reply, seconds) = rig.call("busy__t").await;
    assert!(reply.contains("upstream_unavailable") && seconds == 24, "{reply}");
}

#[tokio::test(start_paused = true)]
async fn five_failed_calls_open_the_breaker_for_five_seconds_and_a_failed_probe_for_five_more() {
    let rig = Rig::new(&["failing"]).await;
    let failed = "upstream_unavailable";
    let opening = [(0, failed); 5];
    let open = [(0, "again in 5 s"), (4, "again in 1 s")];
    let probed = [(1, failed), (4, "circuit_open"), (1, failed)];
    for (pause, told) in opening.into_iter().chain(open).chain(probed) {
        sleep(Duration::from_secs(pause)).await;
        let (reply, _) = rig.call("failing__t").await;
        assert!(reply.contains(told), "{reply}");
    }
}
