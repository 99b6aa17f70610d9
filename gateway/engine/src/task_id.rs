//! The id under which a client knows an upstream's task. It holds all that is needed to find the
//! task again, and only its principal can use it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use toolgate_store::Seal;

const FORMAT: &str = "t1.";

pub struct TaskId {
    /// The canonical name of the tool, and the id of the call, that began it.
    pub tool: String,
    pub call: String,
    /// The upstream's own.
    pub id: String,
}

impl TaskId {
    pub fn sealed(&self, seal: &Seal, principal: &str) -> String {
        self.sealed_at(None, seal, principal)
    }

    /// `keeper` is the only replica that can reach it, if the others cannot.
    pub(crate) fn sealed_at(&self, keeper: Option<&str>, seal: &Seal, principal: &str) -> String {
        let keeper = keeper.map(|replica| format!(".{replica}")).unwrap_or_default();
        let parts = serde_json::json!([self.tool, self.call, self.id]).to_string();
        seal.close(&format!("{FORMAT}{}{keeper}", URL_SAFE_NO_PAD.encode(parts)), principal)
    }

    pub(crate) fn keeper<'a>(sealed: &'a str, seal: &Seal, principal: &str) -> Option<&'a str> {
        seal.open(sealed, principal)?.strip_prefix(FORMAT)?.split('.').nth(1)
    }

    pub fn open(sealed: &str, seal: &Seal, principal: &str) -> Option<Self> {
        let parts = URL_SAFE_NO_PAD
            .decode(seal.open(sealed, principal)?.strip_prefix(FORMAT)?.split('.').next()?)
            .ok()?;
        let [tool, call, id] = serde_json::from_slice(&parts).ok()?;
        Some(Self { tool, call, id })
    }
}
