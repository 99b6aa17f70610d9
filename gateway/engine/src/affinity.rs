//! Whether a request must go to one replica, because of a child that only that replica has.

use toolgate_catalog::{Builtin, Endpoint};
use toolgate_config::{Isolation, Namespace, SEPARATOR};
use toolgate_wire::Method;
use toolgate_wire::call::CallParams;
use toolgate_wire::json::Object;

use crate::engine::Engine;
use crate::task_id::TaskId;

pub enum Affinity {
    /// The request is about a task, which a child of the named replica runs.
    Replica(String),
    /// The request may reach a connection that is its session's own.
    Session,
}

fn is_per_session(namespace: &Namespace) -> bool {
    namespace.mcp().is_some_and(|mcp| mcp.isolation == Isolation::Session)
}

impl Engine {
    pub fn has_children_of_sessions(&self) -> bool {
        self.snapshot().config.namespaces.iter().any(|namespace| is_per_session(namespace))
    }

    /// `None` if any replica can serve the request. Where it is not known which upstream the
    /// request will reach, it is assumed to be one with a connection for each session.
    pub fn affinity(
        &self,
        principal: &str,
        endpoint: &Endpoint,
        params: &CallParams,
    ) -> Option<Affinity> {
        if params.method.is_task_method() {
            let replica = TaskId::replica_of(&params.name, self.store.seal(), principal)?;
            return Some(Affinity::Replica(replica.into()));
        }
        if !self.has_children_of_sessions() {
            return None;
        }
        if params.method != Method::CallTool {
            return Some(Affinity::Session);
        }
        let snapshot = self.snapshot();
        let name = match Builtin::named(&params.name) {
            Some(Builtin::Call) => {
                Object::parse(params.arguments.as_deref()?).ok()?.string("name")?.into_owned()
            }
            Some(_) => return None,
            None => params.name.clone(),
        };
        let name = snapshot.full_name(endpoint, &name);
        let namespace = match snapshot.catalog.tool(&name) {
            Some(tool) if !tool.fallback.is_empty() || !endpoint.agents.is_empty() => {
                return Some(Affinity::Session);
            }
            Some(tool) => snapshot.config.namespaces.get(tool.namespace)?,
            None => snapshot.config.namespace(name.split_once(SEPARATOR)?.0)?,
        };
        is_per_session(namespace).then_some(Affinity::Session)
    }
}
