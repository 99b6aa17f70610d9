//! A tool result, taken apart as far as a model reads it.

use std::borrow::Cow;

use toolgate_policy::Budget;
use toolgate_wire::json::{Object, first_children};

use crate::tokens;

/// A result with more is over any budget, and is previewed and read as the JSON that it is.
const MAX_BLOCKS: usize = 10_000;
/// About the most that a model's API charges for an image, which it scales down first.
const IMAGE_TOKENS: usize = 1600;
/// Model APIs refuse a larger one.
const MAX_IMAGE_BYTES: usize = 5 << 20;

pub struct Document<'a> {
    pub(crate) json: &'a str,
    pub(crate) blocks: Vec<Block<'a>>,
    pub(crate) structured: Option<&'a str>,
    /// All other members, such as `isError` and `_meta`.
    pub(crate) rest: Vec<(Cow<'a, str>, &'a str)>,
    pub(crate) is_whole: bool,
}

pub(crate) struct Block<'a> {
    pub json: &'a str,
    pub kind: Cow<'a, str>,
    /// Of a text block, or of an embedded resource.
    pub text: Option<Cow<'a, str>>,
    /// The length of that text as it is written in `json`.
    text_bytes: usize,
}

impl<'a> Block<'a> {
    fn new(json: &'a str) -> Self {
        let block = Object::parse(json).unwrap_or_default();
        let written = block.get("text").or_else(|| block.object("resource")?.get("text"));
        let text = written.and_then(toolgate_wire::json::as_str);
        let text_bytes = written.filter(|_| text.is_some()).map_or(0, str::len);
        Self { json, kind: block.string("type").unwrap_or_default(), text, text_bytes }
    }

    pub fn cost(&self, limit: usize) -> usize {
        let around = self.json.len() - self.text_bytes;
        match &self.text {
            // What stands around the text is a few tokens, unless something has been put there.
            Some(text) => {
                tokens::count_until(text, limit) + if around > 256 { around } else { around / 3 }
            }
            None if self.kind == "image" && around <= MAX_IMAGE_BYTES => around.min(IMAGE_TOKENS),
            None => tokens::count_until(self.json, limit),
        }
    }
}

impl<'a> Document<'a> {
    pub fn new(json: &'a str) -> Self {
        let (members, count) = first_children(json, MAX_BLOCKS);
        let mut document = Self {
            json,
            blocks: Vec::new(),
            structured: None,
            rest: Vec::new(),
            is_whole: count == members.len(),
        };
        for (key, value) in members {
            match &*key {
                "content" => {
                    let (blocks, count) = first_children(value, MAX_BLOCKS);
                    document.is_whole &= count == blocks.len();
                    document.blocks =
                        blocks.into_iter().map(|(_, block)| Block::new(block)).collect();
                }
                "structuredContent" => document.structured = Some(value),
                _ => document.rest.push((key, value)),
            }
        }
        document
    }

    pub fn fits(&self, budget: &Budget) -> bool {
        budget.plainly_holds(self.json.len())
            || (self.is_whole
                && self.json.len() <= budget.bytes
                && self.cost(budget.tokens) <= budget.tokens)
    }

    /// In tokens. Some clients show a model both the content and the structured content, so both count.
    pub(crate) fn cost(&self, limit: usize) -> usize {
        let mut cost = 0;
        for block in &self.blocks {
            cost += limit.checked_sub(cost).map_or(0, |left| block.cost(left));
        }
        for json in self
            .structured
            .into_iter()
            .chain(self.rest.iter().flat_map(|(key, json)| [&**key, json]))
        {
            cost += limit.checked_sub(cost).map_or(0, |left| tokens::count_until(json, left));
        }
        cost
    }

    /// The text of all its blocks, a line break between each two.
    pub(crate) fn text(&self) -> Option<Cow<'_, str>> {
        match Vec::from_iter(self.blocks.iter().filter_map(|block| block.text.as_deref()))[..] {
            [] => None,
            [only] => Some(only.into()),
            ref all => Some(all.join("\n").into()),
        }
    }
}
