//! What passes between an upstream and its caller during a call: progress, log messages and
//! questions. It is redacted like a result on the way in, and like arguments on the way out.
//!
//! An attempt can outlive its call, so it holds the caller's stream only weakly.

use std::sync::Arc;

use toolgate_adapter::{Progress, Relay};
use toolgate_catalog::Tool;
use toolgate_wire::json::Object;
use toolgate_wire::{ClientCapabilities, Level, Method};

use super::Route;
use super::questions::Questions;
use super::screen::{MAX_BYTES, Screen};
use crate::call::{Call, Origin};

/// The abilities of the caller that the upstream is told of.
pub fn abilities(call: &Call<'_>, tool: &Tool) -> ClientCapabilities {
    // A key's replay, a compensation and a fallback's caller all need the result itself.
    let needs_result = call.origin != Origin::Client
        || call.idempotency_key.is_some()
        || tool.compensate.is_some();
    let has_tasks = tool.method == Method::CallTool || tool.method.is_task_method();
    let tasks = if has_tasks && !needs_result {
        ClientCapabilities::TASKS
    } else {
        ClientCapabilities::NONE
    };
    call.relay.abilities & (tool.may_ask | ClientCapabilities::APPS | tasks)
}

/// The relay for one attempt, and its questions if the caller can be asked any.
pub fn open(route: &Route<'_>) -> (Relay, Option<Questions>) {
    let call = route.call;
    let (ask, questions) = Questions::open(route).unzip();
    let named_run = if call.run.is_implicit { None } else { Some(&call.run.name) };
    let principals = &route.outbound.resolved().pass().config.gateway.principals;
    let relay = Relay {
        principal: call.principal().into(),
        client: call.session.as_ref().or(named_run).map(|name| name.as_str().into()),
        is_sole_principal: route.instance.is_some() || principals.is_open(),
        abilities: abilities(call, route.outbound.tool()),
        ask,
        log: log(route),
        log_level: call.relay.log_level,
    };
    (relay, questions)
}

pub fn progress(route: &Route<'_>) -> Option<Progress> {
    let caller = Arc::downgrade(route.call.progress.as_ref()?);
    let screen = Screen::of(route);
    Some(Arc::new(move |params| {
        if let Some(report) = caller.upgrade() {
            report(&screen.redact_progress(params));
        }
    }))
}

fn log(route: &Route<'_>) -> Option<Progress> {
    let caller = Arc::downgrade(route.call.relay.log.as_ref()?);
    let screen = Screen::of(route);
    let least = route.call.relay.log_level;
    Some(Arc::new(move |params| {
        let members = Object::parse(params).ok();
        let level = members.and_then(|members| Level::parse(&members.string("level")?));
        let is_wanted = level.is_some() && level >= least && params.len() <= MAX_BYTES;
        if is_wanted && let Some(log) = caller.upgrade() {
            log(&screen.redact_members(params));
        }
    }))
}
