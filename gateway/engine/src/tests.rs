//! The engine's waits, on a paused clock. All else is tested through the binary, in `tests/`.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use toolgate_adapter::{
    Adapter, Connection, ErrorKind, Event, Offer, SendOutcome, ToolCall, UpstreamError, async_trait,
};
use toolgate_config::Purpose;
use toolgate_wire::Era;
use toolgate_wire::call::CallParams;

use crate::runs::ImplicitRuns;
use crate::{CallRequest, Caller, Engine, Health, Prompter, Reply};

/// Does what its namespace's name says, and notes when it is connected to.
#[derive(Clone)]
struct Fake {
    calls: Arc<Mutex<Vec<Instant>>>,
    listings: Arc<AtomicUsize>,
    name: String,
    connects: Arc<Mutex<Vec<Instant>>>,
}

#[async_trait]
impl Adapter for Fake {
    async fn connect(&self) -> Result<Arc<dyn Connection>, UpstreamError> {
        self.connects.lock().push(Instant::now());
        match self.name.as_str() {
            "dead" => return Err(UpstreamError::unavailable("no")),
            "slow" => sleep(Duration::from_secs(60)).await,
            _ => {}
        }
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Connection for Fake {
    fn describe(&self) -> String {
        self.name.clone()
    }

    async fn list(&self) -> Result<Offer, UpstreamError> {
        self.listings.fetch_add(1, Ordering::Relaxed);
        Ok(Offer::of_tools(vec![
            r#"{"name":"t","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}"#
                .into(),
        ]))
    }

    async fn call(&self, call: ToolCall<'_>) -> SendOutcome {
        assert!(call.gate.pass().await);
        self.calls.lock().push(Instant::now());
        let busy = UpstreamError {
            retry_after: Some(Duration::from_secs(12)),
            ..UpstreamError::new(ErrorKind::Busy, "later")
        };
        match self.name.as_str() {
            "quick" => SendOutcome::Answered(Ok("{}".into())),
            "failing" => SendOutcome::Unknown(UpstreamError::unavailable("no")),
            "busy" => SendOutcome::Refused(busy),
            _ => pending().await,
        }
    }

    async fn next_event(&self) -> Event {
        let lifetime = match self.name.as_str() {
            "crashing" => 1,
            "steady" => 40,
            _ => pending().await,
        };
        sleep(Duration::from_secs(lifetime)).await;
        Event::Lost(UpstreamError::unavailable("crashed"))
    }

    fn is_lost(&self) -> bool {
        false
    }

    async fn close(&self) {}
}

struct Rig {
    calls: Arc<Mutex<Vec<Instant>>>,
    listings: Arc<AtomicUsize>,
    engine: Arc<Engine>,
    connects: Arc<Mutex<Vec<Instant>>>,
    _folder: TempDir,
}

impl Rig {
    fn new(namespaces: &[&str]) -> Self {
        Self::with_policy(namespaces, "")
    }

    fn with_policy(namespaces: &[&str], policy: &str) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::create_dir(folder.path().join("namespaces")).unwrap();
        std::fs::write(folder.path().join("gateway.toml"), "").unwrap();
        std::fs::create_dir(folder.path().join("policies")).unwrap();
        std::fs::write(folder.path().join("policies/p.toml"), policy).unwrap();
        for name in namespaces {
            let file = folder.path().join(format!("namespaces/{name}.toml"));
            std::fs::write(
                file,
                format!("trust = 'trusted'\nmcp.command = ['unused']\nlazy = {}", *name == "lazy"),
            )
            .unwrap();
        }
        let config = toolgate_config::load(folder.path(), Purpose::Run).config;
        let connects = Arc::default();
        let (seen, listings) = (Arc::clone(&connects), Arc::default());
        let (counted, calls) = (Arc::clone(&listings), Arc::default());
        let noted = Arc::clone(&calls);
        let store = toolgate_store::Store::of(&config.gateway).unwrap();
        let engine = Engine::start(
            Arc::new(config),
            store,
            Box::new(move |namespace| {
                Some(Box::new(Fake {
                    name: namespace.name.clone(),
                    connects: Arc::clone(&seen),
                    listings: Arc::clone(&counted),
                    calls: Arc::clone(&noted),
                }))
            }),
        );
        Self { engine: engine.unwrap(), connects, listings, calls, _folder: folder }
    }

    /// The reply, and how many seconds it took.
    async fn call(&self, name: &str) -> (String, u64) {
        let caller = Caller {
            principal: "local".into(),
            client: None,
            era: Era::Legacy,
            endpoint: Default::default(),
            named_run: Some("r".into()),
            session_run: None,
        };
        let params = Ok(CallParams { name: name.into(), ..CallParams::default() });
        let began = Instant::now();
        let request = CallRequest {
            caller,
            params,
            origin: crate::Origin::Client,
            cancel: CancellationToken::new(),
            progress: None,
            prompter: Prompter::None,
            relay: Default::default(),
        };
        let Reply::Result(result) = self.engine.call(request).await.reply else {
            panic!("no result")
        };
        (result, began.elapsed().as_secs())
    }

    /// The seconds between one connection and the next.
    fn gaps(&self) -> Vec<f64> {
        self.connects.lock().windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64()).collect()
    }
}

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
        let rig = Rig::new(&[name]);
        sleep(Duration::from_secs(120)).await;
        assert_backoff(&rig.gaps(), lifetime);
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_lasted_starts_the_backoff_afresh() {
    let rig = Rig::new(&["steady"]);
    sleep(Duration::from_secs(200)).await;
    let gaps = rig.gaps();
    assert!(gaps.len() == 4 && gaps.iter().all(|gap| *gap < 40.3), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn calls_bring_the_next_start_forward_but_only_once_a_second() {
    let rig = Rig::new(&["dead"]);
    sleep(Duration::from_secs(35)).await;
    rig.connects.lock().clear();
    for _ in 0..50 {
        let (reply, seconds) = rig.call("dead__t").await;
        assert!(reply.contains("upstream_unavailable") && seconds == 0, "{reply}");
        sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(rig.connects.lock().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_slow_start_holds_up_lists_for_twenty_seconds_in_all_and_is_added_later() {
    let (rig, began) = (Rig::new(&["fine", "slow"]), Instant::now());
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
async fn the_default_timeout_is_thirty_seconds() {
    let (reply, seconds) = Rig::new(&["fine"]).call("fine__t").await;
    assert!(reply.contains("tool_timeout:fine__t") && seconds == 30, "{reply}");
}

#[tokio::test(start_paused = true)]
async fn an_implicit_run_ends_after_thirty_idle_minutes() {
    let rig = Rig::new(&[]);
    let runs = ImplicitRuns::new(rig.engine.store.clone());
    let first = runs.of("p").await.unwrap();
    assert_ne!(runs.of("another").await.unwrap(), first);
    for (minutes, is_same) in [(29, true), (29, true), (30, false)] {
        tokio::time::advance(Duration::from_secs(60 * minutes)).await;
        assert_eq!(runs.of("p").await.unwrap() == first, is_same);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_nobody_answers_is_held_for_forty_five_seconds_and_not_approved() {
    let rig = Rig::with_policy(&["quick"], "[[rule]]\nid = 'r'\naction = 'ask'");
    let (reply, seconds) = rig.call("quick__t").await;
    assert!(reply.contains("approval_required:quick__t") && seconds == 45, "{reply}");
}

#[tokio::test(start_paused = true)]
async fn a_short_rate_refills_with_time() {
    let rig = Rig::with_policy(&["quick"], "[[limit]]\nid = 'l'\nrate = '2/10s'");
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
    let rig = Rig::new(&["fine"]);
    sleep(Duration::from_secs(310)).await;
    assert_eq!((rig.listings.load(Ordering::Relaxed), rig.connects.lock().len()), (6, 1));
}

#[tokio::test(start_paused = true)]
async fn a_lazy_upstream_stops_ten_minutes_after_its_last_call_has_ended() {
    let rig = Rig::new(&["lazy"]);
    sleep(Duration::from_secs(590)).await;
    // It runs across the moment at which the upstream would have stopped.
    assert_eq!(rig.call("lazy__t").await.1, 30);
    for (seconds, health) in [(599, Health::Up), (2, Health::Idle), (3600, Health::Idle)] {
        sleep(Duration::from_secs(seconds)).await;
        assert_eq!(rig.engine.statuses()[0].health, health);
    }
    assert_eq!(rig.connects.lock().len(), 1);
    rig.call("lazy__t").await;
    assert_eq!(rig.connects.lock().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn retries_back_off_with_jitter() {
    let mut first_pauses = Vec::new();
    for _ in 0..8 {
        let rig = Rig::new(&["failing"]);
        rig.call("failing__t").await;
        let pauses: Vec<_> =
            rig.calls.lock().windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect();
        assert!(matches!(pauses[..], [100..=201, 200..=401]), "{pauses:?}");
        first_pauses.push(pauses[0]);
    }
    assert!(first_pauses.iter().any(|pause| *pause != first_pauses[0]));
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_waited_out() {
    let rig = Rig::new(&["busy"]);
    let (reply, seconds) = rig.call("busy__t").await;
    assert!(reply.contains("upstream_unavailable") && seconds == 24, "{reply}");
}

#[tokio::test(start_paused = true)]
async fn five_failed_calls_open_the_breaker_for_five_seconds_and_a_failed_probe_for_five_more() {
    let rig = Rig::new(&["failing"]);
    let failed = (0, "upstream_unavailable");
    for (pause, told) in [
        [failed; 5].as_slice(),
        &[
            (0, "again in 5 s"),
            (4, "again in 1 s"),
            (1, failed.1),
            (4, "circuit_open"),
            (1, failed.1),
        ],
    ]
    .concat()
    {
        sleep(Duration::from_secs(pause)).await;
        let (reply, _) = rig.call("failing__t").await;
        assert!(reply.contains(told), "{reply}");
    }
}
