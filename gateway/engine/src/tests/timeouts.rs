//! How long a call is waited for, on a paused clock.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{advance, sleep, timeout};
use toolgate_wire::trace::Hop;

use super::rig::Rig;
use crate::Origin;

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test(start_paused = true)]
async fn a_client_over_stdio_is_given_longer_than_claude_code_waits() {
    let rig = Rig::new(&["hung"]).await;
    let mut request = Rig::request("hung__t", None);
    let hop = Hop { context: None, address: None, version: None, request_id: "1".into() };
    request.params.as_mut().unwrap().hop = Some(hop);
    let mut call = pin!(rig.make(request));
    for jump in [Duration::ZERO, Duration::from_secs(100_000)] {
        advance(jump).await;
        assert!(timeout(Duration::from_secs(5), &mut call).await.is_err());
    }
    advance(HOUR).await;
    let (reply, _) = call.await;
    assert!(reply.contains("1day 4h (`timeout` in namespaces/hung.toml)"), "{reply}");
}

#[tokio::test(start_paused = true)]
async fn any_other_call_is_given_an_hour_from_its_last_progress() {
    let rig = Rig::new(&["hung", "building"]).await;
    let mut with_progress = Rig::request("building__t", None);
    with_progress.progress = Some(Arc::new(|_| ()));
    let (hung, built) = tokio::join!(rig.call("hung__t"), rig.make(with_progress));
    assert!(hung.0.contains("tool_timeout:hung__t") && hung.1 == 3600, "{hung:?}");
    assert_eq!(built, ("{}".into(), 4000));
}

#[tokio::test(start_paused = true)]
async fn progress_extends_a_timeout_up_to_a_limit_and_the_error_names_what_ended_the_call() {
    let cases = [
        ("timeout = '10s'", 10, "10s (`timeout` in namespaces/endless.toml)"),
        ("timeout = '30s'", 300, "5m (`max_timeout` in namespaces/endless.toml)"),
        ("timeout = '30s'\nmax_timeout = '30s'", 30, "30s (`timeout` in"),
        ("max_timeout = '50s'", 50, "50s (`max_timeout` in"),
        ("timeout = '1s'\ntools.'t*'.timeout = '5s'", 5, "(`timeout` of the tool `t*` in"),
        ("timeout = '30s'\ntools.t.max_timeout = '70s'", 70, "(`max_timeout` of the tool `t` in"),
        ("timeout = '30s'\nattempt_timeout = '45s'\nretries = 0", 45, "(`attempt_timeout` in"),
    ];
    for (settings, expected, words) in cases {
        let rig = Rig::new(&[&format!("endless\n{settings}")]).await;
        let (reply, seconds) = rig.call("endless__t").await;
        assert!(reply.contains(words) && seconds == expected, "{settings}: {seconds} s, {reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hung_canary_or_read_with_a_fallback_is_given_thirty_seconds() {
    let rig = Rig::new(&["hung\ntools.t.fallback = 'quick__t'", "quick", "endless"]).await;
    let (reply, seconds) = rig.call("hung__t").await;
    assert!(reply.contains("quick__t answered") && seconds == 30, "{seconds} s, {reply}");

    let mut canary = Rig::request("endless__t", None);
    canary.origin = Origin::Canary;
    assert_eq!(rig.make(canary).await.1, 30);
}

#[tokio::test(start_paused = true)]
async fn a_long_retry_after_is_passed_on_unless_a_timeout_leaves_room_for_it() {
    for (settings, expected) in [("", 0), ("timeout = '15m'", 600)] {
        let rig = Rig::new(&[&format!("resting\n{settings}")]).await;
        let (reply, seconds) = rig.call("resting__t").await;
        assert!(reply.contains("asks for a pause") && seconds == expected, "{seconds} s, {reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_probe_holds_up_other_calls_for_only_thirty_seconds() {
    let rig = Rig::new(&["hung\ntimeout = '100s'\nbreaker.failures = 1"]).await;
    rig.call("hung__t").await;
    sleep(Duration::from_secs(5)).await;
    let after = async |seconds| {
        sleep(Duration::from_secs(seconds)).await;
        rig.call("hung__t").await.0
    };
    let (_, early, late) = tokio::join!(after(0), after(29), after(31));
    assert!(early.contains("circuit_open") && late.contains("tool_timeout"), "{early} {late}");
}
