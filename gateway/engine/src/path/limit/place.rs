//! A place among the upstream's running calls, if its breaker and its queue allow one.

use tokio::time::timeout;

use crate::breaker::Open;
use crate::failure::{Code, Ends, Failure, Stage, Stop, rounded_up, sentence};
use crate::instances::Owner;
use crate::path::resolve::Resolved;
use crate::path::{Call, Origin};
use crate::upstream::Slot;

/// A call that has had to queue starts over with its place, as policy may have changed meanwhile.
pub async fn take(call: &mut Call<'_>, resolved: &Resolved) -> Result<Result<Slot, Failure>, Stop> {
    let (upstream, namespace) = (resolved.upstream(), resolved.namespace());
    let (name, max) = (&namespace.name, namespace.max_in_flight);
    if let Some(open) = upstream.breaker.refusal() {
        return Ok(Err(Stage::Limit
            .refuses(Code::CircuitOpen, circuit_open(name, &open))
            .switchable()));
    }
    let kept = call.slot.take().filter(|slot| slot.is_at(upstream));
    if let Some(slot) =
        kept.or_else(|| Some(upstream.slot(Some(upstream.capacity.free_place(max)?))))
    {
        return Ok(occupy_instance(call, resolved).map(|()| slot));
    }
    let queued = Box::pin(call.unless_interrupted(timeout(
        resolved.tool().timeout,
        upstream.capacity.queue(max, namespace.max_queue),
    )));
    let why = match queued.await.map_err(|interrupt| interrupt.at(Stage::Limit))? {
        Ok(Some(place)) => {
            call.slot = Some(upstream.slot(Some(place)));
            return Err(Stop::Reconsider);
        }
        Ok(None) => "its queue is full",
        Err(_) => "none ended while this one queued",
    };
    let message = format!(
        "Upstream {name} is at its limit of {max} running calls, and {why}. Nothing was sent. Try again later."
    );
    Ok(Err(Stage::Limit.refuses(Code::RateLimited, message).switchable()))
}

fn occupy_instance(call: &mut Call<'_>, resolved: &Resolved) -> Result<(), Failure> {
    call.instance = None;
    let upstream = resolved.upstream();
    if call.origin == Origin::Canary {
        return Ok(());
    }
    let principals = &resolved.config().gateway.principals;
    let owner =
        Owner::at(upstream, principals, &call.identity, call.session.as_deref(), &call.entry.run);
    let Some(owner) = owner else { return Ok(()) };
    call.instance = Some(call.engine.occupy(upstream, owner, call.delegation.clone()).map_err(|max| {
        let name = &upstream.namespace.name;
        let message = format!("Upstream {name} gives each caller a connection of its own, and all {max} are taken. Nothing was sent. Try again later.");
        Stage::Limit.refuses(Code::RateLimited, message).switchable()
    })?);
    Ok(())
}

pub fn circuit_open(namespace: &str, Open { wait, cause }: &Open) -> String {
    format!(
        "Upstream {namespace} keeps failing, so nothing was sent. Try again in {}. Its last failure: {}",
        rounded_up(*wait),
        sentence(cause)
    )
}
