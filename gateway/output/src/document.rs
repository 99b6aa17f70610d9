//! A tool result, taken apart as far as a model reads it.

use std::borrow::Cow;

use toolgate_policy::Budget;
use toolgate_wire::json::{Cursor, as_str, as_str_lossy};

use crate::{tokens, words};

/// A result with more is over any budget, and is previewed and read as the JSON that it is.
const MAX_BLOCKS: usize = 10_000;
/// The words of a larger result would push out the usual ones.
const MAX_RECALLED_BYTES: usize = 128 << 10;
/// About the most that a model's API charges for an image, which it scales down first.
const IMAGE_TOKENS: usize = 1600;
/// Model APIs refuse a larger one.
const MAX_IMAGE_BYTES: usize = 5 << 20;

/// The tokens of a text. It may stop once they are over the limit.
type Count = fn(&str, usize) -> usize;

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
    /// Also an embedded one.
    is_image: bool,
}

impl<'a> Block<'a> {
    fn read(cursor: &mut Cursor<'a>) -> Self {
        let (mut kind, mut written, mut media_type) = (None, None, None);
        let json = cursor.enter(|cursor, key| match key.as_deref() {
            Some("type") => kind = as_str(cursor.value()),
            Some("text") => written = Some(cursor.value()),
            Some("resource") => {
                _ = cursor.enter(|cursor, key| match key.as_deref() {
                    Some("text") => written = Some(cursor.value()),
                    Some("mimeType") => media_type = as_str(cursor.value()),
                    _ => _ = cursor.value(),
                })
            }
            _ => _ = cursor.value(),
        });
        let text = written.and_then(as_str_lossy);
        Self {
            json,
            is_image: kind.as_deref() == Some("image")
                || media_type.is_some_and(|own| own.starts_with("image/")),
            kind: kind.unwrap_or_default(),
            text_bytes: written.filter(|_| text.is_some()).map_or(0, str::len),
            text,
        }
    }

    pub fn cost(&self, limit: usize) -> usize {
        self.cost_by(limit, tokens::count_until)
    }

    fn cost_by(&self, limit: usize, count: Count) -> usize {
        let around = self.json.len() - self.text_bytes;
        match &self.text {
            // What stands around the text is a few tokens, unless something has been put there.
            Some(text) => count(text, limit) + if around > 256 { around } else { around / 3 },
            None if self.is_image && around <= MAX_IMAGE_BYTES => around.min(IMAGE_TOKENS),
            None => count(self.json, limit),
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
            _ => document.pass_over(cursor),
        });
        document
    }

    fn add_block(&mut self, cursor: &mut Cursor<'a>) {
        if self.blocks.len() < MAX_BLOCKS {
            self.blocks.push(Block::read(cursor))
        } else {
            self.pass_over(cursor)
        }
    }

    fn pass_over(&mut self, cursor: &mut Cursor<'a>) {
        cursor.value();
        self.is_whole = false;
    }

    /// Its length alone often tells. Nothing has more bytes to a token than an image.
    pub fn is_over(json: &str, budget: &Budget) -> bool {
        let is_plainly_over = json.len()
            > budget
                .bytes
                .min(budget.tokens.saturating_mul(MAX_IMAGE_BYTES.div_ceil(IMAGE_TOKENS)));
        if is_plainly_over || budget.plainly_holds(json.len()) {
            return is_plainly_over;
        }
        let document = Document::new(json);
        let fits = document.fits(budget);
        if fits && json.len() <= MAX_RECALLED_BYTES {
            document.cost_by(usize::MAX, |text, _| {
                words::learn(text);
                0
            });
        }
        !fits
    }

    /// Whether it can be told to fit without the tokenizer, which takes thirty times as long.
    pub fn surely_fits(json: &str, budget: &Budget) -> bool {
        let is_within_by_words = || {
            let document = Document::new(json);
            document.is_whole
                && document.cost_by(budget.tokens, |text, _| words::at_most(text)) <= budget.tokens
        };
        budget.plainly_holds(json.len())
            || (json.len() <= budget.bytes.min(MAX_RECALLED_BYTES) && is_within_by_words())
    }

    pub fn fits(&self, budget: &Budget) -> bool {
        budget.plainly_holds(self.json.len())
            || (self.is_whole
                && self.json.len() <= budget.bytes
                && self.cost(budget.tokens) <= budget.tokens)
    }

    /// In tokens. Some clients show a model both the content and the structured content, so both count.
    pub(crate) fn cost(&self, limit: usize) -> usize {
        self.cost_by(limit, tokens::count_until)
    }

    fn cost_by(&self, limit: usize, count: Count) -> usize {
        let mut cost = 0;
        for block in &self.blocks {
            cost += limit.checked_sub(cost).map_or(0, |left| block.cost_by(left, count));
        }
        for json in self
            .structured
            .into_iter()
            .chain(self.rest.iter().flat_map(|(key, json)| [&**key, json]))
        {
            cost += limit.checked_sub(cost).map_or(0, |left| count(json, left));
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
