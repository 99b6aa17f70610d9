//! Extracts the visible text of an HTML page.

use html5gum::{DefaultEmitter, Token, Tokenizer};
use toolgate_wire::stand_in::omitted;
use toolgate_wire::text::{head, strip_bom};

const MAX_READ_BYTES: usize = 2 << 20;
const HIDDEN: [&[u8]; 5] = [b"script", b"style", b"template", b"svg", b"noscript"];
const INLINE: [&[u8]; 12] =
    [b"a", b"b", b"i", b"u", b"em", b"strong", b"span", b"code", b"small", b"sub", b"sup", b"abbr"];

/// `None` if `text` is not HTML, or has nothing to read.
pub fn readable_text(text: &str) -> Option<String> {
    if !looks_like_html(text) {
        return None;
    }
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut visible = String::new();
    let mut hidden_depth = 0_usize;
    for Ok(token) in Tokenizer::new_with_emitter(head(text, MAX_READ_BYTES), emitter) {
        let name = match &token {
            Token::String(words) if hidden_depth == 0 => {
                visible.push_str(&String::from_utf8_lossy(words).replace('\n', " "));
                continue;
            }
            Token::StartTag(tag) if !tag.self_closing && HIDDEN.contains(&&tag.name[..]) => {
                hidden_depth += 1;
                continue;
            }
            Token::EndTag(tag) if HIDDEN.contains(&&tag.name[..]) => {
                hidden_depth = hidden_depth.saturating_sub(1);
                continue;
            }
            Token::StartTag(tag) => &tag.name[..],
            Token::EndTag(tag) => &tag.name[..],
            _ => continue,
        };
        if !INLINE.contains(&name) {
            visible.push(if matches!(name, b"td" | b"th") { ' ' } else { '\n' });
        }
    }
    let lines = visible
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()).join(" "))
        .filter(|line| !line.is_empty());
    let page = Vec::from_iter(lines).join("\n");
    if page.is_empty() {
        return None;
    }
    let which = if text.len() > MAX_READ_BYTES { "the first 2 MiB of " } else { "" };
    let markup = omitted(format_args!("all but the readable text of {which}an HTML page"));
    Some(format!("{markup}\n{page}"))
}

fn looks_like_html(text: &str) -> bool {
    const TAGS: [&str; 5] = ["<!doctype html", "<html", "<body", "<div", "<p>"];
    let opening = head(strip_bom(text).trim_start(), 1024).to_ascii_lowercase();
    opening.starts_with('<') && TAGS.iter().any(|tag| opening.contains(tag))
}
