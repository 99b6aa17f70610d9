//! An object's keys become the names of parameters, and a caller chooses those keys. None may take
//! the place of a credential, of a configured value, or of another argument that policy has judged.

use toolgate_config::OpenApi;

use super::style::Pair;
use super::{Given, Unfit, template};
use crate::media::Kind;
use crate::plan::{Place, Plan, Scheme};

/// Several frameworks let it change a request's method.
const METHOD_OVERRIDE: &str = "_method";

pub struct Guard<'a> {
    pub api: &'a OpenApi,
    pub plan: &'a Plan,
}

impl Guard<'_> {
    pub fn checked(&self, given: &Given<'_>, pairs: Vec<Pair>) -> Result<Vec<Pair>, Unfit> {
        pairs
            .iter()
            .filter(|pair| pair.is_chosen)
            .try_for_each(|pair| self.check(&pair.name, given.argument))?;
        Ok(pairs)
    }

    /// For a field that the description does not name.
    pub fn check_field(&self, name: &str, kind: Kind) -> Result<(), Unfit> {
        if kind != Kind::Json {
            return self.check(name, "");
        }
        let mut renamed = self.plan.arguments.values().filter(|slot| slot.place == Place::Field);
        match renamed.any(|slot| slot.name.as_deref() == Some(name)) {
            true => Err(Unfit::Taken(name.to_owned())),
            false => Ok(()),
        }
    }

    /// Servers merge the query, the form and cookies, so a name in any of them counts.
    fn check(&self, key: &str, owner: &str) -> Result<(), Unfit> {
        let is_named = |place| matches!(place, Place::Query | Place::Field | Place::Cookie);
        let others = self
            .plan
            .arguments
            .iter()
            .filter(|(argument, slot)| *argument != owner && is_named(slot.place));
        let credentials = self.plan.security.iter().flat_map(|all| all.values()).filter_map(
            |scheme| match scheme {
                Scheme::Query(name) | Scheme::Cookie(name) => Some(name.as_str()),
                Scheme::Bearer | Scheme::OAuth { .. } => Some("access_token"),
                _ => None,
            },
        );
        let mut taken = others
            .map(|(argument, slot)| slot.name.as_deref().unwrap_or(argument))
            .chain(credentials)
            .chain(template::fixed_query_names(self.api, &self.plan.path))
            .chain(template::fixed_cookie_names(self.api))
            .chain([METHOD_OVERRIDE]);
        let own = stem(key);
        if taken.any(|name| stem(name) == own) { Err(Unfit::Taken(key.to_owned())) } else { Ok(()) }
    }
}

/// What a lenient server makes of a name: PHP reads `API.key[x]` as a part of `api_key`.
fn stem(name: &str) -> String {
    let start =
        name.trim_start_matches([' ', '[']).split(['[', ']', '\0']).next().unwrap_or_default();
    start.trim().replace(['.', ' '], "_").to_lowercase()
}
