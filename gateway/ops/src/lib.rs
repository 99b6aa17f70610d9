//! What operators do. Each action exists once, here, for the command line and the admin API alike.
//!
//! An action takes typed input and returns a typed result or error. Nothing here prints or knows
//! HTTP: a front parses, calls one action, and words the result for its reader.

pub mod approvals;

/// The person who takes an action.
#[derive(Debug, Clone)]
pub struct Operator {
    /// The name that the ledger records, such as `operator:ann`.
    pub name: String,
    /// The principal that the operator has proved to be, who may not rule freely on its own calls.
    /// `None` for whoever has the state folder or its token.
    pub principal: Option<String>,
}

impl Operator {
    /// Someone with access to the state itself, under a name that nobody has checked.
    pub fn local(name: Option<&str>) -> Self {
        let name = match name {
            Some(name) => format!("operator:{name}"),
            None => "operator".to_owned(),
        };
        Self { name, principal: None }
    }

    /// Someone who has come with the credential of `principal`.
    pub fn authenticated(principal: &str) -> Self {
        Self { principal: Some(principal.to_owned()), ..Self::local(Some(principal)) }
    }

    fn is(&self, principal: &str) -> bool {
        self.principal.as_deref() == Some(principal)
    }
}
