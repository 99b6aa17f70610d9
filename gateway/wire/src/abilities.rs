//! A client's capabilities, as far as the gateway can relay them.

use std::ops::{BitAnd, BitOr};

use serde_json::{Map, Value, json};

use crate::json::Object;

pub const ELICIT: &str = "elicitation/create";
pub const SAMPLE: &str = "sampling/createMessage";
pub const LIST_ROOTS: &str = "roots/list";
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
pub const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";

/// The client capabilities that the gateway can relay, as a bit set.
///
/// Session ids encode these bits, so their values must not change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ClientCapabilities(pub u8);

impl ClientCapabilities {
    pub const NONE: Self = Self(0);
    pub const FORMS: Self = Self(1);
    pub const URLS: Self = Self(2);
    pub const SAMPLES: Self = Self(4);
    pub const SAMPLES_WITH_TOOLS: Self = Self(8);
    pub const ROOTS: Self = Self(16);
    pub const TASKS: Self = Self(32);
    pub const APPS: Self = Self(64);
    pub const ELICITATION: Self = Self(Self::FORMS.0 | Self::URLS.0);
    pub const SAMPLING: Self = Self(Self::SAMPLES.0 | Self::SAMPLES_WITH_TOOLS.0);
    /// Every kind of request that a server can send to a client.
    pub const QUESTIONS: Self = Self(Self::ELICITATION.0 | Self::SAMPLING.0 | Self::ROOTS.0);

    /// Reads a `ClientCapabilities` object.
    pub fn read(capabilities: &Object<'_>) -> Self {
        let elicitation = capabilities.object("elicitation");
        let sampling = capabilities.object("sampling");
        let extensions = capabilities.object("extensions");
        let has = |object: &Option<Object<'_>>, key| {
            object.as_ref().is_some_and(|object| object.present(key).is_some())
        };
        let has_urls = has(&elicitation, "url");
        // Elicitation that declares no mode means forms.
        let has_forms = elicitation.is_some() && (has(&elicitation, "form") || !has_urls);
        let declared = [
            (Self::FORMS, has_forms),
            (Self::URLS, has_urls),
            (Self::SAMPLES, sampling.is_some()),
            (Self::SAMPLES_WITH_TOOLS, has(&sampling, "tools")),
            (Self::ROOTS, capabilities.present("roots").is_some()),
            (Self::TASKS, has(&extensions, TASKS_EXTENSION)),
            (Self::APPS, has(&extensions, APPS_EXTENSION)),
        ];
        declared
            .into_iter()
            .filter(|(_, is_declared)| *is_declared)
            .fold(Self::NONE, |all, (ability, _)| all | ability)
    }

    /// What a client needs in order to answer a server's request. `None` if no client can.
    pub fn needed_for(method: &str, params: &str) -> Option<Self> {
        let params = Object::parse(params).ok()?;
        Some(match method {
            ELICIT if params.string("mode").as_deref() == Some("url") => Self::URLS,
            ELICIT => Self::FORMS,
            SAMPLE if params.present("tools").is_some() => Self::SAMPLING,
            SAMPLE => Self::SAMPLES,
            LIST_ROOTS => Self::ROOTS,
            _ => return None,
        })
    }

    /// Whether the set has all of `wanted`.
    pub fn has(self, wanted: Self) -> bool {
        self & wanted == wanted
    }

    pub fn has_any(self, wanted: Self) -> bool {
        self & wanted != Self::NONE
    }

    pub fn without(self, unwanted: Self) -> Self {
        Self(self.0 & !unwanted.0)
    }

    /// The set as a `ClientCapabilities` object.
    pub fn to_json(self) -> String {
        if self == Self::NONE {
            return "{}".into();
        }
        self.with_roots_as(json!({}))
    }

    /// The same for `initialize`. Only in a session can a server be told that the roots have
    /// changed.
    pub fn to_session_json(self) -> String {
        self.with_roots_as(json!({ "listChanged": true }))
    }

    fn with_roots_as(self, roots: Value) -> String {
        let elicitation =
            self.object_of(&[(Self::FORMS, "form", json!({})), (Self::URLS, "url", json!({}))]);
        let sampling = self.object_of(&[(Self::SAMPLES_WITH_TOOLS, "tools", json!({}))]);
        let extensions = self.object_of(&[
            (Self::TASKS, TASKS_EXTENSION, json!({})),
            (Self::APPS, APPS_EXTENSION, json!({ "mimeTypes": ["text/html;profile=mcp-app"] })),
        ]);
        let capabilities = self.object_of(&[
            (Self::ELICITATION, "elicitation", elicitation),
            (Self::SAMPLING, "sampling", sampling),
            (Self::ROOTS, "roots", roots),
            (Self::TASKS | Self::APPS, "extensions", extensions),
        ]);
        capabilities.to_string()
    }

    /// An object with those of `members` whose abilities overlap with this set.
    fn object_of(self, members: &[(Self, &str, Value)]) -> Value {
        let held = members.iter().filter(|(abilities, ..)| self.has_any(*abilities));
        Value::Object(Map::from_iter(
            held.map(|(_, key, value)| ((*key).to_owned(), value.clone())),
        ))
    }
}

impl BitOr for ClientCapabilities {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for ClientCapabilities {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}
