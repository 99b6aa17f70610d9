//! The documents that a configuration is made of.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DocumentKind {
    /// The gateway's own settings, in TOML. A configuration has one.
    Gateway,
    /// One upstream, in TOML.
    Namespace,
    /// Rules, limits, budgets, redactions and tests, in TOML.
    Policy,
    /// One agent contract, in YAML.
    Agent,
}

impl DocumentKind {
    pub const ALL: [Self; 4] = [Self::Gateway, Self::Namespace, Self::Policy, Self::Agent];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Gateway => "gateway",
            Self::Namespace => "namespace",
            Self::Policy => "policy",
            Self::Agent => "agent",
        }
    }
}
