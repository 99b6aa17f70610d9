//! Counts tokens with `o200k_base`, which is compiled in and loaded on first need.

/// The encoder's time grows faster than the length of an unbroken run of letters, and its pattern
/// can overflow on one. Counting in pieces bounds both, and adds at most a token for each cut.
const PIECE_BYTES: usize = 2048;

pub fn count(text: &str) -> usize {
    pieces(text).map(|piece| tiktoken_rs::o200k_base_singleton().count_ordinary(piece)).sum()
}

/// Cut before a space where there is one, as a token begins there anyway.
fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = (1..=PIECE_BYTES.min(text.len())).rev().find_map(|end| text.get(..end))?;
        let space = most.rfind(' ').filter(|at| most.len() < text.len() && *at > PIECE_BYTES / 2);
        let (piece, rest) = text.split_at(space.unwrap_or(most.len()));
        text = rest;
        Some(piece)
    })
}
