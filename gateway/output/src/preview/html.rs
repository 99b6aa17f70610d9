//! What a reader would see of a web page.

use html5gum::{DefaultEmitter, Token, Tokenizer};
use toolgate_wire::stand_in::omitted;
use toolgate_wire::text::{head, strip_bom};

const MAX_READ_BYTES: usize = 2 << 20;
const UNSEEN: [&[u8]; 5] = [b"script", b"style", b"template", b"svg", b"noscript"];
const INLINE: [&[u8]; 12] =
    [b"a", b"b", b"i", b"u", b"em", b"strong", b"span", b"code", b"small", b"sub", b"sup", b"abbr"];

/// `None` if `text` is not HTML, or has nothing to read.
pub fn readable_text(text: &str) -> Option<String> {
    let opening = head(strip_bom(text).trim_start(), 1024).to_ascii_lowercase();
    if !opening.starts_with('<')
        || !["<!doctype html", "<html", "<body", "<div", "<p>"]
            .iter()
            .any(|sign| opening.contains(sign))
    {
        return None;
    }
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let (mut seen, mut unseen_depth) = (String::new(), 0_usize);
    for Ok(token) in Tokenizer::new_with_emitter(head(text, MAX_READ_BYTES), emitter) {
        let name = match &token {
            Token::String(words) if unseen_depth == 0 => {
                seen.push_str(&String::from_utf8_lossy(words).replace('\n', " "));
                continue;
            }
            Token::StartTag(tag) if !tag.self_closing && UNSEEN.contains(&&tag.name[..]) => {
                unseen_depth += 1;
                continue;
            }
            Token::EndTag(tag) if UNSEEN.contains(&&tag.name[..]) => {
                unseen_depth = unseen_depth.saturating_sub(1);
                continue;
            }
            Token::StartTag(tag) => &tag.name[..],
            Token::EndTag(tag) => &tag.name[..],
            _ => continue,
        };
        if !INLINE.contains(&name) {
            seen.push(if matches!(name, b"td" | b"th") { ' ' } else { '\n' });
        }
    }
    let lines = seen
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()).join(" "))
        .filter(|line| !line.is_empty());
    let page = Some(Vec::from_iter(lines).join("\n")).filter(|page| !page.is_empty())?;
    let which = if text.len() > MAX_READ_BYTES { "the first 2 MiB of " } else { "" };
    let markup = omitted(format_args!("all but the readable text of {which}an HTML page"));
    Some(format!("{markup}\n{page}"))
}
