//! Finds a description's operations, and names their tools.

use std::collections::HashMap;

use toolgate_wire::digest::sha256_hex;
use toolgate_wire::json::Tree;
use toolgate_wire::text::head;

use crate::description::{Description, RefError, members_of, texts_of};

const METHODS: [&str; 9] =
    ["get", "put", "post", "delete", "options", "head", "patch", "trace", "query"];
/// The method of a path whose operations cannot be read.
pub const ANY_METHOD: &str = "ANY";
const MAX_NAME_BYTES: usize = 120;

pub struct DescribedOperation<'a> {
    /// The name of its tool.
    pub name: String,
    /// Its `operationId`, or empty.
    pub id: String,
    pub method: String,
    pub path: &'a str,
    pub tags: Vec<String>,
    /// Its Path Item Object and its Operation Object.
    pub nodes: Result<(&'a Tree, &'a Tree), RefError>,
}

impl DescribedOperation<'_> {
    pub fn route(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    pub fn matches(&self, filter: &toolgate_config::OperationFilter) -> bool {
        let Self { name, id, method, path, tags, .. } = self;
        filter.matches(&toolgate_config::Operation { tool: name, id, method, path, tags })
    }
}

pub fn all<'a>(description: &Description<'a>) -> Vec<DescribedOperation<'a>> {
    let paths =
        description.member(description.root, "paths").map(Tree::members).unwrap_or_default();
    let mut operations = Vec::new();
    for (path, path_item) in paths.iter().filter(|(path, _)| !path.starts_with("x-")) {
        let mut add = |method: String, nodes: Result<(&'a Tree, &'a Tree), RefError>| {
            let operation_node = nodes.as_ref().ok().map(|(_, operation_node)| *operation_node);
            let id = operation_node
                .and_then(|operation_node| description.text(operation_node, "operationId"))
                .unwrap_or_default()
                .into_owned();
            let name =
                Some(safe(&id)).filter(|name| name.contains(|c: char| c.is_ascii_alphanumeric()));
            let name =
                name.unwrap_or_else(|| safe(&format!("{} {path}", method.to_ascii_lowercase())));
            let tags = operation_node
                .map(|operation_node| texts_of(operation_node, "tags"))
                .unwrap_or_default();
            operations.push(DescribedOperation { name, id, method, path, tags, nodes });
        };
        let shared = description.follow(path_item);
        if let Err(error) = &shared {
            add(ANY_METHOD.into(), Err(error.clone()));
        }
        // Operations may stand beside a reference to others.
        for path_item in
            shared.into_iter().filter(|shared| !std::ptr::eq(*shared, path_item)).chain([path_item])
        {
            let usual = path_item
                .members()
                .iter()
                .filter(|(key, _)| METHODS.contains(&&*key.to_ascii_lowercase()));
            let usual =
                usual.map(|(method, operation_node)| (method.to_ascii_uppercase(), operation_node));
            let others = members_of(path_item, "additionalOperations")
                .iter()
                .map(|(method, operation_node)| (method.clone(), operation_node));
            for (method, operation_node) in usual.chain(others) {
                add(
                    method,
                    description
                        .follow(operation_node)
                        .map(|operation_node| (path_item, operation_node)),
                );
            }
        }
    }
    make_names_unique(&mut operations);
    operations
}

fn safe(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_")
}

/// How many operations want one name.
#[derive(Clone, Copy, Default)]
struct NameClaims {
    all: usize,
    /// Those whose `operationId` is exactly that name.
    exact: usize,
}

/// Names that clash end in a digest of their route, so their order in the file makes no difference.
/// One that is exactly its own `operationId` has the better claim.
fn make_names_unique(operations: &mut [DescribedOperation<'_>]) {
    let mut claims: HashMap<String, NameClaims> = HashMap::new();
    for operation in &*operations {
        let claims = claims.entry(operation.name.clone()).or_default();
        claims.all += 1;
        claims.exact += usize::from(operation.name == operation.id);
    }
    for operation in operations {
        let NameClaims { all, exact } = claims.get(&operation.name).copied().unwrap_or_default();
        let is_its_own = all == 1 || (exact == 1 && operation.name == operation.id);
        if !is_its_own || operation.name.len() > MAX_NAME_BYTES {
            let digest = sha256_hex(operation.route().as_bytes());
            operation.name =
                format!("{}_{}", head(&operation.name, MAX_NAME_BYTES), head(&digest, 8));
        }
    }
}
