//! Finds a description's operations, and names their tools.

use std::collections::HashMap;

use toolgate_wire::digest::sha256_hex;
use toolgate_wire::json::Tree;
use toolgate_wire::text::head;

use crate::description::{Description, RefError, members_of, texts_of};

const METHODS: [&str; 9] =
    ["get", "put", "post", "delete", "options", "head", "patch", "trace", "query"];
const MAX_NAME_BYTES: usize = 120;

pub struct Operation<'a> {
    pub name: String,
    pub id: String,
    pub method: String,
    pub path: &'a str,
    pub tags: Vec<String>,
    /// Its path's item, and itself.
    pub nodes: Result<(&'a Tree, &'a Tree), RefError>,
}

impl Operation<'_> {
    pub fn route(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    pub fn matches(&self, filter: &toolgate_config::OperationFilter) -> bool {
        let Self { name, id, method, path, tags, .. } = self;
        filter.matches(&toolgate_config::Operation { tool: name, id, method, path, tags })
    }
}

pub fn all<'a>(description: &Description<'a>) -> Vec<Operation<'a>> {
    let paths =
        description.member(description.root, "paths").map(Tree::members).unwrap_or_default();
    let mut operations = Vec::new();
    for (path, item) in paths.iter().filter(|(path, _)| !path.starts_with("x-")) {
        let mut add = |method: String, nodes: Result<(&'a Tree, &'a Tree), RefError>| {
            let own = nodes.as_ref().ok().map(|(_, own)| *own);
            let id = own
                .and_then(|own| description.text(own, "operationId"))
                .unwrap_or_default()
                .into_owned();
            let name =
                Some(safe(&id)).filter(|name| name.contains(|c: char| c.is_ascii_alphanumeric()));
            let name =
                name.unwrap_or_else(|| safe(&format!("{} {path}", method.to_ascii_lowercase())));
            let tags = own.map(|own| texts_of(own, "tags")).unwrap_or_default();
            operations.push(Operation { name, id, method, path, tags, nodes });
        };
        let shared = description.follow(item);
        if let Err(error) = &shared {
            add("ANY".into(), Err(error.clone()));
        }
        // Operations may stand beside a reference to others.
        for item in shared.into_iter().filter(|shared| !std::ptr::eq(*shared, item)).chain([item]) {
            let usual = item
                .members()
                .iter()
                .filter(|(key, _)| METHODS.contains(&&*key.to_ascii_lowercase()));
            let usual = usual.map(|(method, own)| (method.to_ascii_uppercase(), own));
            let others = members_of(item, "additionalOperations")
                .iter()
                .map(|(method, own)| (method.clone(), own));
            for (method, own) in usual.chain(others) {
                add(method, description.follow(own).map(|own| (item, own)));
            }
        }
    }
    tell_apart(&mut operations);
    operations
}

fn safe(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_")
}

/// Names that clash end in a digest of their route, so their order in the file makes no difference.
/// One that is exactly its own operationId has the better claim.
fn tell_apart(operations: &mut [Operation<'_>]) {
    let mut claims: HashMap<String, [usize; 2]> = HashMap::new();
    for operation in &*operations {
        let [all, exact] = claims.entry(operation.name.clone()).or_default();
        *all += 1;
        *exact += usize::from(operation.name == operation.id);
    }
    for operation in operations {
        let [all, exact] = claims.get(&operation.name).copied().unwrap_or_default();
        let is_its_own = all == 1 || (exact == 1 && operation.name == operation.id);
        if !is_its_own || operation.name.len() > MAX_NAME_BYTES {
            let digest = sha256_hex(operation.route().as_bytes());
            operation.name =
                format!("{}_{}", head(&operation.name, MAX_NAME_BYTES), head(&digest, 8));
        }
    }
}
