//! Reads an artifact, which is a stored result, a page at a time and within the budget.
//!
//! The arguments narrow the result in this order: to a part or a block, to the value at a JSON
//! Pointer, to a range of lines, to the matches of a search, and to the page at an offset.

use std::borrow::Cow;

use regex::RegexBuilder;
use serde::Deserialize;
use toolgate_policy::Budget;
use toolgate_wire::json::{self, ObjectWriter};
use toolgate_wire::result::text_block;
use toolgate_wire::stand_in::{self, PAGE_NOTICE, WARNING};
use toolgate_wire::text::head;

use crate::Document;
use crate::fit::{render_to_fit, result_cost};

/// However small the budget, a page gets this far.
const MIN_PAGE_BYTES: usize = 16;
/// Each step reads all that is under it again.
const MAX_POINTER_STEPS: usize = 64;
const MAX_MATCHES: usize = 500;
const MATCH_CONTEXT_BYTES: usize = 100;
const MAX_SEARCH_BYTES: usize = 1000;

/// The arguments of `toolgate__read_artifact`.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArtifactQuery {
    pub id: String,
    pub part: Option<ArtifactPart>,
    pub block: Option<usize>,
    pub pointer: Option<String>,
    pub from_line: Option<usize>,
    pub to_line: Option<usize>,
    pub search: Option<String>,
    pub offset: Option<usize>,
}

/// Which part of a stored result to read.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ArtifactPart {
    /// The text of all content blocks.
    Text,
    /// The `structuredContent`.
    Structured,
    /// The whole result, as JSON.
    Result,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadArtifactError {
    #[error("The result has no such part or block.")]
    NoPart,
    #[error(
        "That part is not JSON, or has nothing at this pointer. A pointer looks like /items/0/name."
    )]
    NoValue,
    #[error("Lines count from 1, and there are {0}.")]
    NoLines(usize),
    #[error("A search takes 1 to {MAX_SEARCH_BYTES} bytes.")]
    Search,
    #[error("No character begins at this offset. There are {0} bytes.")]
    Offset(usize),
}

impl ArtifactQuery {
    /// A tool result: a notice, and then exactly the text that was asked for.
    pub fn answer(&self, stored: &str, budget: &Budget) -> Result<String, ReadArtifactError> {
        if let Some(pointer) = &self.pointer
            && pointer.matches('/').count() > MAX_POINTER_STEPS
        {
            return Err(ReadArtifactError::NoValue);
        }
        let document = Document::new(stored);
        // A block such as an image is returned as it is, if it fits.
        if let Some(block) = self.block.and_then(|index| document.blocks.get(index))
            && block.text.is_none()
            && self.offset.is_none()
        {
            let alone = format!(r#"{{"content":[{}]}}"#, block.json);
            if Document::new(&alone).fits(budget) {
                return Ok(alone);
            }
        }
        let part = self.select_part(&document)?;
        let value = self.select_value(&part)?;
        let lines = self.select_lines(&value)?;
        let selected = match &self.search {
            Some(query) => Cow::Owned(list_matches(&value, lines, query)?),
            None => Cow::Borrowed(lines),
        };
        page(&selected, self.offset.unwrap_or(0), budget)
    }

    /// Structured content often only wraps the text. So the text is the default, unless it is much
    /// shorter or has nothing at the pointer.
    fn select_part<'a>(
        &self,
        document: &'a Document<'_>,
    ) -> Result<Cow<'a, str>, ReadArtifactError> {
        if let Some(index) = self.block {
            let block = document.blocks.get(index).ok_or(ReadArtifactError::NoPart)?;
            return Ok(block.text.as_deref().unwrap_or(block.json).into());
        }
        let text = if document.is_whole { document.text() } else { None };
        let structured = document.structured.map(Cow::Borrowed);
        let is_usable = |text: &Cow<'_, str>| match &structured {
            Some(json) => {
                2 * text.len() >= json.len()
                    && self.pointer.as_ref().is_none_or(|pointer| {
                        json::is_valid(text) && json::pointer(text, pointer).is_some()
                    })
            }
            None => true,
        };
        let part = match self.part {
            Some(ArtifactPart::Text) => text,
            Some(ArtifactPart::Structured) => structured,
            Some(ArtifactPart::Result) => Some(document.json.into()),
            None => text.filter(is_usable).or(structured).or(Some(document.json.into())),
        };
        part.ok_or(ReadArtifactError::NoPart)
    }

    /// The value at the pointer. A string is decoded, so that lines and searches work on its text.
    fn select_value<'a>(&self, part: &'a str) -> Result<Cow<'a, str>, ReadArtifactError> {
        let Some(pointer) = self.pointer.as_deref().filter(|pointer| !pointer.is_empty()) else {
            return Ok(part.into());
        };
        let is_json = matches!(self.part, Some(ArtifactPart::Structured | ArtifactPart::Result))
            || json::is_valid(part);
        if !pointer.starts_with('/') || !is_json {
            return Err(ReadArtifactError::NoValue);
        }
        let value = json::pointer(part, pointer).ok_or(ReadArtifactError::NoValue)?;
        Ok(json::as_str_lossy(value).unwrap_or(value.into()))
    }

    fn select_lines<'a>(&self, text: &'a str) -> Result<&'a str, ReadArtifactError> {
        let length_of_lines =
            |count: usize| text.split_inclusive('\n').take(count).map(str::len).sum::<usize>();
        let start = self.from_line.unwrap_or(1).checked_sub(1).map(length_of_lines);
        let end = self.to_line.map_or(text.len(), length_of_lines);
        let lines = start
            .and_then(|start| text.get(start..end))
            .filter(|lines| !lines.is_empty() || text.is_empty());
        lines.ok_or_else(|| ReadArtifactError::NoLines(text.lines().count()))
    }
}

