//! A client's capabilities, as far as the gateway can relay them.

use std::ops::{BitAnd, BitOr};

use serde_json::{Map, Value, json};

use crate::json::Object;

pub const ELICIT: &str = "elicitation/create";
pub const SAMPLE: &str = "sampling/createMessage";
pub const LIST_ROOTS: &str = "roots/list";
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
pub const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";

/// A set. Session ids hold its bits, so they must stay as they are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Abilities(pub u8);

impl Abilities {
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
    /// All that a server can put to a client.
    pub const QUESTIONS: Self = Self(Self::ELICITATION.0 | Self::SAMPLING.0 | Self::ROOTS.0);

    pub fn read(capabilities: &Object<'_>) -> Self {
        let inner = |key| capabilities.object(key);
        let (elicitation, sampling, extensions) =
            (inner("elicitation"), inner("sampling"), inner("extensions"));
        let has = |object: &Option<Object<'_>>, key| {
            object.as_ref().is_some_and(|object| object.present(key).is_some())
        };
        let declared = [
            // Declaring no mode means forms.
            (
                Self::FORMS,
                elicitation.is_some() && (has(&elicitation, "form") || !has(&elicitation, "url")),
            ),
            (Self::URLS, has(&elicitation, "url")),
            (Self::SAMPLES, sampling.is_some()),
            (Self::SAMPLES_WITH_TOOLS, has(&sampling, "tools")),
            (Self::ROOTS, capabilities.present("roots").is_some()),
            (Self::TASKS, has(&extensions, TASKS_EXTENSION)),
            (Self::APPS, has(&extensions, APPS_EXTENSION)),
        ];
        declared
            .into_iter()
            .filter(|(_, is_declared)| *is_declared)
            .fold(Self::NONE, |all, (one, _)| all | one)
    }

    /// What a client needs in order to answer this. `None` if no client can.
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

    pub fn has(self, wanted: Self) -> bool {
        self & wanted == wanted
    }

    pub fn has_any(self, wanted: Self) -> bool {
        self & wanted != Self::NONE
    }

    /// As `ClientCapabilities`.
    pub fn to_json(self) -> String {
        if self == Self::NONE {
            return "{}".into();
        }
        let of = |members: &[(Self, &str, Value)]| {
            let held = members.iter().filter(|(ability, ..)| self.has_any(*ability));
            Value::Object(Map::from_iter(
                held.map(|(_, key, value)| ((*key).to_owned(), value.clone())),
            ))
        };
        let apps = json!({ "mimeTypes": ["text/html;profile=mcp-app"] });
        let all = of(&[
            (
                Self::ELICITATION,
                "elicitation",
                of(&[(Self::FORMS, "form", json!({})), (Self::URLS, "url", json!({}))]),
            ),
            (Self::SAMPLING, "sampling", of(&[(Self::SAMPLES_WITH_TOOLS, "tools", json!({}))])),
            (Self::ROOTS, "roots", json!({})),
            (
                Self::TASKS | Self::APPS,
                "extensions",
                of(&[
                    (Self::TASKS, TASKS_EXTENSION, json!({})),
                    (Self::APPS, APPS_EXTENSION, apps),
                ]),
            ),
        ]);
        all.to_string()
    }
}

impl BitOr for Abilities {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Abilities {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}
