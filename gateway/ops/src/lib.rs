//! What operators do. Each action exists once, here, for the command line and the admin API alike.
//!
//! An action takes typed input and returns a typed result or error. Nothing here prints or knows
//! HTTP: a front parses, calls one action, and words the result for its reader.

pub mod activity;
pub mod approvals;
pub mod audit;
pub mod calls;
pub mod holders;
pub mod keys;
pub mod namespaces;
pub mod offboarding;
pub mod pins;
pub mod policy;
pub mod removal;
pub mod reports;
pub mod sessions;
pub mod status;
pub mod suspensions;
pub mod undo;
pub mod users;
mod visibility;

use toolgate_catalog::Listing;
use toolgate_config::{Config, Gateway, Namespace, Role, Visibility};
use toolgate_policy::Principal;
use toolgate_wire::text::excerpt;

const MAX_NOTE_BYTES: usize = 2000;

/// What upstreams were found to offer: each namespace with its listing, or why it has none.
pub type Survey<'a> = Vec<(&'a Namespace, Result<Listing, String>)>;

/// The person who takes an action.
#[derive(Debug, Clone)]
pub struct Operator {
    /// The name that the ledger records, such as `operator:ann`.
    pub name: String,
    /// The principal that the operator has proved to be, who may not rule freely on its own calls.
    /// `None` for whoever has the state folder or its token.
    pub principal: Option<Principal>,
    pub role: Role,
    /// Whose calls the operator may see and act on.
    pub visibility: Visibility,
}

impl Operator {
    /// Someone with access to the state itself, under a name that nobody has checked.
    pub fn local(name: Option<&str>) -> Self {
        let name = match name {
            Some(name) => format!("operator:{name}"),
            None => "operator".to_owned(),
        };
        Self { name, principal: None, role: Role::Admin, visibility: Visibility::All }
    }

    /// Someone who has come with a credential of `principal`, which gives them `role`.
    pub fn authenticated(gateway: &Gateway, principal: &Principal, role: Role) -> Self {
        Self {
            principal: Some(principal.clone()),
            role,
            visibility: gateway.admin.visibility_of(principal, role),
            ..Self::local(Some(&principal.name))
        }
    }

    pub fn is(&self, principal: &str) -> bool {
        self.principal.as_ref().is_some_and(|own| own.name == principal)
    }

    fn groups(&self) -> &[String] {
        self.principal.as_ref().map_or(&[], |principal| &principal.groups)
    }
}

/// An operator's free text, fit to be stored: without the gateway's secrets, and of a bounded
/// length. Blank text is no note.
fn storable_note(config: &Config, text: Option<&str>) -> Option<String> {
    let text = text.filter(|text| !text.trim().is_empty())?;
    Some(excerpt(&config.secrets.redact(text), MAX_NOTE_BYTES).into_owned())
}
