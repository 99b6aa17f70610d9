//! An isolated namespace's connections, one for each owner. The namespace's own upstream only lists
//! the tools, and keeps the breaker and the queue for all of them.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use toolgate_adapter::Delegation;
use toolgate_config::{Isolation, Principals};
use toolgate_core::{Holder, Identity, Proof, is_within_share};

use super::{Lease, Permit, Upstream};

/// Whose connection an instance is.
#[derive(PartialEq, Eq, Hash)]
pub struct Owner {
    pub principal: String,
    pub scope: OwnerScope,
}

/// A run is named by its caller, so it must never be taken for a session.
#[derive(PartialEq, Eq, Hash)]
pub enum OwnerScope {
    Everywhere,
    Session(String),
    Run(String),
}

impl Owner {
    /// `None` for a caller who uses the namespace's own connection.
    pub fn at(
        upstream: &Upstream,
        principals: &Principals,
        caller: &Identity,
        session: Option<&str>,
        run: &str,
    ) -> Option<Self> {
        let scope = match (upstream.namespace.mcp()?.isolation, session) {
            (Isolation::Shared, _) => return None,
            (Isolation::Auto, _) if may_use_own_connection(upstream, principals, caller) => {
                return None;
            }
            (Isolation::Auto | Isolation::Principal, _) => OwnerScope::Everywhere,
            (Isolation::Session, Some(session)) => OwnerScope::Session(session.to_owned()),
            (Isolation::Session, None) => OwnerScope::Run(run.to_owned()),
        };
        Some(Self { principal: caller.name.clone(), scope })
    }
}

/// A gateway with one caller needs no second child. That caller then keeps the connection, so that
/// a principal whom a reload adds never inherits its state.
fn may_use_own_connection(upstream: &Upstream, principals: &Principals, caller: &Identity) -> bool {
    if upstream.is_stateless.load(Ordering::Relaxed) {
        return true;
    }
    // `stdio` and the command line serve one principal, whoever else is configured.
    if matches!(caller.proof, Proof::Process) || !principals.has_several_callers() {
        upstream.claimed_by.get_or_init(|| caller.name.clone());
    }
    upstream.claimed_by.get() == Some(&caller.name)
}

/// Other owners have all the instances that a namespace may run.
pub struct AllInstancesTaken {
    pub max: usize,
}

#[derive(Default)]
pub struct Instances(Mutex<HashMap<Owner, Lease>>);

impl Instances {
    /// The owner's instance, which is started if need be. One that is running is never stopped to
    /// make room, since its owner would lose what it holds. One that was started with other
    /// credentials than the owner's `latest` is replaced.
    pub fn occupy(
        &self,
        owner: Owner,
        holder: &Holder,
        latest: Option<&Delegation>,
        max: usize,
        start: impl FnOnce() -> Lease,
    ) -> Result<Permit, AllInstancesTaken> {
        let mut all = self.0.lock();
        if let Some(latest) = latest
            && let Some(own) = all.get(&owner).and_then(|instance| instance.delegation.as_ref())
        {
            if own.connects_like(latest) {
                own.catch_up(latest);
            } else {
                all.remove(&owner);
            }
        }
        if !all.contains_key(&owner) {
            all.retain(|_, instance| !instance.is_vacant());
            let held = match holder {
                Holder::Sole => 0,
                Holder::Named(_) => all.keys().filter(|it| it.principal == owner.principal).count(),
            };
            if !is_within_share(held, 1, max.saturating_sub(all.len())) {
                return Err(AllInstancesTaken { max });
            }
        }
        Ok(all.entry(owner).or_insert_with(start).permit(None))
    }

    /// The owner's instance stops once its last call has ended.
    pub fn release(&self, owner: &Owner) {
        self.0.lock().remove(owner);
    }
}
