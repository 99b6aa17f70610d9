//! The path of every operation, for the checks that a call's path must pass.

use std::collections::{HashMap, HashSet};

use toolgate_wire::json::Tree;

use super::operations::{ANY_METHOD, DescribedOperation};
use super::parameters::Parameter;
use super::{Converter, access};
use crate::description::{elements_of, is_set};
use crate::request::routes::{DescribedRoute, Routes};
use crate::request::template;

/// The keys that let a path value span segments, in lower case and without `x-` or hyphens.
const SPANNING_MARKERS: [&str; 3] = ["allowreserved", "msskipurlencoding", "multisegment"];

impl<'a> Converter<'_, 'a> {
    /// `tools` names the operations that have become tools.
    pub(super) fn routes(
        &self,
        operations: &[DescribedOperation<'a>],
        tools: &HashSet<&str>,
    ) -> Routes {
        let mut routes = Routes::default();
        for operation in operations {
            let nodes = operation.nodes.as_ref().ok().copied();
            let own = nodes.into_iter().flat_map(|(path_item, node)| [node, path_item]);
            let with_servers = Vec::from_iter(own.chain([self.description.root]));
            let server = access::server(self.description, &with_servers);
            // No call can go where there is no URL.
            let Ok(base) = template::base(self.api, server.as_ref()) else { continue };
            let Some(key) = template::of_key(operation.path) else { continue };

            let parameters = self.path_parameters(&key, nodes);
            let declared = Vec::from_iter(parameters.iter().map(|one| &*one.name));
            let spanning = parameters.iter().filter(|one| spans_segments(one.node));
            let described = DescribedRoute {
                tool: tools.get(&*operation.name).map(|name| (*name).to_owned()),
                method: (operation.method != ANY_METHOD).then(|| operation.method.clone()),
                template: template::with_braces(&key, &declared),
                spanning: spanning.map(|one| one.name.clone()).collect(),
                choices: self.choices(&parameters),
            };
            routes.add(&base, described);
        }
        routes
    }

    /// An operation whose parameters cannot be read is reported as skipped. Its route still counts,
    /// with the variables that its key shows.
    fn path_parameters(
        &self,
        key: &str,
        nodes: Option<(&'a Tree, &'a Tree)>,
    ) -> Vec<Parameter<'a>> {
        let mut parameters = match nodes {
            Some((path_item, node)) if key.contains(['{', ':']) => {
                self.parameters(path_item, node).unwrap_or_default()
            }
            _ => Vec::new(),
        };
        parameters.retain(|one| one.location == "path");
        parameters
    }

    fn choices(&self, parameters: &[Parameter<'a>]) -> HashMap<String, Vec<String>> {
        let of = |Parameter { name, node, .. }: &Parameter<'a>| {
            let schema = self.description.member(node, "schema").unwrap_or(node);
            let values = elements_of(schema, "enum").iter().filter_map(Tree::as_text);
            let values = Vec::from_iter(values.map(String::from));
            (!values.is_empty()).then(|| (name.clone(), values))
        };
        parameters.iter().filter_map(of).collect()
    }
}

fn spans_segments(parameter: &Tree) -> bool {
    let is_marker = |key: &str| {
        let word = key.trim_start_matches("x-").replace(['-', '_'], "").to_ascii_lowercase();
        SPANNING_MARKERS.contains(&&*word)
    };
    parameter.members().iter().any(|(key, _)| is_marker(key) && is_set(parameter, key))
}
