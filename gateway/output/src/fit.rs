//! Shortens a result that is over its budget to a notice and a preview.
//!
//! The tokens of a preview are known only once it is written. So it is rendered for an *allowance*
//! of bytes and measured, and the allowance shrinks until the preview fits.

use toolgate_policy::Budget;
use toolgate_wire::json::{ObjectWriter, quote};
use toolgate_wire::meta;
use toolgate_wire::result::{ToolResult, text_block};
use toolgate_wire::stand_in::{NOTICE_KEY, PREVIEW_NOTICE, WARNING};

use crate::preview::{Preview, Redact, head_and_tail};
use crate::{Document, tokens};

/// Enough for text that takes unusually few tokens to fill its budget.
const BYTES_PER_TOKEN: usize = 6;
/// Other members, such as `_meta`, are kept if each is no longer.
const MAX_MEMBER_BYTES: usize = 200;
/// The notice names at most this many of the blocks that are left out.
const MAX_NAMED_BLOCKS: usize = 5;

/// Calls `render` with ever smaller allowances, in bytes, and returns the first output that fits
/// `budget`. If none does, returns the output for an allowance of 0.
pub(crate) fn render_to_fit(
    budget: &Budget,
    cost: impl Fn(&str) -> usize,
    render: impl Fn(usize) -> String,
) -> String {
    // Some room is left for what is added later, such as the mark of a replay.
    let tokens = budget.tokens - (budget.tokens / 8).min(50);
    let bytes = budget.bytes - (budget.bytes / 8).min(120);
    let mut allowance = bytes.min(tokens.saturating_mul(BYTES_PER_TOKEN));
    for attempt in 1..=12 {
        let rendered = render(allowance);
        let by_tokens =
            if rendered.len() <= tokens { 0.0 } else { cost(&rendered) as f64 / tokens as f64 };
        let fullness = by_tokens.max(rendered.len() as f64 / bytes as f64);
        if fullness <= 1.0 {
            return rendered;
        }
        allowance =
            (allowance.min(rendered.len()) as f64 / fullness * 0.95_f64.powi(attempt)) as usize;
    }
    render(0)
}

pub(crate) fn result_cost(json: &str) -> usize {
    Document::new(json).cost(usize::MAX)
}

/// Shortens the text of one of the gateway's own errors to fit `budget`.
pub fn fit_text(text: &str, budget: &Budget) -> String {
    render_to_fit(budget, tokens::count, |allowance| head_and_tail(text, allowance))
}

/// Valid JSON of about `max_bytes` with the shape of `json`, and stand-ins for the rest.
pub fn shorten_json(json: &str, max_bytes: usize) -> String {
    Preview::of_json(json, &|text| text).render(max_bytes)
}

/// A result within `budget` that holds a notice and a preview of `document`.
///
/// With `artifact`, the notice says how to read the rest. `has_schema` says that the client
/// expects structured content, whether or not the result has any.
pub fn shorten(
    document: &Document<'_>,
    budget: &Budget,
    artifact: Option<&str>,
    has_schema: bool,
    redact: Redact<'_>,
) -> String {
    let text = if document.is_whole { document.text() } else { Some(document.json.into()) };
    let text_bytes = text.as_deref().map_or(0, str::len);
    let structured_bytes = document.structured.map_or(0, str::len);
    let text_preview = text.as_deref().map(|text| Preview::of_text(text, redact));
    let structured_preview = document.structured.map(|json| Preview::of_json(json, redact));
    let other_blocks = OtherBlocks::select(document, budget);
    let notice = notice(document, artifact, &other_blocks.left_out);
    let is_error = document.rest.iter().any(|(key, json)| key == "isError" && *json == "true");
    let is_structured = !is_error && (has_schema || structured_preview.is_some());
    let content_preview = match &text_preview {
        None if !is_structured => structured_preview.as_ref(),
        preview => preview.as_ref(),
    };

    let render = |allowance: usize| {
        let (for_text, for_structured) = if is_structured {
            split_allowance(allowance, text_bytes, structured_bytes)
        } else {
            (allowance, allowance)
        };
        let shown = content_preview.map(|preview| preview.render(for_text));
        let mut content = vec![text_block(&notice)];
        content.extend(shown.as_deref().map(text_block));
        if allowance > 0 {
            content.extend(other_blocks.kept.iter().map(|json| (*json).to_owned()));
        }
        let mut result = ObjectWriter::default();
        result.raw("content", &format!("[{}]", content.join(",")));
        if is_structured {
            let preview = match &structured_preview {
                Some(preview) => Some(preview.render(for_structured)),
                None => shown.as_deref().map(quote),
            };
            let preview = preview.as_deref().unwrap_or("null");
            result.raw("structuredContent", &notice_object(&notice, preview));
        }
        for (key, json) in &document.rest {
            let is_wanted =
                matches!(&**key, "isError" | "resultType") || (key == "_meta" && allowance > 0);
            if is_wanted && key.len() + json.len() <= MAX_MEMBER_BYTES {
                result.raw(key, json);
            }
        }
        let result = result.finish();
        // Where there is room, programs get the id without reading prose.
        if let Some(id) = artifact
            && budget.tokens.min(budget.bytes / 4) >= 400
            && let Ok(parsed) = ToolResult::parse(&result)
        {
            return parsed.annotated(meta::ARTIFACT, id, None);
        }
        result
    };
    render_to_fit(budget, result_cost, render)
}

