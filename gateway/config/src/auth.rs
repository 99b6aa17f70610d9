//! `[auth]`: the identity provider whose tokens callers may bring.

use toolgate_core::Provider;

use crate::Network;
use crate::field::Field;
use crate::oauth::{read_issuer, read_secure_url};
use crate::table::Table;

/// Only those with a public key. With a shared secret, whoever can check a token can make one.
pub const ALGORITHMS: [&str; 9] =
    ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];

pub(crate) fn read_provider(mut table: Table<'_>, network: &Network) -> Option<Provider> {
    let issuer = table.require("issuer").and_then(read_issuer);
    let audience = if network.public_url.is_some() {
        table.take("audience")
    } else {
        table.require("audience")
    };
    let audiences =
        audience.map(|field| field.list().into_iter().filter_map(Field::word).collect());
    let algorithm = |field: Field<'_>| field.one_of(&ALGORITHMS, |name| name);
    let algorithms = table
        .take("algorithms")
        .map(|field| field.list().into_iter().filter_map(algorithm).collect());
    let jwks_url = table.take("jwks_url").and_then(read_secure_url);
    let [principal_claim, groups_claim] = [("principal_claim", "sub"), ("groups_claim", "groups")]
        .map(|(key, default)| {
            table.take(key).and_then(Field::word).unwrap_or_else(|| default.into())
        });
    let scopes =
        table.take("scopes").map(|field| field.each(crate::oauth::read_scope)).unwrap_or_default();
    let groups_optional =
        table.take("groups_optional").and_then(Field::boolean).unwrap_or_default();
    let ca_file = table.take("ca_file").and_then(Field::path);
    table.finish(&[]);
    Some(Provider {
        issuer: issuer?,
        audiences: audiences.or_else(|| Some(vec![format!("{}/mcp", network.base()?)]))?,
        algorithms: algorithms.unwrap_or_else(|| ALGORITHMS.into()),
        jwks_url,
        principal_claim,
        groups_claim,
        groups_optional,
        scopes,
        ca_file,
    })
}
