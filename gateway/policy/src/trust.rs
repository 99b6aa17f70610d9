//! The trust table: what happens to a call that no rule matches, by its namespace's trust level.

use serde::{Deserialize, Serialize};

use crate::Effect;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Trust {
    Trusted,
    /// Calls pass until the guard has a reason to ask.
    Guarded,
    Reviewed,
    #[default]
    Untrusted,
    Blocked,
}

impl Trust {
    pub const ALL: [Self; 5] =
        [Self::Trusted, Self::Guarded, Self::Reviewed, Self::Untrusted, Self::Blocked];

    /// Whether the guard may ask about a call that the table would let pass.
    pub fn is_guarded(self) -> bool {
        matches!(self, Self::Guarded | Self::Reviewed)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Trusted => "trusted",
            Self::Guarded => "guarded",
            Self::Reviewed => "reviewed",
            Self::Untrusted => "untrusted",
            Self::Blocked => "blocked",
        }
    }
}

/// From the most permissive to the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Allow,
    Ask,
    Deny,
}

impl Action {
    pub const ALL: [Self; 3] = [Self::Allow, Self::Ask, Self::Deny];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

/// The action where no rule matches, and why.
pub fn by_trust(trust: Trust, effect: Effect) -> (Action, &'static str) {
    match (trust, effect) {
        (Trust::Trusted, _) => (Action::Allow, "the namespace is trusted"),
        (Trust::Guarded, _) => {
            (Action::Allow, "the namespace is guarded, and the guard has no reason to ask")
        }
        (Trust::Reviewed, Effect::Read) => {
            (Action::Allow, "the namespace is reviewed, and the tool only reads")
        }
        (Trust::Reviewed, _) => {
            (Action::Ask, "the namespace is reviewed, and the tool can change something")
        }
        (Trust::Untrusted, _) => (Action::Ask, "the namespace is untrusted"),
        (Trust::Blocked, _) => (Action::Deny, "the namespace is blocked"),
    }
}
