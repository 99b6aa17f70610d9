//! An object's keys become the names of parameters, and a caller chooses those keys. None may take
//! the place of a credential, of a configured value, or of another argument that policy has judged.

use toolgate_config::OpenApi;

use super::style::Pair;
use super::{ArgumentError, CallArgument, template};
use crate::media::MediaKind;
use crate::plan::{ArgumentLocation, RequestPlan};

/// Several frameworks let it change a request's method.
const METHOD_OVERRIDE: &str = "_method";

pub struct NameGuard<'a> {
    pub api: &'a OpenApi,
    pub plan: &'a RequestPlan,
}

impl NameGuard<'_> {
    /// Returns the `pairs` of one argument, unless one of their names is taken.
    pub fn checked(
        &self,
        given: &CallArgument<'_>,
        pairs: Vec<Pair>,
    ) -> Result<Vec<Pair>, ArgumentError> {
        for Pair { name, is_chosen, .. } in &pairs {
            if *is_chosen {
                self.check(name, given.argument)?;
            } else if name != given.name() {
                self.check_nested(name, given.argument)?;
            }
        }
        Ok(pairs)
    }

    /// Checks a field of the body that the description does not name.
    pub fn check_field(&self, name: &str, kind: MediaKind) -> Result<(), ArgumentError> {
        if kind != MediaKind::Json {
            return self.check(name, "");
        }
        let mut renamed =
            self.plan.arguments.values().filter(|slot| slot.place == ArgumentLocation::Field);
        let is_taken = renamed.any(|slot| slot.name.as_deref() == Some(name));
        if is_taken { Err(ArgumentError::Taken(name.to_owned())) } else { Ok(()) }
    }

    fn check(&self, key: &str, owner: &str) -> Result<(), ArgumentError> {
        let normal = lenient_name(key);
        let is_taken = self.taken(owner).any(|name| lenient_name(name) == normal);
        if is_taken { Err(ArgumentError::Taken(key.to_owned())) } else { Ok(()) }
    }

    /// Checks a name such as `filter[owner]`, of which the caller chose only what is in brackets.
    fn check_nested(&self, key: &str, owner: &str) -> Result<(), ArgumentError> {
        let own = key.to_lowercase();
        let mut nested = self
            .taken(owner)
            .map(|name| name.trim_end_matches("[]"))
            .filter(|name| name.ends_with(']'));
        let is_taken = nested.any(|name| own.starts_with(&name.to_lowercase()));
        if is_taken { Err(ArgumentError::Taken(key.to_owned())) } else { Ok(()) }
    }

    /// The names that the argument `owner` may not use. Servers merge the query, the form and
    /// cookies, so a name in any of them counts.
    fn taken(&self, owner: &str) -> impl Iterator<Item = &str> {
        let is_named = |place| {
            matches!(
                place,
                ArgumentLocation::Query | ArgumentLocation::Field | ArgumentLocation::Cookie
            )
        };
        let others = self
            .plan
            .arguments
            .iter()
            .filter(move |(argument, slot)| *argument != owner && is_named(slot.place));
        others
            .map(|(argument, slot)| slot.name.as_deref().unwrap_or(argument))
            .chain(self.plan.credential_names())
            .chain(template::fixed_query_names(self.api, &self.plan.path))
            .chain(template::fixed_cookie_names(self.api))
            .chain([METHOD_OVERRIDE])
    }
}

/// What a lenient server makes of a name: PHP reads `API.key[x]` as a part of `api_key`.
fn lenient_name(name: &str) -> String {
    let start =
        name.trim_start_matches([' ', '[']).split(['[', ']', '\0']).next().unwrap_or_default();
    start.trim().replace(['.', ' '], "_").to_lowercase()
}
