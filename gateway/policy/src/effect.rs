//! A tool's side effects, as the operator declares them or the upstream hints at them.

use serde::{Deserialize, Serialize};

use crate::Trust;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Read,
    Write,
    Destructive,
}

impl Effect {
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Destructive];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Destructive => "destructive",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Risk {
    Low,
    Medium,
    High,
}

impl Risk {
    pub const ALL: [Self; 3] = [Self::Low, Self::Medium, Self::High];

    /// For a tool whose risk the operator has not stated.
    pub fn of(effect: Effect) -> Self {
        match effect {
            Effect::Read => Self::Low,
            Effect::Write => Self::Medium,
            Effect::Destructive => Self::High,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

/// What the operator says of a tool.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Declared {
    pub effect: Option<Effect>,
    pub idempotent: Option<bool>,
}

/// What the upstream says of a tool, in its pinned definition.
#[derive(Debug, Clone, Copy, Default)]
pub struct Hints {
    pub read_only: bool,
    pub destructive: bool,
    pub idempotent: bool,
    /// It says so itself. Most tools do not, though that is the protocol's default.
    pub open_world: bool,
}

/// What the gateway concludes about a tool from [`Declared`] and [`Hints`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Behaviour {
    pub effect: Effect,
    pub safe_to_repeat: bool,
}

impl Behaviour {
    /// The operator's declaration comes first, then the hints; with neither, the effect is `write`.
    /// An untrusted upstream's hints can only make the result stricter.
    pub fn of(declared: Declared, hints: Hints, trust: Trust) -> Self {
        let believed = matches!(trust, Trust::Trusted | Trust::Guarded | Trust::Reviewed);
        let effect = declared.effect.unwrap_or(match hints {
            Hints { read_only: true, .. } if believed => Effect::Read,
            Hints { destructive: true, .. } => Effect::Destructive,
            _ => Effect::Write,
        });
        let idempotent = declared.idempotent.unwrap_or(believed && hints.idempotent);
        Self { effect, safe_to_repeat: effect == Effect::Read || idempotent }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn untrusted_hints_only_tighten() {
        let harmless = Hints { read_only: true, idempotent: true, ..Hints::default() };
        let of = |hints| Behaviour::of(Declared::default(), hints, Trust::Untrusted);
        assert_eq!(of(harmless), Behaviour { effect: Effect::Write, safe_to_repeat: false });
        assert_eq!(of(Hints { destructive: true, ..harmless }).effect, Effect::Destructive);
    }

    #[test]
    fn the_operator_overrules_the_hints() {
        let hints = Hints { read_only: true, idempotent: true, ..Hints::default() };
        let declared = Declared { effect: Some(Effect::Write), idempotent: Some(false) };
        assert_eq!(
            Behaviour::of(declared, hints, Trust::Trusted),
            Behaviour { effect: Effect::Write, safe_to_repeat: false }
        );
    }
}
