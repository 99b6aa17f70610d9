//! YAML, and so JSON too, read into a tree that keeps the order of keys and every digit.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle};
use toolgate_wire::json::Tree;
use toolgate_wire::text::{DecodeError, decode};

const MAX_DEPTH: usize = 128;
/// About what a node takes in memory, besides its text.
const NODE_BYTES: usize = 64;
/// The limit on all the copies that a description's anchors and aliases make.
pub const MAX_ALIAS_BYTES: usize = 64 << 20;
/// Stands for the key `<<` written without quotes. No file's key can be this.
const MERGE: &str = "\0<<";

#[derive(Debug, Clone, thiserror::Error)]
pub enum ParseError {
    #[error("line {0} is not UTF-8; save it as UTF-8")]
    Encoding(usize),
    #[error("it is neither JSON nor YAML: {0}")]
    Syntax(String),
    #[error("line {0} is nested more than {MAX_DEPTH} deep")]
    TooDeep(usize),
    #[error("its YAML aliases expand to more than 64 MiB; use `$ref` in their place")]
    Aliases,
}

#[derive(Clone)]
struct SizedTree {
    tree: Tree,
    /// About the memory that it takes, which each alias to it is charged.
    bytes: usize,
    height: usize,
}

/// A mapping or a sequence that has not ended.
struct OpenCollection {
    node: SizedTree,
    /// The id of its anchor, or 0 for none.
    anchor: usize,
    /// The key that is waiting for its value.
    key: Option<String>,
}

struct Builder<'a> {
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, SizedTree>,
    alias_allowance: &'a mut usize,
}

/// Reads the first document that has anything in it.
pub fn parse(bytes: &[u8], alias_allowance: &mut usize) -> Result<Tree, ParseError> {
    let text = decode(bytes).map_err(|error| match error {
        DecodeError::Utf8 { line } => ParseError::Encoding(line),
        DecodeError::Utf16 => ParseError::Encoding(first_bad_utf16_line(bytes)),
    })?;
    // YAML forbids these, JSON allows some, and real descriptions have them in their prose.
    let is_stray =
        |c: char| (c.is_control() && !"\t\n\r".contains(c)) || matches!(c, '\u{fffe}' | '\u{ffff}');
    let text = if text.contains(is_stray) { text.replace(is_stray, " ").into() } else { text };

    let mut builder = Builder { open: Vec::new(), anchors: HashMap::new(), alias_allowance };
    for event in Parser::new_from_str(&text) {
        let (event, span) = event.map_err(|error| ParseError::Syntax(error.to_string()))?;
        let Some((node, anchor)) = builder.read(event)? else { continue };
        if builder.open.len() + node.height > MAX_DEPTH {
            return Err(ParseError::TooDeep(span.start.line()));
        }
        if let Some(document) = builder.place(node, anchor)?.filter(|tree| !tree.is_null()) {
            return Ok(document);
        }
    }
    Ok(Tree::EMPTY_OBJECT)
}

fn first_bad_utf16_line(bytes: &[u8]) -> usize {
    let (lossy, ..) = encoding_rs::UTF_8.decode(bytes);
    let before = lossy.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
    before.matches('\n').count() + 1
}

impl Builder<'_> {
    /// The node that the event completes, with its anchor.
    fn read(&mut self, event: Event<'_>) -> Result<Option<(SizedTree, usize)>, ParseError> {
        let leaf = |tree, bytes| SizedTree { tree, bytes: NODE_BYTES + bytes, height: 0 };
        let (tree, anchor) = match event {
            Event::MappingStart { anchor_id, .. } => (Tree::EMPTY_OBJECT, anchor_id),
            Event::SequenceStart { anchor_id, .. } => (Tree::Array(Vec::new()), anchor_id),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                return Ok(self
                    .open
                    .pop()
                    .map(|OpenCollection { node, anchor, .. }| (closed(node), anchor)));
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. })
                    && tag.is_none_or(|tag| tag.core_suffix() != Some("str"));
                let awaiting_key = self
                    .open
                    .last_mut()
                    .filter(|open| open.node.tree.is_object() && open.key.is_none());
                if anchor_id == 0
                    && let Some(open) = awaiting_key
                {
                    open.key = Some(if is_plain && value == "<<" {
                        MERGE.into()
                    } else {
                        value.into_owned()
                    });
                    return Ok(None);
                }
                let tree = if is_plain { plain_scalar(&value) } else { Tree::string(&value) };
                return Ok(Some((leaf(tree, value.len()), anchor_id)));
            }
            Event::Alias { anchor_id, .. } => {
                // An alias that is not known yet stands within its own anchor.
                let node = self.anchors.get(&anchor_id);
                spend(self.alias_allowance, node.map_or(0, |node| node.bytes))?;
                return Ok(Some((node.cloned().unwrap_or(leaf(Tree::EMPTY_OBJECT, 0)), 0)));
            }
            _ => return Ok(None),
        };
        self.open.push(OpenCollection { node: leaf(tree, 0), anchor, key: None });
        Ok(None)
    }

    /// Adds a complete node to its parent. Returns it if it has none, and so is a whole document.
    fn place(&mut self, node: SizedTree, anchor: usize) -> Result<Option<Tree>, ParseError> {
        if anchor != 0 {
            spend(self.alias_allowance, node.bytes)?;
            self.anchors.insert(anchor, node.clone());
        }
        let Some(OpenCollection { node: parent, key, .. }) = self.open.last_mut() else {
            return Ok(Some(node.tree));
        };
        parent.bytes += node.bytes + key.as_ref().map_or(0, String::len);
        parent.height = parent.height.max(node.height + 1);
        match (&mut parent.tree, key.take()) {
            (Tree::Object(members), Some(key)) => members.push((key, node.tree)),
            (Tree::Array(elements), _) => elements.push(node.tree),
            _ => *key = Some(node.tree.as_text().unwrap_or_default().into_owned()),
        }
        Ok(None)
    }
}

