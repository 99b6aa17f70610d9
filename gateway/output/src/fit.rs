//! Builds the result that stands in for one that is over its budget.

use toolgate_policy::Budget;
use toolgate_wire::json::{ObjectWriter, quote};
use toolgate_wire::meta;
use toolgate_wire::result::{ToolResult, text_block};
use toolgate_wire::stand_in::{NOTICE_KEY, PREVIEW_NOTICE, WARNING};

use crate::preview::{Clean, Preview, head_and_tail};
use crate::{Document, tokens};

/// Enough for text that takes unusually few tokens to fill its budget.
const BYTES_PER_TOKEN: usize = 6;
/// Other members, such as `_meta`, are kept if each is no longer.
const MAX_MEMBER_BYTES: usize = 200;
const MAX_NAMED_BLOCKS: usize = 5;

/// What `render` makes of about the largest allowance, in bytes, at which that fits the budget.
/// If none does, it is what it makes of none.
pub(crate) fn largest(
    budget: &Budget,
    cost: impl Fn(&str) -> usize,
    render: impl Fn(usize) -> String,
) -> String {
    // The rest is left for what is added later, such as the mark of a replay.
    let (tokens, bytes) =
        (budget.tokens - (budget.tokens / 8).min(50), budget.bytes - (budget.bytes / 8).min(120));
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

/// For the text of one of the gateway's own errors.
pub fn fit_text(text: &str, budget: &Budget) -> String {
    largest(budget, tokens::count, |allowance| head_and_tail(text, allowance))
}

/// Valid JSON of about `max_bytes` with the shape of `json`, and stand-ins for the rest.
pub fn shorten_json(json: &str, max_bytes: usize) -> String {
    Preview::of_json(json, &|text| text).render(max_bytes)
}

/// With `artifact`, the notice says how to read the rest. `has_schema` says that the client
/// expects structured content, whether or not the result has any.
pub fn shorten(
    document: &Document<'_>,
    budget: &Budget,
    artifact: Option<&str>,
    has_schema: bool,
    clean: Clean<'_>,
) -> String {
    let text = if document.is_whole { document.text() } else { Some(document.json.into()) };
    let (kept, left_out) = other_blocks(document, budget);
    let notice = notice(document, artifact, &left_out);
    let (of_text, of_structured) = (
        text.as_deref().map(|text| Preview::of_text(text, clean)),
        document.structured.map(|json| Preview::of_json(json, clean)),
    );
    let is_error = document.rest.iter().any(|(key, json)| key == "isError" && *json == "true");
    let is_structured = !is_error && (has_schema || of_structured.is_some());
    let short_rest =
        document.rest.iter().filter(|(key, json)| key.len() + json.len() <= MAX_MEMBER_BYTES);

    let render = |allowance: usize| {
        let lengths =
            [text.as_deref().map_or(0, str::len), document.structured.map_or(0, str::len)];
        let [for_text, for_structured] = match lengths {
            _ if !is_structured => [allowance; 2],
            [short, _] if short < allowance / 2 => [short, allowance - short],
            [_, short] if short > 0 && short < allowance / 2 => [allowance - short, short],
            _ => [allowance / 2; 2],
        };
        let shown = of_text
            .as_ref()
            .or(of_structured.as_ref().filter(|_| !is_structured))
            .map(|preview| preview.render(for_text));
        let own =
            [Some(&notice), shown.as_ref()].into_iter().flatten().map(|text| text_block(text));
        let content: Vec<_> = own
            .chain(kept.iter().filter(|_| allowance > 0).map(|json| (*json).to_owned()))
            .collect();
        let mut result = ObjectWriter::default();
        result.raw("content", &format!("[{}]", content.join(",")));
        if is_structured {
            let preview = of_structured
                .as_ref()
                .map(|preview| preview.render(for_structured))
                .or(shown.as_deref().map(quote));
            result
                .raw("structuredContent", &own_form(&notice, preview.as_deref().unwrap_or("null")));
        }
        let is_needed = |key: &str| matches!(key, "isError" | "resultType");
        for (key, json) in short_rest
            .clone()
            .filter(|(key, _)| is_needed(key) || (key == "_meta" && allowance > 0))
        {
            result.raw(key, json);
        }
        let result = result.finish();
        // Programs get the id without reading prose, where there is room.
        let marked =
            artifact.filter(|_| budget.tokens.min(budget.bytes / 4) >= 400).and_then(|id| {
                Some(ToolResult::parse(&result).ok()?.annotated(meta::ARTIFACT, id, None))
            });
        marked.unwrap_or(result)
    };
    largest(budget, result_cost, render)
}

/// Images, audio and links are never cut. Those that fit in half the budget stay, and the others
/// are returned by their numbers.
fn other_blocks<'a>(document: &Document<'a>, budget: &Budget) -> (Vec<&'a str>, Vec<usize>) {
    let (mut tokens, mut bytes, mut kept, mut left_out) =
        (budget.tokens / 2, budget.bytes / 2, Vec::new(), Vec::new());
    for (index, block) in
        document.blocks.iter().enumerate().filter(|(_, block)| block.text.is_none())
    {
        let cost = (block.json.len() <= bytes && left_out.len() <= MAX_NAMED_BLOCKS)
            .then(|| block.cost(tokens));
        match cost.filter(|cost| *cost <= tokens) {
            Some(cost) => {
                (tokens, bytes) = (tokens - cost, bytes - block.json.len());
                kept.push(block.json);
            }
            None => left_out.push(index),
        }
    }
    (kept, left_out)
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
    named.extend(
        (left_out.len() > MAX_NAMED_BLOCKS)
            .then(|| format!("{} more", left_out.len() - MAX_NAMED_BLOCKS)),
    );
    let long_members =
        document.rest.iter().filter(|(key, json)| key.len() + json.len() > MAX_MEMBER_BYTES);
    named.extend(long_members.take(1).map(|_| "other members, in part `result`".to_owned()));
    let missing = if named.is_empty() {
        String::new()
    } else {
        format!(" Left out whole: {}.", named.join(", "))
    };
    format!("{PREVIEW_NOTICE} of {} bytes. {WARNING}.{missing} {rest}", document.json.len())
}

fn own_form(notice: &str, preview: &str) -> String {
    ObjectWriter::default().string(NOTICE_KEY, notice).raw("preview", preview).finish()
}

/// For a whole result that the gateway has kept from fitting the tool's own output schema.
pub fn wrap_structured(result: &ToolResult<'_>, notice: &str) -> String {
    let value = result.structured().map_or_else(|| quote(&result.text()), str::to_owned);
    result
        .without(&["structuredContent"])
        .raw("structuredContent", &own_form(notice, &value))
        .finish()
}
