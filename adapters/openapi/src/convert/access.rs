//! Where an operation is served, and which credentials it takes.

use std::collections::BTreeMap;

use toolgate_wire::json::Tree;

use super::Converter;
use crate::description::{Description, elements_of, members_of, texts_of};
use crate::plan::{Requirement, Scheme, ServerTemplate};

/// The description's security schemes, by name. Mutual TLS and unknown kinds are left out.
pub fn schemes(description: &Description<'_>) -> BTreeMap<String, Scheme> {
    let root = description.root;
    let declared = description
        .member(root, "components")
        .and_then(|all| description.member(all, "securitySchemes"));
    let declared = declared.or_else(|| description.member(root, "securityDefinitions"));
    let read = |node| {
        let node = description.follow(node).ok()?;
        let word =
            |key| description.text(node, key).unwrap_or_default().trim().to_ascii_lowercase();
        let name = || description.text(node, "name").map(|name| name.trim().to_owned());
        Some(match (&*word("type"), &*word("scheme"), &*word("in")) {
            ("basic", ..) | ("http", "basic", _) => Scheme::Basic,
            ("http", "bearer" | "", _) => Scheme::Bearer,
            ("http", ..) => Scheme::Http(description.text(node, "scheme")?.into_owned()),
            ("apikey", _, "query") => Scheme::Query(name()?),
            ("apikey", _, "cookie") => Scheme::Cookie(name()?),
            ("apikey", ..) => Scheme::Header(name()?),
            ("oauth2" | "openidconnect", ..) => {
                let flow = node.get("flows").and_then(|flows| flows.get("clientCredentials"));
                let flow = flow.or((word("flow") == "application").then_some(node));
                let token_url =
                    flow.and_then(|flow| description.text(flow, "tokenUrl")).map(String::from);
                Scheme::OAuth { token_url, scope: String::new() }
            }
            _ => return None,
        })
    };
    let named = declared.map(Tree::members).unwrap_or_default().iter();
    named.filter_map(|(name, node)| Some((name.clone(), read(node)?))).collect()
}

impl<'a> Converter<'_, 'a> {
    /// An operation's alternative security requirements. A description that has schemes and never
    /// says where they apply is taken to mean everywhere.
    pub(super) fn security(&self, operation_node: &'a Tree) -> Vec<Requirement> {
        let Some(alternatives) =
            operation_node.get("security").or(self.description.root.get("security"))
        else {
            return self
                .schemes
                .iter()
                .map(|(name, scheme)| [(name.clone(), scheme.clone())].into())
                .collect();
        };
        let requirement = |alternative: &Tree| {
            let with_scope = |(name, _): &(String, Tree)| {
                let mut scheme = self.schemes.get(name)?.clone();
                if let Scheme::OAuth { scope, .. } = &mut scheme {
                    *scope = texts_of(alternative, name).join(" ");
                }
                Some((name.clone(), scheme))
            };
            Requirement::from_iter(alternative.members().iter().filter_map(with_scope))
        };
        alternatives
            .elements()
            .iter()
            .map(requirement)
            .filter(|schemes| !schemes.is_empty())
            .collect()
    }
}

/// The first server of the first of `nodes` that lists any. They are in order from the operation to
/// the root.
pub fn server<'a>(description: &Description<'a>, nodes: &[&'a Tree]) -> Option<ServerTemplate> {
    let root = description.root;
    let text = |node, key| description.text(node, key).map(|text| text.trim().to_owned());
    if root.get("swagger").is_some() {
        let schemes = nodes
            .iter()
            .map(|node| texts_of(node, "schemes"))
            .find(|all| !all.is_empty())
            .unwrap_or_default();
        let scheme = ["https", "http"]
            .into_iter()
            .find(|scheme| schemes.iter().any(|given| given == scheme));
        let host = text(root, "host").map(|host| match scheme {
            _ if host.contains("://") => host,
            Some(scheme) => format!("{scheme}://{host}"),
            None => format!("//{host}"),
        });
        let base = text(root, "basePath").unwrap_or_default();
        let url = format!(
            "{}/{}",
            host.unwrap_or_default().trim_end_matches('/'),
            base.trim_start_matches('/')
        );
        return Some(ServerTemplate { url, ..ServerTemplate::default() });
    }
    let node = nodes.iter().find_map(|node| elements_of(node, "servers").first())?;
    let defaults = members_of(node, "variables").iter().filter_map(|(name, about)| {
        let default = about.get("default").or(elements_of(about, "enum").first())?;
        Some((name.clone(), default.as_text()?.into_owned()))
    });
    Some(ServerTemplate { url: text(node, "url")?, variables: defaults.collect() })
}
