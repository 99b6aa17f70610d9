//! Anthropic's API refuses a request over one argument name outside `[a-zA-Z0-9_.-]{1,64}`, and
//! Claude Code drops the tool. Such an argument is listed under an alias, and sent under its name.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use toolgate_adapter::schema::{MAX_NAME_BYTES, is_safe_name, made_safe};
use toolgate_wire::digest::sha256_hex;
use toolgate_wire::json::{Object, ObjectWriter, Tree};
use toolgate_wire::text::{excerpt, head};

/// The name that the upstream has for each alias.
#[derive(Debug, Default)]
pub struct Aliases(BTreeMap<String, String>);

impl Aliases {
    /// Renames the arguments of `schema` that need it.
    pub fn assign(schema: &mut Tree) -> Self {
        let Some(Tree::Object(properties)) = schema.get_mut("properties") else {
            return Self::default();
        };
        // Names that would have the same alias all get a digest, so that their order has no say.
        let mut seen = HashSet::new();
        let stems = properties.iter().map(|(name, _)| made_safe(name));
        let shared: HashSet<_> = stems.filter(|stem| !seen.insert(stem.clone())).collect();
        let mut by_name = BTreeMap::new();
        for (name, property) in properties.iter_mut().filter(|(name, _)| !is_safe_name(name)) {
            let mut alias = made_safe(name);
            if !is_safe_name(&alias) || shared.contains(&alias) {
                let digest = sha256_hex(name.as_bytes());
                alias = format!("{}_{}", head(&alias, MAX_NAME_BYTES - 9), head(&digest, 8));
            }
            // A client would mirror it from the alias, which the front does not look for.
            property.remove("x-mcp-header");
            if property.get("description").is_none() {
                property.set("description", Tree::string(name));
            }
            by_name.insert(std::mem::replace(name, alias.clone()), alias);
        }
        if let Some(Tree::Array(required)) = schema.get_mut("required") {
            for name in required {
                if let Some(alias) = name.as_str().and_then(|name| by_name.get(&*name)) {
                    *name = Tree::string(alias);
                }
            }
        }
        Self(by_name.into_iter().map(|(name, alias)| (alias, name)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `message` with the caller's alias for each argument that it names in backticks.
    pub fn in_message(&self, mut message: String) -> String {
        let mut pairs = Vec::from_iter(self.0.iter().filter(|(_, name)| !name.is_empty()));
        // `$page[size]` is an argument of its own before it is a part of `$page`.
        pairs.sort_by_key(|(_, name)| Reverse(name.len()));
        for (alias, name) in pairs {
            for next in ['`', '.', '['] {
                message = message.replace(&format!("`{name}{next}"), &format!("`{alias}{next}"));
            }
        }
        message
    }

    /// `arguments` under the upstream's names, if any came under an alias. An argument that came
    /// under both is left in twice, for the caller to refuse.
    pub fn restore(&self, arguments: &str, repairs: &mut Vec<String>) -> Option<String> {
        if self.is_empty() {
            return None;
        }
        let earlier_repairs = repairs.len();
        let mut restored = ObjectWriter::with_capacity(arguments.len());
        for (key, json) in Object::parse(arguments).ok()?.members() {
            let name = self.0.get(key);
            repairs.extend(name.map(|name| format!("sent `{key}` as `{}`", excerpt(name, 200))));
            restored.raw(name.map_or(key, String::as_str), json);
        }
        (repairs.len() > earlier_repairs).then(|| restored.finish())
    }
}
