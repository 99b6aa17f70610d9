//! `[admin]`: the listener for operators, and who may do what there.

use std::net::SocketAddr;

use toolgate_core::Provider;

use crate::field::Field;
use crate::network::read_address;
use crate::table::Table;

/// Each can do all that those before it can.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Viewer,
    Approver,
    Admin,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Viewer, Self::Approver, Self::Admin];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Approver => "approver",
            Self::Admin => "admin",
        }
    }
}

#[derive(Debug, Default)]
pub struct Admin {
    pub listen: Option<SocketAddr>,
    /// Of the provider's tokens that are good here.
    pub audience: Option<String>,
    /// By group.
    pub roles: Vec<(String, Role)>,
}

impl Admin {
    pub(crate) fn read(mut table: Table<'_>, has_auth: bool, provider: Option<&Provider>) -> Self {
        let audience = |field: Field<'_>| match field.word()? {
            _ if !has_auth => field.reject("goes only with `[auth]`", "add that, or remove this"),
            own if provider.is_some_and(|provider| provider.audiences.contains(&own)) => field
                .reject(
                    "is also an audience of `[auth]`",
                    "an agent's token must not open the admin API; choose another",
                ),
            own => Some(own),
        };
        let (listen, audience) = (
            table.take("listen").and_then(read_address),
            table.take("audience").and_then(audience),
        );
        let groups =
            table.take("roles").and_then(Field::table).into_iter().flat_map(|roles| roles.fields());
        let roles = groups
            .filter_map(|field| {
                Some((field.key.to_owned(), field.one_of(&Role::ALL, Role::as_str)?))
            })
            .collect();
        table.finish(&[]);
        Self { listen, audience, roles }
    }
}
