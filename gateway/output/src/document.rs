//! A tool result, split into the parts that a model reads, and measured against a budget.
//!
//! Tokens are counted only if the length alone does not tell. Structured content that only repeats
//! the content blocks is not counted again.

use std::borrow::Cow;

use toolgate_policy::Budget;
use toolgate_wire::json::{Cursor, as_str, as_str_lossy};

use crate::copy::is_copy;
use crate::tokens;

/// A result with more blocks or members is over any budget, and is previewed and read as raw JSON.
const MAX_BLOCKS: usize = 10_000;
/// About the most that a model's API charges for an image, which it scales down first.
const IMAGE_TOKENS: usize = 1600;
/// Model APIs refuse a larger image.
const MAX_IMAGE_BYTES: usize = 5 << 20;

/// A tool result, borrowed from its JSON text.
pub struct Document<'a> {
    pub(crate) json: &'a str,
    pub(crate) blocks: Vec<Block<'a>>,
    pub(crate) structured: Option<&'a str>,
    /// All other members, such as `isError` and `_meta`.
    pub(crate) rest: Vec<(Cow<'a, str>, &'a str)>,
    /// False if the result has more than [`MAX_BLOCKS`], so that some were skipped.
    pub(crate) is_whole: bool,
}

/// An element of `content`.
pub(crate) struct Block<'a> {
    pub json: &'a str,
    pub kind: Cow<'a, str>,
    /// The text of a text block, or of an embedded resource.
    pub text: Option<Cow<'a, str>>,
    /// The length of that text as it is written in `json`.
    text_bytes: usize,
    /// It is an image, or an embedded resource that is one.
    is_image: bool,
}

impl<'a> Block<'a> {
    fn read(cursor: &mut Cursor<'a>) -> Self {
        let mut kind = None;
        let mut text_json = None;
        let mut media_type = None;
        let json = cursor.enter(|cursor, key| match key.as_deref() {
            Some("type") => kind = as_str(cursor.value()),
            Some("text") => text_json = Some(cursor.value()),
            Some("resource") => {
                _ = cursor.enter(|cursor, key| match key.as_deref() {
                    Some("text") => text_json = Some(cursor.value()),
                    Some("mimeType") => media_type = as_str(cursor.value()),
                    _ => _ = cursor.value(),
                })
            }
            _ => _ = cursor.value(),
        });
        let text = text_json.and_then(as_str_lossy);
        Self {
            json,
            is_image: kind.as_deref() == Some("image")
                || media_type.is_some_and(|media_type| media_type.starts_with("image/")),
            kind: kind.unwrap_or_default(),
            text_bytes: if text.is_some() { text_json.map_or(0, str::len) } else { 0 },
            text,
        }
    }

    /// The block's tokens. Counting stops once they are over `limit`.
    pub fn cost(&self, limit: usize) -> usize {
        let around = self.json.len() - self.text_bytes;
        match &self.text {
            // What stands around the text is a few tokens, unless something has been put there.
            Some(text) => {
                tokens::count_until(text, limit) + if around > 256 { around } else { around / 3 }
            }
            None if self.is_image && around <= MAX_IMAGE_BYTES => around.min(IMAGE_TOKENS),
            None => tokens::count_until(self.json, limit),
        }
    }
}

impl<'a> Document<'a> {
    pub fn new(json: &'a str) -> Self {
        let mut document =
            Self { json, blocks: Vec::new(), structured: None, rest: Vec::new(), is_whole: true };
        Cursor::new(json).enter(|cursor, key| match key.unwrap_or_default() {
            key if key == "content" => _ = cursor.enter(|cursor, _| document.add_block(cursor)),
            key if key == "structuredContent" => document.structured = Some(cursor.value()),
            key if document.rest.len() < MAX_BLOCKS => document.rest.push((key, cursor.value())),
            _ => document.skip(cursor),
        });
        document
    }

    fn add_block(&mut self, cursor: &mut Cursor<'a>) {
        if self.blocks.len() < MAX_BLOCKS {
            self.blocks.push(Block::read(cursor))
        } else {
            self.skip(cursor)
        }
    }

    fn skip(&mut self, cursor: &mut Cursor<'a>) {
        cursor.value();
        self.is_whole = false;
    }

    /// Whether the result `json` is over `budget`. Uses the tokenizer unless the length tells.
    pub fn is_over(json: &str, budget: &Budget) -> bool {
        // Nothing has more bytes to a token than an image.
        let max_bytes_per_token = MAX_IMAGE_BYTES.div_ceil(IMAGE_TOKENS);
        if json.len() > budget.bytes.min(budget.tokens.saturating_mul(max_bytes_per_token)) {
            return true;
        }
        !budget.fits_by_length(json.len()) && !Document::new(json).fits(budget)
    }

    pub fn fits(&self, budget: &Budget) -> bool {
        let bytes = self.json.len();
        let is_within_tokens = || self.is_within_tokens(budget.tokens);
        bytes <= budget.bytes
            && (bytes <= budget.chars || (self.is_whole && self.is_within_chars(budget.chars)))
            && (bytes <= budget.tokens || (self.is_whole && is_within_tokens()))
    }

    /// A client that takes this much shows a model either the text or the structured content.
    fn is_within_chars(&self, limit: usize) -> bool {
        let texts = self.blocks.iter().filter_map(|block| block.text.as_deref());
        let is_short = |json: &str| json.chars().count() <= limit;
        texts.map(|text| text.chars().count()).sum::<usize>() <= limit
            && (self.structured.is_none_or(is_short) || self.has_copy())
    }

    fn is_within_tokens(&self, limit: usize) -> bool {
        let Some(left) = limit.checked_sub(self.cost_without_structured(limit)) else {
            return false;
        };
        self.structured.is_none_or(|json| json.len() <= left)
            || self.has_copy()
            || self.structured.is_some_and(|json| tokens::count_until(json, left) <= left)
    }

    fn has_copy(&self) -> bool {
        let blocks = self.blocks.iter().map(|block| block.json);
        self.structured.is_some_and(|json| is_copy(json, blocks))
    }

    /// The tokens of all that the result holds, a copy too, counted until they are over `limit`.
    pub(crate) fn cost(&self, limit: usize) -> usize {
        let cost = self.cost_without_structured(limit);
        match (self.structured, limit.checked_sub(cost)) {
            (Some(json), Some(left)) => cost + tokens::count_until(json, left),
            _ => cost,
        }
    }

    fn cost_without_structured(&self, limit: usize) -> usize {
        let mut cost = 0;
        for block in &self.blocks {
            cost += limit.checked_sub(cost).map_or(0, |left| block.cost(left));
        }
        for json in self.rest.iter().flat_map(|(key, json)| [&**key, json]) {
            cost += limit.checked_sub(cost).map_or(0, |left| tokens::count_until(json, left));
        }
        cost
    }

    /// The text of all its blocks, joined with line breaks.
    pub(crate) fn text(&self) -> Option<Cow<'_, str>> {
        match Vec::from_iter(self.blocks.iter().filter_map(|block| block.text.as_deref()))[..] {
            [] => None,
            [only] => Some(only.into()),
            ref all => Some(all.join("\n").into()),
        }
    }
}
