//! A source's `principals` table: the credentials that it uses for one caller's calls.

use std::collections::BTreeMap;
use std::fmt;

use http::HeaderMap;

use crate::Gateway;
use crate::endpoint::read_headers;
use crate::field::Field;
use crate::program::read_env;

/// Stands for all that have no entry.
const OTHERS: &str = "*";

/// They take the place of the shared ones that have the same names.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct OwnCredentials {
    pub headers: HeaderMap,
    pub env: Vec<(String, String)>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct PerPrincipal(BTreeMap<String, OwnCredentials>);

impl fmt::Debug for PerPrincipal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

impl PerPrincipal {
    /// A program takes `env`, and a service `headers`.
    pub(crate) fn read(field: Option<Field<'_>>, is_program: bool, gateway: &Gateway) -> Self {
        let entry = |field: Field<'_>| {
            let (mut table, mut own, principals) =
                (field.table()?, OwnCredentials::default(), &gateway.principals);
            if field.key != OTHERS
                && principals.provider.is_none()
                && principals.named(field.key).is_none()
            {
                field.reject::<()>("is no principal", "correct it, or add it to gateway.toml");
            }
            let [env, headers] = ["env", "headers"].map(|key| table.take(key));
            if let Some(unfit) = if is_program { headers } else { env } {
                unfit.reject::<()>(
                    "does not go with this source",
                    "a program takes `env`, and a URL takes `headers`",
                );
            }
            own.env = env.and_then(Field::table).map(|env| read_env(&env)).unwrap_or_default();
            own.headers = headers
                .and_then(Field::table)
                .map(|all| read_headers(&all, |name| name.starts_with("mcp-")))
                .unwrap_or_default();
            table.finish(&[]);
            Some((field.key.to_owned(), own))
        };
        Self(
            field
                .and_then(Field::table)
                .into_iter()
                .flat_map(|all| all.fields())
                .filter_map(entry)
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` for a caller who is left out, and so must not fall back on the shared ones.
    pub fn of(&self, principal: &str) -> Option<OwnCredentials> {
        self.0
            .get(principal)
            .or(self.0.get(OTHERS))
            .cloned()
            .or(self.is_empty().then(OwnCredentials::default))
    }
}
