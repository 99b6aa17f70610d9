//! In JavaScript and Go, `\w` and `\d` match only ASCII. In Python, .NET and Rust they match the
//! letters and digits of every script, and a schema does not say which its server uses.

use toolgate_wire::json::Tree;

use super::walk::each_schema;

/// Which of these are letters is left to the server. Unicode's own class is so large that a pattern
/// such as `\w{1,255}` would be too costly to compile.
const BEYOND_ASCII: &str = r"\x{80}-\x{10FFFF}";

/// Gives the patterns of `schema` the wider reading, and returns whether any has changed.
pub fn widen(schema: &mut Tree) -> bool {
    let mut has_changed = false;
    let mut widen_one = |pattern: &str| {
        let wider = widened(pattern);
        has_changed |= wider != pattern;
        wider
    };
    each_schema(schema, &mut |schema| {
        if let Some(pattern) = schema.get("pattern").and_then(Tree::as_str) {
            let wider = widen_one(&pattern);
            schema.set("pattern", Tree::string(&wider));
        }
        if let Some(Tree::Object(patterns)) = schema.get_mut("patternProperties") {
            for (pattern, _) in patterns {
                *pattern = widen_one(pattern);
            }
        }
    });
    has_changed
}

fn widened(pattern: &str) -> String {
    let mut wider = String::new();
    let mut is_in_class = false;
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            is_in_class = character == '[' || (is_in_class && character != ']');
            wider.push(character);
            continue;
        }
        match characters.next() {
            Some('w') if is_in_class => wider.extend([BEYOND_ASCII, r"\w"]),
            Some('w') => wider.extend(["[", BEYOND_ASCII, r"\w]"]),
            Some('d') => wider.push_str(r"\p{Nd}"),
            other => wider.extend(std::iter::once(character).chain(other)),
        }
    }
    wider
}