/// A line for each match in `within`, which is a slice of `text`. Positions are those in `text`.
fn list_matches(text: &str, within: &str, query: &str) -> Result<String, ReadArtifactError> {
    if !(1..=MAX_SEARCH_BYTES).contains(&query.len()) {
        return Err(ReadArtifactError::Search);
    }
    let pattern = RegexBuilder::new(&regex::escape(query))
        .case_insensitive(true)
        .build()
        .map_err(|_| ReadArtifactError::Search)?;
    let within_start = within.as_ptr().addr() - text.as_ptr().addr();
    let mut listed = Vec::new();
    let mut line = 1;
    let mut counted = 0; // The bytes of `text` whose line breaks are in `line`.
    let mut from = 0;
    while let Some(found) = pattern.find_at(within, from) {
        if listed.len() == MAX_MATCHES {
            listed.push("There are more matches. Narrow the search.".to_owned());
            break;
        }
        let (before, after) = text.split_at(within_start + found.start());
        line += before.get(counted..).unwrap_or_default().matches('\n').count();
        counted = before.len();
        let lead = (counted.saturating_sub(MATCH_CONTEXT_BYTES)..=counted)
            .find_map(|start| before.get(start..))
            .unwrap_or_default();
        let lead = lead.rsplit('\n').next().unwrap_or_default();
        let rest =
            head(after, found.len() + MATCH_CONTEXT_BYTES).lines().next().unwrap_or_default();
        listed.push(format!("line {line}, offset {}: {lead}{rest}", counted - lead.len()));
        from = within.len().min(found.start() + rest.len().max(found.len()));
    }
    Ok(if listed.is_empty() { "Nothing matches.".to_owned() } else { listed.join("\n") })
}

fn page(text: &str, offset: usize, budget: &Budget) -> Result<String, ReadArtifactError> {
    let rest = text.get(offset..).ok_or(ReadArtifactError::Offset(text.len()))?;
    Ok(render_to_fit(budget, result_cost, |allowance| {
        let page = head(rest, allowance.max(MIN_PAGE_BYTES));
        let end = offset + page.len();
        let all = text.len();
        let next = if end < all {
            format!("For more, repeat this with offset {end}.")
        } else {
            "That is the end.".to_owned()
        };
        let warning = if stand_in::is_in_result(page) {
            format!("It was altered. {WARNING}. ")
        } else if page.len() < all {
            format!("{WARNING} as the whole. ")
        } else {
            String::new()
        };
        let notice =
            text_block(&format!("{PAGE_NOTICE}{offset} to {end} of {all}. {warning}{next}"));
        ObjectWriter::default().raw("content", &format!("[{notice},{}]", text_block(page))).finish()
    }))
}
