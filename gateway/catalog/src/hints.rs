//! A changed hint never earns looser treatment before it is approved, here or in a client.

use toolgate_wire::json::Tree;

use crate::Definition;

/// Each hint, with the value that asks for more care.
const HINTS: [(&str, bool); 4] = [
    ("readOnlyHint", false),
    ("destructiveHint", true),
    ("idempotentHint", false),
    ("openWorldHint", true),
];

/// `pinned` under its own hash, marked as destructive if `live` now admits to that.
pub fn with_admission(pinned: Definition, live: &Definition) -> Definition {
    const KEY: &str = "destructiveHint";
    if hint(&live.tree(), KEY) != Some(true) {
        return pinned;
    }
    let mut tree = pinned.tree();
    let mut hints = hints_of(&tree);
    hints.set(KEY, Tree::boolean(true));
    tree.set("annotations", hints);
    Definition { json: tree.compact().into(), hash: pinned.hash }
}

/// `live` under its own hash, with each hint the more careful of its own and the pinned one.
pub fn with_careful_hints(pinned: Option<&Definition>, live: &Definition) -> Definition {
    let pinned = pinned.map(Definition::tree);
    let mut tree = live.tree();
    for (key, careful) in HINTS {
        let was = pinned.as_ref().and_then(|tool| hint(tool, key));
        let is = hint(&tree, key);
        if was == is || is == Some(careful) {
            continue;
        }
        let mut hints = hints_of(&tree);
        if was == Some(careful) {
            hints.set(key, Tree::Scalar(careful.to_string()));
        } else {
            hints.remove(key);
        }
        tree.set("annotations", hints);
    }
    Definition { json: tree.compact().into(), hash: live.hash.clone() }
}

fn hint(tool: &Tree, key: &str) -> Option<bool> {
    tool.get("annotations")?.get(key)?.as_bool()
}

fn hints_of(tool: &Tree) -> Tree {
    Tree::object(tool.get("annotations").map(Tree::members).unwrap_or_default().to_vec())
}
