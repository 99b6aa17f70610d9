//! The id under which a client knows an upstream's task. It holds all that is needed to find the
//! task again, and only its principal can use it.
//!
//! Under the seal it reads `t1.PARTS` or `t1.PARTS.REPLICA`. Clients keep these ids, so the form
//! must stay readable.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use toolgate_store::Seal;

const FORMAT: &str = "t1.";

pub struct TaskId {
    /// The canonical name of the tool that began the task.
    pub tool: String,
    /// The id of the call that began the task.
    pub call: String,
    /// The upstream's own id for the task.
    pub id: String,
}

impl TaskId {
    pub fn sealed(&self, seal: &Seal, principal: &str) -> String {
        self.sealed_at(None, seal, principal)
    }

    /// Seals the id with the name of the only replica that can reach the task, if others cannot.
    pub(crate) fn sealed_at(&self, replica: Option<&str>, seal: &Seal, principal: &str) -> String {
        let parts = serde_json::json!([self.tool, self.call, self.id]).to_string();
        let parts = URL_SAFE_NO_PAD.encode(parts);
        let suffix = replica.map(|replica| format!(".{replica}")).unwrap_or_default();
        seal.close(&format!("{FORMAT}{parts}{suffix}"), principal)
    }

    /// The replica that the id was [sealed at](Self::sealed_at).
    pub(crate) fn replica_of<'a>(sealed: &'a str, seal: &Seal, principal: &str) -> Option<&'a str> {
        seal.open(sealed, principal)?.strip_prefix(FORMAT)?.split('.').nth(1)
    }

    pub fn open(sealed: &str, seal: &Seal, principal: &str) -> Option<Self> {
        let encoded = seal.open(sealed, principal)?.strip_prefix(FORMAT)?.split('.').next()?;
        let parts = URL_SAFE_NO_PAD.decode(encoded).ok()?;
        let [tool, call, id] = serde_json::from_slice(&parts).ok()?;
        Some(Self { tool, call, id })
    }
}
