//! Walks a pinned definition beside the live one, and takes over the values that may vary.

use std::collections::HashMap;

use toolgate_adapter::binding;
use toolgate_adapter::schema::{BRANCHES, SUBSCHEMAS};
use toolgate_config::Namespace;
use toolgate_policy::Effect;
use toolgate_wire::json::Tree;

use super::volatile::{self, Place, Role};
use super::{DESCRIPTIVE, is_for_clients, schema};
use crate::Definition;
use crate::facts::describe;

/// Which of the live values are taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Taken {
    All,
    Defaults,
    /// Only dates and times. These alone may be served.
    Times,
}

/// What kind of thing a member of a definition is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Definition,
    Meta,
    Schema,
    SchemasByName,
    Value(Role),
}

impl Part {
    /// `None` for a member in which every difference counts.
    fn enter(self, key: &str) -> Option<Self> {
        Some(match self {
            Self::Definition => match key {
                "inputSchema" | "outputSchema" => Self::Schema,
                "annotations" | "arguments" | binding::BINDING => Self::Definition,
                "_meta" => Self::Meta,
                _ if DESCRIPTIVE.contains(&key) || key == binding::NOTES => Self::Value(Role::Text),
                _ => return None,
            },
            Self::Meta if is_for_clients(key) => return None,
            Self::Meta => Self::Value(Role::Sample),
            Self::Schema => match key {
                "default" => Self::Value(Role::Default),
                "examples" | "example" | "$id" => Self::Value(Role::Sample),
                _ if schema::DESCRIPTIVE.contains(&key) => Self::Value(Role::Text),
                _ if schema::is_by_name(key) => Self::SchemasByName,
                _ if SUBSCHEMAS.contains(&key) || BRANCHES.contains(&key) => self,
                _ => return None,
            },
            Self::SchemasByName => Self::Schema,
            Self::Value(_) => self,
        })
    }
}

/// `pinned` under its own hash, with the values of `live` that are `taken`.
pub fn align(
    namespace: &Namespace,
    pinned: &Definition,
    live: &Definition,
    taken: Taken,
) -> Definition {
    let mut tree = pinned.tree();
    let tool = tree.get("name").and_then(Tree::as_str).unwrap_or_default().into_owned();
    let (_, behaviour) = describe(namespace, &tool, Some(pinned));
    let walk = Walk { tool: &tool, is_read: behaviour.effect == Effect::Read, taken };
    walk.visit(&mut tree, &live.tree(), Part::Definition, "");
    Definition { json: tree.compact().into(), hash: pinned.hash.clone() }
}

struct Walk<'a> {
    tool: &'a str,
    is_read: bool,
    taken: Taken,
}

impl Walk<'_> {
    /// `parameter` is the name of the nearest property above the two values.
    fn visit(&self, pinned: &mut Tree, live: &Tree, part: Part, parameter: &str) {
        match pinned {
            Tree::Object(members) => {
                let live = HashMap::<_, _>::from_iter(
                    live.members().iter().map(|(key, member)| (key.as_str(), member)),
                );
                let has_names = matches!(part, Part::SchemasByName | Part::Value(Role::Default));
                for (key, member) in members {
                    if let Some((live, part)) = live.get(key.as_str()).zip(part.enter(key)) {
                        self.visit(member, live, part, if has_names { key } else { parameter });
                    }
                }
            }
            Tree::Array(elements) => {
                for (element, live) in elements.iter_mut().zip(live.elements()) {
                    self.visit(element, live, part, parameter);
                }
            }
            Tree::Scalar(json) if live.as_scalar() == Some(json) => {}
            Tree::Scalar(_) => {
                let aligned = match part {
                    Part::Value(role) => self.scalar(pinned, live, role, parameter),
                    Part::Schema if parameter.is_empty() => self.whole_schema(pinned, live),
                    _ => None,
                };
                if let Some(aligned) = aligned {
                    *pinned = aligned;
                }
            }
        }
    }

    fn scalar(&self, pinned: &Tree, live: &Tree, role: Role, parameter: &str) -> Option<Tree> {
        if self.taken == Taken::Defaults && role != Role::Default {
            return None;
        }
        let place = Place { role, parameter, tool: self.tool, is_read: self.is_read };
        let live_text = live.as_text()?;
        let text = volatile::align(&pinned.as_text()?, &live_text, &place, self.taken);
        match (pinned.as_str(), live.as_str()) {
            (Some(old), Some(_)) if old != text => Some(Tree::string(&text)),
            (None, None) if text == live_text => Some(live.clone()),
            _ => None,
        }
    }

    /// A binding holds its whole schema as JSON text.
    fn whole_schema(&self, pinned: &Tree, live: &Tree) -> Option<Tree> {
        let parse = |text: &Tree| Tree::parse(&text.as_str()?).ok();
        let mut schema = parse(pinned)?;
        // With a name, no string within is taken for another whole schema.
        self.visit(&mut schema, &parse(live)?, Part::Schema, binding::WHOLE_SCHEMA);
        Some(Tree::string(&schema.compact()))
    }
}
