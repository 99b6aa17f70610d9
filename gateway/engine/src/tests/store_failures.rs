//! The store fails at one operation of a call's path. The call must not be sent, must spend
//! nothing, and must leave no obstacle to the next.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use toolgate_core::{CallRecord, CallState, Code, Stage};
use toolgate_store::{Decider, Fault, GrantScope, NewRuling, Ruling, StoreOperation};

use super::rig::Rig;

const WRITE: &str = "writer__t";
const ONE_CALL: &str = "[[limit]]\nid = 'one'\nmax_calls = 1\n";
const ASK: &str = "[[rule]]\nid = 'ask'\naction = 'ask'\n";
const BY_LABEL: &str = "[[rule]]\nid = 'l'\naction = 'deny'\nwhen = '\"x\" in run.labels'\n";
const NO_WAIT: &str = "approvals.wait = '0s'";

async fn until(what: &str, holds: impl Fn() -> bool) {
    let poll = async {
        while !holds() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(Duration::from_secs(60), poll).await.expect(what);
}

impl Rig {
    async fn written(&self) {
        let is_idle = || self.store.backlog() == 0 && self.store.outage().is_none();
        until("the ledger is written", is_idle).await;
    }

    async fn entry(&self, id: &str) -> CallRecord {
        self.written().await;
        self.store.reader().call(id).await.unwrap().unwrap()
    }

    /// Asks for approval of a write, and grants it for one use.
    async fn approve_one_write(&self) {
        assert_eq!(self.settle(WRITE, None).await.code, Some(Code::ApprovalRequired));
        let open = self.store.approvals(false, None).await.unwrap();
        let once = Ruling::Approved(GrantScope::Once);
        let operator = Decider { name: "operator".into(), is_user: false, principal: None };
        let hour = Duration::from_secs(3600);
        let decided = self
            .store
            .decide_approval(NewRuling::new(&open[0].approval.id, once, hour, operator))
            .await;
        decided.unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_call_is_refused_at_the_stage_whose_operation_fails_and_the_next_one_passes() {
    for (operation, stage) in [
        (StoreOperation::Stopped, Stage::Resolve),
        (StoreOperation::Labels, Stage::Authorize),
        (StoreOperation::EarlierCall, Stage::Repeats),
        (StoreOperation::Admit, Stage::Record),
    ] {
        let rig = Rig::with_policy(&["writer"], &[BY_LABEL, ONE_CALL].concat()).await;
        rig.store.inject(Fault::Before(operation), usize::MAX);
        let refused = rig.settle(WRITE, Some("key")).await;
        assert_eq!(refused.code, Some(Code::LedgerUnavailable), "{operation:?}");
        assert_eq!(rig.sent(), 0, "{operation:?}");
        assert_eq!(rig.entry(&refused.id).await.detail.stage, Some(stage));

        // Neither the key nor the run's only call has been used up.
        rig.store.inject(Fault::Before(operation), 0);
        assert!(rig.settle(WRITE, Some("key")).await.succeeded, "{operation:?}");
        assert_eq!(rig.sent(), 1);
    }
}

#[tokio::test]
async fn a_started_entry_that_cannot_be_written_spends_neither_approval_nor_budget() {
    let rig = Rig::with_files(&["writer"], &[ASK, ONE_CALL].concat(), NO_WAIT).await;
    rig.approve_one_write().await;
    rig.written().await;
    rig.store.inject(Fault::LedgerWrite, 1);
    let refused = rig.settle(WRITE, None).await;
    assert_eq!(refused.code, Some(Code::LedgerUnavailable));
    assert_eq!(rig.entry(&refused.id).await.detail.stage, Some(Stage::Record));
    assert_eq!(rig.sent(), 0);

    assert!(rig.settle(WRITE, None).await.succeeded);
    assert_eq!(rig.settle(WRITE, None).await.code, Some(Code::ApprovalRequired));
    assert_eq!(rig.sent(), 1);
}

#[tokio::test]
async fn a_call_whose_admission_is_not_confirmed_is_not_sent() {
    let rig = Rig::new(&["writer"]).await;
    rig.store.inject(Fault::After(StoreOperation::Admit), 1);
    let refused = rig.settle(WRITE, None).await;
    assert_eq!(refused.code, Some(Code::LedgerUnavailable));
    assert_eq!(rig.entry(&refused.id).await.state, CallState::Refused);
    assert_eq!(rig.sent(), 0);
}

#[tokio::test]
async fn a_request_for_approval_that_cannot_be_stored_is_no_approval() {
    let rig = Rig::with_files(&["writer"], ASK, NO_WAIT).await;
    let operation = StoreOperation::RequestApproval;
    for fault in [Fault::Before(operation), Fault::After(operation)] {
        rig.store.inject(fault, 1);
        assert_eq!(rig.settle(WRITE, None).await.code, Some(Code::LedgerUnavailable));
    }
    assert_eq!(rig.settle(WRITE, None).await.code, Some(Code::ApprovalRequired));
    assert_eq!(rig.store.count_open_approvals().await.unwrap(), 1);
    assert_eq!(rig.sent(), 0);
}

#[tokio::test]
async fn a_write_whose_last_entry_is_delayed_is_answered_and_then_replayed() {
    let rig = Rig::new(&["writer"]).await;
    let store = rig.store.clone();
    let begin_outage = move || store.inject(Fault::LedgerWrite, usize::MAX);
    *rig.seen.during_next_call.lock() = Some(Box::new(begin_outage));
    let first = rig.settle(WRITE, Some("key")).await;
    assert!(first.succeeded);
    assert_eq!(rig.settle(WRITE, Some("key")).await.code, Some(Code::LedgerUnavailable));

    rig.store.inject(Fault::LedgerWrite, 0);
    assert_eq!(rig.entry(&first.id).await.state, CallState::Succeeded);
    assert!(rig.settle(WRITE, Some("key")).await.is_replay);
    assert_eq!(rig.sent(), 1);
}

#[tokio::test]
async fn a_refund_that_fails_leaves_the_budget_spent() {
    let rig = Rig::with_policy(&["closed"], ONE_CALL).await;
    assert_eq!(rig.settle("closed__t", None).await.code, Some(Code::UpstreamUnavailable));
    rig.store.inject(Fault::Before(StoreOperation::Refund), 1);
    assert_eq!(rig.settle("closed__t", None).await.code, Some(Code::UpstreamUnavailable));
    assert_eq!(rig.settle("closed__t", None).await.code, Some(Code::BudgetExhausted));
}

#[tokio::test]
async fn a_failure_counts_against_readiness_until_the_store_passes_an_examination() {
    let rig = Rig::new(&["writer"]).await;
    rig.store.inject(Fault::Before(StoreOperation::Examine), usize::MAX);
    rig.store.inject(Fault::Before(StoreOperation::Admit), 1);
    rig.settle(WRITE, None).await;
    assert!(rig.settle(WRITE, None).await.succeeded);
    assert!(rig.engine.store_fault().is_some());

    rig.store.inject(Fault::Before(StoreOperation::Examine), 0);
    until("the store is found sound", || rig.engine.store_fault().is_none()).await;
}
