//! Counts tokens with `o200k_base`, which is compiled in and loaded on first need.

/// Counting in pieces lets it stop at a limit, and bounds the work on an unbroken run of letters. It
/// adds at most a token for each cut.
const PIECE_BYTES: usize = 2048;

/// Begins to load the vocabulary on a thread of its own, for a caller with other work to do first.
pub fn load_ahead() {
    static BEGUN: std::sync::Once = std::sync::Once::new();
    BEGUN.call_once(|| {
        // If no thread can be started, the first count loads the vocabulary.
        let thread = std::thread::Builder::new().name("vocabulary".into());
        let _ = thread.spawn(encoding);
    });
}

pub fn count(text: &str) -> usize {
    count_until(text, usize::MAX)
}

/// Stops as soon as the count is over `limit`.
pub fn count_until(text: &str, limit: usize) -> usize {
    let mut count = 0;
    for piece in pieces(text) {
        // No token is shorter than a byte.
        count += encoding().map_or(piece.len(), |encoding| encoding.count(piece));
        if count > limit {
            break;
        }
    }
    count
}

/// A test would fail if the build lacked it.
fn encoding() -> Option<&'static tiktoken::CoreBpe> {
    tiktoken::get_encoding("o200k_base")
}

/// Cuts `text` into pieces, before a space where there is one, as a token begins there anyway.
fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = toolgate_wire::text::head(text, PIECE_BYTES);
        if most.is_empty() {
            return None;
        }
        let space = most.rfind(' ').filter(|at| most.len() < text.len() && *at > PIECE_BYTES / 2);
        let (piece, rest) = text.split_at(space.unwrap_or(most.len()));
        text = rest;
        Some(piece)
    })
}
