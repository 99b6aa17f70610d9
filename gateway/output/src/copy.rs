//! Tells whether a result's structured content only repeats its content blocks.
//!
//! Servers send the same data twice for the sake of older clients, in many forms: as JSON text of
//! any layout, as a text wrapped in an object, or as a block for each element of a list. What all
//! of these keep is the words, so it is the words that are compared.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use toolgate_wire::json::{as_str_lossy, is_valid, strings};

/// Room for the keys and brackets that a copy is wrapped in.
const WRAPPER_BYTES: usize = 64;
/// A copy may add one part in this many.
const MAX_NEW_SHARE: usize = 10;
/// How deep JSON is looked for within strings of JSON.
const MAX_DEPTH: usize = 2;

/// `structured` and each of `blocks` are JSON text.
pub fn is_copy<'a>(structured: &str, blocks: impl Iterator<Item = &'a str> + Clone) -> bool {
    // Punctuation is no word, so it is bounded by this.
    if structured.len() > 2 * blocks.clone().map(str::len).sum::<usize>() + WRAPPER_BYTES {
        return false;
    }
    let hasher = RandomState::new();
    let mut unused = HashMap::<u64, usize>::new();
    for block in blocks {
        each_word(block, 0, &mut |word| *unused.entry(hasher.hash_one(word)).or_default() += 1);
    }
    let mut all_bytes = 0;
    let mut new_bytes = 0;
    each_word(structured, 0, &mut |word| {
        all_bytes += word.len();
        match unused.get_mut(&hasher.hash_one(word)) {
            Some(count @ 1..) => *count -= 1,
            _ => new_bytes += word.len(),
        }
    });
    new_bytes <= WRAPPER_BYTES + all_bytes / MAX_NEW_SHARE
}

/// Visits the words of `json`, with the escapes of its strings undone.
fn each_word(json: &str, depth: usize, visit: &mut dyn FnMut(&str)) {
    let mut visited = 0;
    for token in strings(json) {
        let start = token.as_ptr().addr() - json.as_ptr().addr();
        words(json.get(visited..start).unwrap_or_default()).for_each(&mut *visit);
        visited = start + token.len();
        let text = as_str_lossy(token).unwrap_or_default();
        if depth < MAX_DEPTH && text.trim_start().starts_with(['{', '[']) && is_valid(&text) {
            each_word(&text, depth + 1, visit);
        } else {
            words(&text).for_each(&mut *visit);
        }
    }
    words(json.get(visited..).unwrap_or_default()).for_each(visit);
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}