/// The shares of the text and of the structured content. Each gets half, unless the other needs
/// less.
fn split_allowance(allowance: usize, text_bytes: usize, structured_bytes: usize) -> (usize, usize) {
    let half = allowance / 2;
    if text_bytes < half {
        (text_bytes, allowance - text_bytes)
    } else if structured_bytes > 0 && structured_bytes < half {
        (allowance - structured_bytes, structured_bytes)
    } else {
        (half, half)
    }
}

/// The blocks with no text: images, audio and links. They are never cut.
#[derive(Default)]
struct OtherBlocks<'a> {
    kept: Vec<&'a str>,
    /// Indexes into the result's `content`.
    left_out: Vec<usize>,
}

impl<'a> OtherBlocks<'a> {
    /// Keeps those that fit in half the budget.
    fn select(document: &Document<'a>, budget: &Budget) -> Self {
        let mut blocks = Self::default();
        let mut tokens = budget.tokens / 2;
        let mut bytes = budget.bytes / 2;
        for (index, block) in document.blocks.iter().enumerate() {
            if block.text.is_some() {
                continue;
            }
            if block.json.len() <= bytes && blocks.left_out.len() <= MAX_NAMED_BLOCKS {
                let cost = block.cost(tokens);
                if cost <= tokens {
                    tokens -= cost;
                    bytes -= block.json.len();
                    blocks.kept.push(block.json);
                    continue;
                }
            }
            blocks.left_out.push(index);
        }
        blocks
    }
}

fn notice(document: &Document<'_>, artifact: Option<&str>, left_out: &[usize]) -> String {
    let rest = match artifact {
        Some(id) => format!("Read the rest with toolgate__read_artifact, id {id}."),
        None => "The rest is not kept; ask for less.".to_owned(),
    };
    let kind = |index: usize| {
        document
            .blocks
            .get(index)
            .map(|block| &*block.kind)
            .filter(|kind| kind.len() < 20)
            .unwrap_or_default()
    };
    let mut named: Vec<_> = left_out
        .iter()
        .take(MAX_NAMED_BLOCKS)
        .map(|index| format!("block {index} ({})", kind(*index)))
        .collect();
    if left_out.len() > MAX_NAMED_BLOCKS {
        named.push(format!("{} more", left_out.len() - MAX_NAMED_BLOCKS));
    }
    if document.rest.iter().any(|(key, json)| key.len() + json.len() > MAX_MEMBER_BYTES) {
        named.push("other members, in part `result`".to_owned());
    }
    let missing = if named.is_empty() {
        String::new()
    } else {
        format!(" Left out whole: {}.", named.join(", "))
    };
    format!("{PREVIEW_NOTICE} of {} bytes. {WARNING}.{missing} {rest}", document.json.len())
}

/// The gateway's own form of structured content, which a widened output schema admits.
fn notice_object(notice: &str, preview: &str) -> String {
    ObjectWriter::default().string(NOTICE_KEY, notice).raw("preview", preview).finish()
}

/// Moves the structured content under a notice, uncut. It is for a result that the gateway has
/// changed so that it no longer matches the tool's own output schema.
pub fn wrap_structured(result: &ToolResult<'_>, notice: &str) -> String {
    let value = result.structured().map_or_else(|| quote(&result.text()), str::to_owned);
    result
        .without(&["structuredContent"])
        .raw("structuredContent", &notice_object(notice, &value))
        .finish()
}
