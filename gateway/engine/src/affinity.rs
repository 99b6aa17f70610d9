//! What ties a request to one replica.

use toolgate_catalog::{Builtin, Endpoint};
use toolgate_config::{Isolation, Namespace, SEPARATOR};
use toolgate_wire::Method;
use toolgate_wire::call::CallParams;
use toolgate_wire::json::Object;

use crate::engine::Engine;
use crate::task_id::TaskId;

pub enum Affinity {
    /// It is about a task that a child of this replica runs.
    Replica(String),
    /// It may reach a connection that is its session's own.
    Session,
}

fn is_per_session(namespace: &Namespace) -> bool {
    namespace.mcp().is_some_and(|mcp| mcp.isolation == Isolation::Session)
}

impl Engine {
    pub fn has_children_of_sessions(&self) -> bool {
        self.snapshot().config.namespaces.iter().any(|namespace| is_per_session(namespace))
    }

    /// Where it cannot tell which upstream a request will reach, it assumes one that ties it.
    pub fn affinity(
        &self,
        principal: &str,
        endpoint: &Endpoint,
        params: &CallParams,
    ) -> Option<Affinity> {
        if params.method.is_of_a_task() {
            return TaskId::keeper(&params.name, self.store.seal(), principal)
                .map(|replica| Affinity::Replica(replica.into()));
        }
        let snapshot = self.has_children_of_sessions().then(|| self.snapshot())?;
        let name = match Builtin::named(&params.name) {
            _ if params.method != Method::CallTool => return Some(Affinity::Session),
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