fn spend(allowance: &mut usize, bytes: usize) -> Result<(), ParseError> {
    *allowance = allowance.checked_sub(bytes).ok_or(ParseError::Aliases)?;
    Ok(())
}

/// Finishes a mapping: applies its merge keys, and keeps the last of a repeated key, as most
/// readers do.
fn closed(mut node: SizedTree) -> SizedTree {
    let Tree::Object(members) = &mut node.tree else { return node };
    let merged = Vec::from_iter(members.extract_if(.., |(key, _)| key == MERGE));
    for (_, value) in merged {
        let sources = if let Tree::Array(sources) = value { sources } else { vec![value] };
        for source in sources {
            if let Tree::Object(inherited) = source {
                members.splice(..0, inherited);
            }
        }
    }
    if members.len() > 1 {
        let mut seen = HashSet::with_capacity(members.len());
        let mut is_last = Vec::from_iter(members.iter().rev().map(|(key, _)| seen.insert(key)));
        members.retain(|_| is_last.pop() == Some(true));
    }
    members.shrink_to_fit();
    node
}

/// Reads an unquoted scalar by YAML 1.2, so `no` and `2024-01-01` are strings. So is `007`, which
/// is never meant as seven.
fn plain_scalar(text: &str) -> Tree {
    let radix = |prefix, radix| u64::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
    let digits = text.trim_start_matches(['+', '-']).as_bytes();
    let is_decimal =
        matches!(digits, [b'1'..=b'9' | b'.', ..] | [b'0'] | [b'0', b'.' | b'e' | b'E', ..]);
    let number = || match text.parse::<f64>().ok().filter(|number| is_decimal && number.is_finite())
    {
        Some(_) if toolgate_wire::json::is_valid(text) => Some(text.to_owned()),
        Some(number) => Some(number.to_string()),
        None => radix("0x", 16).or_else(|| radix("0o", 8)).map(|number| number.to_string()),
    };
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Tree::Scalar("null".into()),
        "true" | "True" | "TRUE" => Tree::boolean(true),
        "false" | "False" | "FALSE" => Tree::boolean(false),
        _ => number().map_or_else(|| Tree::string(text), Tree::Scalar),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> String {
        parse(text.as_bytes(), &mut MAX_ALIAS_BYTES.clone()).unwrap().compact()
    }

    #[test]
    fn scalars_keep_their_digits_and_words_stay_words() {
        assert_eq!(
            json(
                "[no, 007, 1.10, 18446744073709551616, +1, .5, 0x10, 1e999, .inf, '1', ~, \
                 2024-01-01, !!str 2]"
            ),
            concat!(
                r#"["no","007",1.10,18446744073709551616,1,0.5,16,"1e999",".inf","1",null,"#,
                r#""2024-01-01","2"]"#,
            )
        );
    }

    #[test]
    fn own_keys_beat_merged_ones_and_the_last_of_a_repeated_key_counts() {
        let text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\n\
                    c: {x: 0, <<: [*a, *b], '<<': 3, x: 9}\n200: ok";
        assert!(
            json(text).ends_with(r#""c":{"z":2,"y":1,"<<":3,"x":9},"200":"ok"}"#),
            "{}",
            json(text)
        );
    }

    #[test]
    fn aliases_cannot_nest_past_the_limit() {
        let chain = String::from_iter((1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)));
        let error = parse(format!("a0: &a0 x\n{chain}").as_bytes(), &mut MAX_ALIAS_BYTES.clone());
        assert!(matches!(error, Err(ParseError::TooDeep(_))));
    }
}
