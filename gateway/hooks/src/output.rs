//! What a tool has returned: the text that a model reads in it, and the same shape without it.

use toolgate_wire::json::{Tree, as_str_lossy};

use crate::{ActionResult, Ending, Report, ToolUse};

/// Keys whose strings choose among the shapes of an output.
const TAGS: [&str; 5] = ["type", "mode", "status", "mimeType", "media_type"];

impl Report {
    /// For a client that has one result for a whole use. The text goes with each action, as any
    /// of them may be where it came from.
    pub(crate) fn of_whole(tool: &ToolUse, text: String, ending: Ending) -> Self {
        Self { results: vec![ActionResult { text, ending }; tool.actions.len()], replaceable: None }
    }

    pub(crate) fn replacing(self, json: Option<&str>) -> Self {
        Self { replaceable: json.map(str::to_owned), ..self }
    }
}

impl Ending {
    pub(crate) fn failed_if(has_failed: bool) -> Self {
        if has_failed { Self::Failed } else { Self::Succeeded }
    }
}

/// The strings of `json`, a line apart, without its keys, tags and images.
pub fn text_of(json: &str) -> String {
    // An output that is nested too deeply, or that repeats a key, is still text to check.
    let Ok(tree) = Tree::parse(json) else { return json.to_owned() };
    let mut texts = Vec::new();
    gather(&tree, &mut texts);
    texts.join("\n")
}

fn gather(tree: &Tree, texts: &mut Vec<String>) {
    match tree {
        Tree::Scalar(json) => {
            texts.extend(as_str_lossy(json).filter(|text| !text.is_empty()).map(String::from));
        }
        Tree::Array(elements) => elements.iter().for_each(|element| gather(element, texts)),
        Tree::Object(members) => {
            let is_media = tree.get("mimeType").or(tree.get("media_type")).is_some();
            for (key, value) in members {
                let is_encoded = key == "base64" || (is_media && (key == "data" || key == "blob"));
                if !is_encoded && !is_tag(key, value) {
                    gather(value, texts);
                }
            }
        }
    }
}

fn is_tag(key: &str, value: &Tree) -> bool {
    let is_word = |text: &str| text.len() <= 24 && !text.contains(' ');
    TAGS.contains(&key) && value.as_str().is_some_and(|text| is_word(&text))
}

/// `json` with its strings emptied, for a client that ignores a replacement of another shape.
pub fn emptied(json: &str) -> Option<String> {
    let mut tree = Tree::parse(json).ok()?;
    empty(&mut tree);
    Some(tree.compact())
}

fn empty(tree: &mut Tree) {
    match tree {
        Tree::Scalar(json) if json.starts_with('"') => *tree = Tree::string(""),
        Tree::Scalar(_) => {}
        Tree::Array(elements) => elements.clear(),
        Tree::Object(members) => {
            for (key, value) in members {
                if !is_tag(key, value) {
                    empty(value);
                }
            }
        }
    }
}

/// A replacement as plain text, for a client that takes nothing else.
pub fn with_notice(output: &str, notice: &str) -> String {
    format!("{}\n\n{notice}", text_of(output).trim_end())
}
