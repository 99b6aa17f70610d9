//! `[admin]`: the listener for operators, and who may do what there.

use std::net::{Ipv4Addr, SocketAddr};

use toolgate_core::Provider;
use toolgate_policy::{Patterns, Principal};
use url::Url;

use super::network::PublicUrl;
use crate::Principals;
use crate::policies::scope::{PatternList, add_pattern};
use crate::policies::terms::GroupName;
use crate::reader::types::{List, OneOf, TableOf, Word};
use crate::reader::{Keys, keys};

keys! {
    /// The admin API.
    pub struct AdminKeys<'a> {
        /// The admin API's address and port. Without this key, it takes a free port on loopback if
        /// the default is in use, or if the gateway's own port is not the default.
        listen: SocketAddr = (Ipv4Addr::LOCALHOST, 8701).into(),
        /// The console's address as browsers see it, as behind a proxy.
        public_url: PublicUrl,
        /// The audience of the provider's tokens that are good for the admin API.
        audience: Word,
        /// A role for each group.
        roles: TableOf<OneOf<Role>>,
        /// Globs over the groups that are teams. Viewers and approvers then see and act on only
        /// the calls of their own teams. "!pattern" excepts.
        teams: PatternList<'a, Word>,
        /// The groups whose viewers and approvers `teams` does not limit.
        all_teams: List<GroupName>,
    }
}

/// An operator's role. Each can do all that the roles before it can.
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

/// Whose calls an operator may see and act on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Visibility {
    All,
    /// Those of callers in any of these groups. With no group, that is nobody's.
    Groups(Vec<String>),
}

impl Visibility {
    /// Whether it takes in a call by a member of `groups`.
    pub fn covers(&self, groups: &[String]) -> bool {
        self.groups().is_none_or(|own| own.iter().any(|group| groups.contains(group)))
    }

    /// Those of the `wanted` groups that it covers. `None` stands for all calls, on both sides.
    pub fn narrow(&self, wanted: Option<Vec<String>>) -> Option<Vec<String>> {
        let Some(own) = self.groups() else { return wanted };
        let mut groups = wanted.unwrap_or_else(|| own.to_vec());
        groups.retain(|group| own.contains(group));
        Some(groups)
    }

    /// `None` if it has no limit.
    pub fn groups(&self) -> Option<&[String]> {
        match self {
            Self::All => None,
            Self::Groups(groups) => Some(groups),
        }
    }
}

#[derive(Debug, Default)]
pub struct Admin {
    /// `None` leaves the choice of a port to the server.
    pub listen: Option<SocketAddr>,
    /// The console's address as browsers see it.
    pub public_url: Option<Url>,
    /// The audience of the provider's tokens that are good for the admin API.
    pub audience: Option<String>,
    /// Each group's name with its role.
    pub roles: Vec<(String, Role)>,
    /// The groups that are teams. `None` limits no operator.
    pub teams: Option<Patterns>,
    /// The groups whose members `teams` does not limit.
    pub all_teams: Vec<String>,
}

impl Admin {
    /// `has_auth` without a `provider` means that `[auth]` is there and has errors.
    pub(crate) fn read(keys: AdminKeys<'_>, has_auth: bool, provider: Option<&Provider>) -> Self {
        let listen = keys.listen.key.read();
        let public_url = keys.public_url.read();
        let audience = keys.audience.read_then(|audience, field| {
            if !has_auth {
                field.reject("goes only with `[auth]`", "add that, or remove this")
            } else if provider.is_some_and(|provider| provider.audiences.contains(&audience)) {
                let help = "an agent's token must not open the admin API; choose another";
                field.reject("is also an audience of `[auth]`", help)
            } else {
                Some(audience)
            }
        });
        let groups = keys.roles.read().into_iter().flatten();
        let roles =
            groups.filter_map(|group| Some((group.field.key.to_owned(), group.read()?))).collect();
        let teams = keys.teams.read().map(|elements| {
            let mut patterns = Patterns::default();
            for element in &elements {
                add_pattern(element, &mut patterns);
            }
            patterns
        });
        let help = "add that, or remove this";
        let all_teams = keys.all_teams.only_if(teams.is_some(), "goes only with `teams`", help);
        let all_teams = all_teams.read().unwrap_or_default();
        keys.check_keys();
        Self { listen, public_url, audience, roles, teams, all_teams }
    }

    /// Whose calls `principal` sees in `role`. Groups that its token does not name give it nothing.
    pub fn visibility_of(&self, principal: &Principal, role: Role) -> Visibility {
        let sees_all = role == Role::Admin
            || principal.groups.iter().any(|group| self.all_teams.contains(group));
        match &self.teams {
            Some(teams) if !sees_all => {
                let own = principal.groups.iter().filter(|group| teams.matches(group));
                Visibility::Groups(own.cloned().collect())
            }
            _ => Visibility::All,
        }
    }

    /// The highest of the principal's own role and those of its groups.
    pub fn role_of(&self, principal: &Principal, principals: &Principals) -> Option<Role> {
        let of_groups = self.roles.iter().filter(|(group, _)| principal.groups.contains(group));
        let own = principals.account(&principal.name).and_then(|account| account.role);
        of_groups.map(|(_, role)| *role).chain(own).max()
    }

    /// The console's public URL, with no slash at its end.
    pub fn base(&self) -> Option<&str> {
        self.public_url.as_ref().map(|url| url.as_str().trim_end_matches('/'))
    }
}
