//! `[guard]`: what the operator vouches for, and who answers the guard's questions.

use toolgate_policy::Approver;
use toolgate_policy::guard::AllowList;

use crate::reader::types::{Deferred, List, OneOf, Word};
use crate::reader::{Keys, defaults, keys};

const ALLOW_HELP: &str = "write a site without its scheme or path, which covers its subdomains, \
    or else an address, `@` and a domain, or a name";

keys! {
    /// The guard, which watches guarded and reviewed namespaces.
    pub struct GuardKeys<'a> {
        /// Sites, addresses, "@domain" and names that may be sent anything.
        allow: List<Deferred<'a, Word>>,
        /// Who may answer when the guard asks.
        approver: OneOf<Approver> = Approver::User,
    }
}

#[derive(Debug, Clone)]
pub struct GuardSettings {
    pub allowed: AllowList,
    pub approver: Approver,
}

impl Default for GuardSettings {
    fn default() -> Self {
        defaults(|table| Self::read(table.keys()))
    }
}

impl GuardSettings {
    pub(crate) fn read(keys: GuardKeys<'_>) -> Self {
        let mut allowed = AllowList::default();
        for element in keys.allow.read().iter().flatten() {
            if let Some(entry) = element.read()
                && let Err(problem) = allowed.add(&entry)
            {
                element.field.report(&problem.to_string(), ALLOW_HELP);
            }
        }
        let approver = keys.approver.read();
        keys.check_keys();
        Self { allowed, approver }
    }
}
