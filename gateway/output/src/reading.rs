//! Reads a stored result a part at a time, each within the budget.

use std::borrow::Cow;

use regex::RegexBuilder;
use serde::Deserialize;
use toolgate_policy::Budget;
use toolgate_wire::json::{self, ObjectWriter};
use toolgate_wire::result::text_block;
use toolgate_wire::stand_in::{self, PAGE_NOTICE, WARNING};
use toolgate_wire::text::head;

use crate::Document;
use crate::fit::{largest, result_cost};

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
pub struct Reading {
    pub id: String,
    pub part: Option<Part>,
    pub block: Option<usize>,
    pub pointer: Option<String>,
    pub from_line: Option<usize>,
    pub to_line: Option<usize>,
    pub search: Option<String>,
    pub offset: Option<usize>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Text,
    Structured,
    Result,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadingError {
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

impl Reading {
    /// A tool result: a notice, and then exactly the text that was asked for.
    pub fn answer(&self, stored: &str, budget: &Budget) -> Result<String, ReadingError> {
        if self
            .pointer
            .as_ref()
            .is_some_and(|pointer| pointer.matches('/').count() > MAX_POINTER_STEPS)
        {
            return Err(ReadingError::NoValue);
        }
        let document = Document::new(stored);
        if let Some(block) = self
            .block
            .and_then(|index| document.blocks.get(index))
            .filter(|block| block.text.is_none() && self.offset.is_none())
        {
            let alone = format!(r#"{{"content":[{}]}}"#, block.json);
            if Document::new(&alone).fits(budget) {
                return Ok(alone);
            }
        }
        let part = self.part_of(&document)?;
        let value = self.value_in(&part)?;
        let lines = self.lines_of(&value)?;
        let selected = self
            .search
            .as_ref()
            .map_or(Ok(lines.into()), |words| matches(&value, lines, words).map(Cow::Owned))?;
        page(&selected, self.offset.unwrap_or(0), budget)
    }

    /// Structured content often only wraps the text, so the text is the default unless it is much shorter.
    fn part_of<'a>(&self, document: &'a Document<'_>) -> Result<Cow<'a, str>, ReadingError> {
        if let Some(index) = self.block {
            let block = document.blocks.get(index).ok_or(ReadingError::NoPart)?;
            return Ok(block.text.as_deref().unwrap_or(block.json).into());
        }
        let (text, structured) =
            (document.text().filter(|_| document.is_whole), document.structured.map(Cow::Borrowed));
        let is_usable = |text: &Cow<'_, str>| match &structured {
            Some(json) => {
                2 * text.len() >= json.len()
                    && self.pointer.as_ref().is_none_or(|pointer| {
                        json::is_valid(text) && json::pointer(text, pointer).is_some()
                    })
            }
            None => true,
        };
        match self.part {
            Some(Part::Text) => text,
            Some(Part::Structured) => structured,
            Some(Part::Result) => Some(document.json.into()),
            None => text.filter(is_usable).or(structured).or(Some(document.json.into())),
        }
        .ok_or(ReadingError::NoPart)
    }

    /// A string is given as its text, so that lines and searches work on it.
    fn value_in<'a>(&self, part: &'a str) -> Result<Cow<'a, str>, ReadingError> {
        let Some(pointer) = self.pointer.as_deref().filter(|pointer| !pointer.is_empty()) else {
            return Ok(part.into());
        };
        let is_pointer = pointer.starts_with('/');
        let is_json =
            self.part.is_some_and(|part| !matches!(part, Part::Text)) || json::is_valid(part);
        let value = (is_pointer && is_json)
            .then(|| json::pointer(part, pointer))
            .flatten()
            .ok_or(ReadingError::NoValue)?;
        Ok(json::as_str_lossy(value).unwrap_or(value.into()))
    }

    fn lines_of<'a>(&self, text: &'a str) -> Result<&'a str, ReadingError> {
        let start_of =
            |line: usize| text.split_inclusive('\n').take(line).map(str::len).sum::<usize>();
        let (start, end) = (
            self.from_line.unwrap_or(1).checked_sub(1).map(start_of),
            self.to_line.map_or(text.len(), start_of),
        );
        let lines = start
            .and_then(|start| text.get(start..end))
            .filter(|lines| !lines.is_empty() || text.is_empty());
        lines.ok_or_else(|| ReadingError::NoLines(text.lines().count()))
    }
}

/// A line for each match in `within`, which is a slice of `text`.
fn matches(text: &str, within: &str, words: &str) -> Result<String, ReadingError> {
    let words = Some(words)
        .filter(|words| (1..=MAX_SEARCH_BYTES).contains(&words.len()))
        .ok_or(ReadingError::Search)?;
    let pattern = RegexBuilder::new(&regex::escape(words))
        .case_insensitive(true)
        .build()
        .map_err(|_| ReadingError::Search)?;
    let first = within.as_ptr().addr() - text.as_ptr().addr();
    let (mut listed, mut line, mut counted, mut from) = (Vec::new(), 1, 0, 0);
    while let Some(found) = pattern.find_at(within, from) {
        if listed.len() == MAX_MATCHES {
            listed.push("There are more matches. Narrow the search.".to_owned());
            break;
        }
        let (before, after) = text.split_at(first + found.start());
        line += before.get(counted..).unwrap_or_default().matches('\n').count();
        counted = before.len();
        let lead = (counted.saturating_sub(MATCH_CONTEXT_BYTES)..=counted)
            .find_map(|start| before.get(start..))
            .unwrap_or_default();
        let (lead, rest) = (
            lead.rsplit('\n').next().unwrap_or_default(),
            head(after, found.len() + MATCH_CONTEXT_BYTES).lines().next().unwrap_or_default(),
        );
        listed.push(format!("line {line}, offset {}: {lead}{rest}", counted - lead.len()));
        from = within.len().min(found.start() + rest.len().max(found.len()));
    }
    Ok(if listed.is_empty() { "Nothing matches.".to_owned() } else { listed.join("\n") })
}

fn page(text: &str, offset: usize, budget: &Budget) -> Result<String, ReadingError> {
    let rest = text.get(offset..).ok_or(ReadingError::Offset(text.len()))?;
    Ok(largest(budget, result_cost, |allowance| {
        let page = head(rest, allowance.max(MIN_PAGE_BYTES));
        let (end, all) = (offset + page.len(), text.len());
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
