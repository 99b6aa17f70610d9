//! The indexes against a plain reading of all calls.

use std::path::Path;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use futures_util::TryStreamExt;
use tokio::runtime::Runtime;
use toolgate_config::{Gateway, Purpose};
use toolgate_core::{CallRecord, CallState, Code, Detail};
use toolgate_store::{Filter, LedgerReader, Store};

use super::on_both;

const CODES: [Code; 4] =
    [Code::ArgsInvalid, Code::PolicyDenied, Code::ToolError, Code::ToolTimeout];

async fn matches(ledger: &LedgerReader, filter: &Filter, limit: Option<u32>) -> Vec<CallRecord> {
    ledger.calls(filter.clone(), limit).try_collect().await.unwrap()
}

fn any_call(rng: &mut Rng, started_at: SystemTime) -> CallRecord {
    let state = rng
        .choice([CallState::Succeeded, CallState::Succeeded, CallState::Refused, CallState::Failed])
        .unwrap();
    CallRecord {
        id: ulid::Ulid::from_datetime(started_at).to_string(),
        run: format!("r{}", rng.u8(..200)),
        principal: format!("p{}", rng.u8(..3)),
        tool: format!("n{}__t{}", rng.u8(..3), rng.u8(..9)),
        code: (state != CallState::Succeeded).then(|| rng.choice(CODES).unwrap()),
        detail: Box::new(Detail { duration_us: Some(rng.u64(..2000)), ..Detail::default() }),
        run_is_implicit: false,
        step: None,
        client: None,
        arguments: None,
        result: None,
        started_at,
        state,
    }
}

async fn compare(ledger: &LedgerReader, rng: &mut Rng) -> usize {
    let all = matches(ledger, &Filter::default(), None).await;
    for _ in 0..150 {
        let (like, is_glob) = (rng.choice(&all).unwrap(), rng.bool());
        let filter = Filter {
            since: (rng.u8(..4) == 0).then(|| rng.choice(&all).unwrap().started_at),
            before: rng.bool().then(|| rng.choice(&all).unwrap().id.clone()),
            run: (rng.u8(..4) == 0).then(|| like.run.clone()),
            principal: rng.bool().then(|| like.principal.clone()),
            tool: rng.bool().then(|| if is_glob { "n1__*".into() } else { like.tool.clone() }),
            states: if rng.bool() { vec![like.state, CallState::Failed] } else { Vec::new() },
            codes: Vec::from_iter(
                like.code.map(Code::as_str).filter(|_| rng.bool()).map(Into::into),
            ),
            until: None,
            groups: None,
        };
        let is_wanted = |call: &&CallRecord| {
            filter.since.is_none_or(|since| call.started_at >= since)
                && filter.before.as_ref().is_none_or(|before| call.id < *before)
                && filter.run.iter().all(|run| call.run == *run)
                && filter.principal.iter().all(|principal| call.principal == *principal)
                && filter.tool.iter().all(|tool| call.tool.starts_with(tool.trim_end_matches('*')))
                && (filter.states.is_empty() || filter.states.contains(&call.state))
                && filter.codes.iter().all(|code| call.code.map(Code::as_str) == Some(code))
        };
        let limit = rng.u32(1..200);
        let expected = all.iter().rev().filter(is_wanted).take(limit as usize).map(|call| &call.id);
        assert!(
            matches(ledger, &filter, Some(limit))
                .await
                .iter()
                .rev()
                .map(|call| &call.id)
                .eq(expected),
            "{filter:?}"
        );
    }
    let overview = ledger.overview(Duration::from_secs(3600), None).await.unwrap();
    let refused = overview
        .get("buckets")
        .unwrap()
        .as_array()
        .unwrap()
        .iter()
        .map(|bucket| bucket.get("refused").unwrap().as_u64().unwrap());
    assert_eq!(
        refused.sum::<u64>() as usize,
        all.iter().filter(|call| call.state == CallState::Refused).count()
    );
    assert!((900..1100).contains(&overview.get("p50_us").unwrap().as_u64().unwrap()));
    assert_intact(ledger).await;
    all.len()
}

async fn assert_intact(ledger: &LedgerReader) {
    assert_eq!(ledger.verify(None, Box::new(|_, _| {})).await.unwrap().flaws, []);
}

#[test]
fn filters_find_what_a_scan_finds_before_and_after_pruning() {
    on_both(|d| Runtime::new().unwrap().block_on(fill_and_compare(d.root())));
}

fn settings_in(folder: &Path) -> Gateway {
    toolgate_config::load(folder, Purpose::ReadState).config.gateway
}

async fn fill_and_compare(folder: &Path) {
    let gateway = &settings_in(folder);
    let mut rng = Rng::with_seed(10);
    let mut cut = SystemTime::now();
    for count in [5000, 8000] {
        cut = SystemTime::now();
        let store = Store::open(gateway).await.unwrap();
        for index in 0..count {
            // Slow calls reach the ledger long after later ones.
            let delay = if rng.u8(..20) == 0 { rng.u64(..6000) } else { 0 };
            let since_epoch = Duration::from_millis(1_700_000_000_000 + count + index - delay);
            store.append(any_call(&mut rng, SystemTime::UNIX_EPOCH + since_epoch));
        }
        store.close().await.unwrap();
    }
    let ledger = LedgerReader::open(gateway).await.unwrap().unwrap();
    ledger.catch_up(Box::new(|_, _| {})).await.unwrap();
    assert_eq!(compare(&ledger, &mut rng).await, 13_000);

    let folder = folder.to_owned();
    let at_each_step = move |_, _| verify_as_another_process(settings_in(&folder));
    assert_eq!(ledger.prune(cut, "test", Box::new(at_each_step)).await.unwrap().entries, 5000);
    assert_eq!(compare(&ledger, &mut rng).await, 8000);
}

/// It has a thread and a runtime of its own, so that its caller can wait for it anywhere.
fn verify_as_another_process(gateway: Gateway) {
    let verify = async move {
        assert_intact(&LedgerReader::open(&gateway).await.unwrap().unwrap()).await;
    };
    std::thread::spawn(|| Runtime::new().unwrap().block_on(verify)).join().unwrap();
}
