//! A permit to run on the upstream, if its breaker and its queue allow one.

use tokio::time::timeout;
use toolgate_core::{Code, Holder, Stage};

use super::Patience;
use crate::call::{Call, Failure, Origin, Stop, rounded_up, sentence};
use crate::ongoing::{Awaited, Listed};
use crate::path::authorize::Authorized;
use crate::path::resolve::Resolved;
use crate::upstream::{BreakerOpen, Owner, Permit};

pub struct Permits {
    /// Counts against the namespace's `max_in_flight`.
    _of_namespace: Permit,
    /// Keeps the caller's own connection up, in an isolated namespace.
    pub instance: Option<Permit>,
}

/// The inner failure is the upstream's doing, so a fallback may still take the call. A call that
/// has had to queue starts over with its permit in `queued`, as policy may have changed meanwhile.
pub async fn acquire(
    call: &Call<'_>,
    authorized: &Authorized,
    queued: &mut Option<Permit>,
) -> Result<Result<Permits, Failure>, Stop> {
    let resolved = authorized.outbound().resolved();
    let upstream = resolved.upstream();
    let namespace = resolved.namespace();
    let waited_for = queued.take().filter(|permit| permit.upstream().is(upstream));
    if let Some(open) = upstream.breaker_for(authorized.delegation()).refusal() {
        return Ok(Err(obstacle(Code::CircuitOpen, circuit_open(&namespace.name, &open))));
    }
    let free =
        || Some(upstream.permit(Some(upstream.capacity.try_take(namespace, call.holder())?)));
    if let Some(permit) = waited_for.or_else(free) {
        let instance = own_instance(call, authorized);
        return Ok(instance.map(|instance| Permits { _of_namespace: permit, instance }));
    }
    let _listed = Listed::checked(call, authorized.outbound(), Awaited::Turn);
    let waited = Box::pin(call.unless_interrupted(queue(call, resolved))).await;
    match waited.map_err(|interrupt| interrupt.at(Stage::Limit))? {
        Ok(permit) => {
            *queued = Some(permit);
            Err(Stop::Reconsider)
        }
        Err(overloaded) => Ok(Err(overloaded)),
    }
}

async fn queue(call: &Call<'_>, resolved: &Resolved) -> Result<Permit, Failure> {
    let namespace = resolved.namespace();
    let turn = resolved.upstream().capacity.queue(namespace, call.holder());
    let why = match timeout(Patience::of(call, resolved).in_queue, turn).await {
        Ok(Some(share)) => return Ok(resolved.upstream().permit(Some(share))),
        Ok(None) => "its queue is full",
        Err(_) => "none ended while this one queued",
    };
    let or_share = or_callers_share(call);
    let message = format!(
        "Upstream {} is at its limit of {} running calls{or_share}, and {why}. Nothing was sent. \
         Try again later.",
        namespace.name, namespace.max_in_flight
    );
    Err(obstacle(Code::RateLimited, message))
}

/// `None` for a caller who uses the namespace's own connection.
fn own_instance(call: &Call<'_>, authorized: &Authorized) -> Result<Option<Permit>, Failure> {
    if call.origin == Origin::Canary {
        return Ok(None);
    }
    let resolved = authorized.outbound().resolved();
    let upstream = resolved.upstream();
    let principals = &resolved.pass().config.gateway.principals;
    let session = call.session.as_deref();
    let Some(owner) = Owner::at(upstream, principals, &call.identity, session, &call.run.name)
    else {
        return Ok(None);
    };
    let registry = &call.engine.registry;
    let instance = registry.instance(upstream, owner, call.holder(), authorized.delegation());
    instance.map(Some).map_err(|all_taken| {
        let or_share = or_callers_share(call);
        let message = format!(
            "Upstream {} gives each caller a connection of its own, and all {} are \
             taken{or_share}. Nothing was sent. Try again later.",
            upstream.namespace.name, all_taken.max
        );
        obstacle(Code::RateLimited, message)
    })
}

/// A clause for a message that says a pool is full, where it may be full only to this caller.
fn or_callers_share(call: &Call<'_>) -> &'static str {
    match call.holder() {
        Holder::Sole => "",
        Holder::Named(_) => " (or the caller's share of them)",
    }
}

fn obstacle(code: Code, message: String) -> Failure {
    Failure::refused(Stage::Limit, code, message).switchable()
}

pub fn circuit_open(namespace: &str, open: &BreakerOpen) -> String {
    format!(
        "Upstream {namespace} keeps failing, so nothing was sent. Try again in {}. Its last \
         failure: {}",
        rounded_up(open.wait),
        sentence(&open.cause)
    )
}
