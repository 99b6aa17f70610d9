//! An upper bound on a text's tokens, from a cache of the token counts of words.
//!
//! The tokenizer takes over a millisecond for 20 KB, and most results only need to be shown to fit.
//! So a text is cut into words at boundaries that no token can span. A cached word counts as its
//! tokens, and any other as its bytes.
//!
//! The cache is direct-mapped and has no lock: each slot is one atomic that holds the upper bits of
//! a word's hash, and its count.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::tokens;

const SLOTS: usize = 1 << 15;
const CHUNK: usize = 64;
/// The low byte of a slot, which holds the count. The rest is the word's hash.
const COUNT_MASK: u64 = 0xff;

/// Its seeds are random, so that nobody can make up a word that collides with a cheaper one.
static CACHE: LazyLock<WordCache> =
    LazyLock::new(|| WordCache::new([0, 1].map(|index| RandomState::new().hash_one(index))));

/// Never less than [`tokens::count`].
pub fn at_most(text: &str) -> usize {
    CACHE.at_most(text)
}

/// Counts the words of `text` that are not cached yet, and caches them.
pub fn learn(text: &str) {
    CACHE.learn(text);
}

struct WordCache {
    /// A word maps to one slot, and evicts any other word from it.
    slots: Box<[AtomicU64]>,
    seeds: [u64; 2],
}

impl WordCache {
    fn new(seeds: [u64; 2]) -> Self {
        Self { slots: (0..SLOTS).map(|_| AtomicU64::new(0)).collect(), seeds }
    }

    fn at_most(&self, text: &str) -> usize {
        // `tokens::count` cuts a long text into pieces, at a cost of a token or two each time.
        let mut sum = text.len() / 256;
        let text = text.as_bytes();
        each_word(text, |start, end| {
            sum += self
                .get(hash(text, start, end, self.seeds))
                .unwrap_or_else(|| uncached_bound(text.get(start..end).unwrap_or_default()));
        });
        sum
    }

    fn learn(&self, text: &str) {
        each_word(text.as_bytes(), |start, end| {
            let hash = hash(text.as_bytes(), start, end, self.seeds);
            if let Some(word) = text.get(start..end)
                && word.len() as u64 <= COUNT_MASK
                && self.get(hash).is_none()
                && uncached_bound(word.as_bytes()) == word.len()
                && let Some(slot) = self.slot(hash)
            {
                slot.store(hash & !COUNT_MASK | tokens::count(word) as u64, Ordering::Relaxed);
            }
        });
    }

    fn slot(&self, hash: u64) -> Option<&AtomicU64> {
        self.slots.get((hash >> 32) as usize % SLOTS)
    }

    fn get(&self, hash: u64) -> Option<usize> {
        let entry = self.slot(hash)?.load(Ordering::Relaxed);
        (entry & !COUNT_MASK == hash & !COUNT_MASK).then_some((entry & COUNT_MASK) as usize)
    }
}

/// The most tokens that `word` can take. Any three digits are one token, and no token is shorter
/// than a byte.
fn uncached_bound(word: &[u8]) -> usize {
    if word.iter().all(u8::is_ascii_digit) { word.len().div_ceil(3) } else { word.len() }
}

/// Hashes `text[start..end]`, with a folded multiplication for each 16 bytes. It reads past the
/// word and shifts that out, as a branch on the word's length would be mispredicted.
#[inline]
fn hash(text: &[u8], mut start: usize, end: usize, [first, second]: [u64; 2]) -> u64 {
    let fold = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        product as u64 ^ (product >> 64) as u64
    };
    let mut hash = fold(first ^ (end - start) as u64, second);
    loop {
        let beyond = 8 * 16_usize.saturating_sub(end - start);
        let bytes = u128::from_le_bytes(*window(text, start, &mut [0; 16])) << (beyond % 128);
        hash = fold(bytes as u64 ^ hash, (bytes >> 64) as u64 ^ second);
        start += 16;
        if start >= end {
            return fold(hash, first);
        }
    }
}

/// `N` bytes from `at`. Near the end of `text` they are copied into `spare`, and padded with zeros.
#[inline]
fn window<'a, const N: usize>(text: &'a [u8], at: usize, spare: &'a mut [u8; N]) -> &'a [u8; N] {
    let rest = text.get(at..).unwrap_or_default();
    rest.first_chunk().unwrap_or_else(|| {
        spare.fill(0);
        spare.iter_mut().zip(rest).for_each(|(copy, byte)| *copy = *byte);
        spare
    })
}

/// Whether the tokenizer's pattern always ends a piece between two bytes, whatever is around them.
fn is_cut(before: u8, after: u8) -> bool {
    let is_letter = |byte: u8| (byte | 0x20).wrapping_sub(b'a') < 26;
    let is_digit = |byte: u8| byte.wrapping_sub(b'0') < 10;
    let is_graphic = |byte: u8| byte.wrapping_sub(b'!') < 94;
    let ends_letters = is_letter(before) & !is_letter(after) & (after != b'\'');
    let borders_digits = (is_digit(before) != is_digit(after)) & is_graphic(before);
    (ends_letters | borders_digits) & (after < 0x80)
}

/// Visits the start and the end of each word. Cuts are found a chunk at a time and without
/// branches, which is several times as fast.
fn each_word(text: &[u8], mut visit: impl FnMut(usize, usize)) {
    let mut start = 0;
    let mut spare = [0; CHUNK + 1];
    for at in (1..text.len()).step_by(CHUNK) {
        let bytes = window(text, at - 1, &mut spare);
        let [before @ .., _] = bytes;
        let [_, after @ ..] = bytes;
        let mut flags = [0; CHUNK];
        for ((flag, before), after) in flags.iter_mut().zip(before).zip(after) {
            *flag = u8::from(is_cut(*before, *after));
        }
        // The multiplication gathers the low bit of each of eight bytes into the top byte.
        let as_bits =
            |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let mut cuts =
            flags.as_chunks().0.iter().rev().fold(0, |cuts, eight| cuts << 8 | as_bits(eight));
        while cuts != 0 {
            let end = at + cuts.trailing_zeros() as usize;
            visit(start, end);
            start = end;
            cuts &= cuts - 1;
        }
    }
    if start < text.len() {
        visit(start, text.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_token_spans_a_cut_and_the_bound_holds_before_and_after_learning() {
        let parts = [
            "the", "Camel", "IT", "'s", "'", " ", "  ", "\n", "\r\n", "\t", "7", "12345", "\":\"",
            "/", ".", "é", "\u{301}", "٣", "日本", "\0",
        ];
        let mut rng = fastrand::Rng::with_seed(5);
        let words = WordCache::new([rng.u64(..), rng.u64(..)]);
        for _ in 0..600 {
            let text = String::from_iter((0..rng.usize(..70)).filter_map(|_| rng.choice(parts)));
            let exact = tokens::count(&text);
            let mut sum = 0;
            each_word(text.as_bytes(), |start, end| {
                sum += tokens::count(text.get(start..end).unwrap())
            });
            assert_eq!(sum, exact, "{text:?}");
            assert!(words.at_most(&text) >= exact, "{text:?}");
            words.learn(&text);
            assert!(words.at_most(&text) >= exact, "{text:?}");
        }
    }

    #[test]
    fn up_to_three_digits_are_one_token() {
        for width in 1..=3 {
            assert!(
                (0..10_usize.pow(width as u32))
                    .all(|number| tokens::count(&format!("{number:0width$}")) == 1)
            );
        }
    }

    #[test]
    fn the_bound_is_close_for_words_that_it_has_seen() {
        let text = include_str!("../../../LICENSE");
        let mut rng = fastrand::Rng::with_seed(5);
        let words = WordCache::new([rng.u64(..), rng.u64(..)]);
        words.learn(text);
        assert!((tokens::count(text)..tokens::count(text) * 5 / 4).contains(&words.at_most(text)));
    }
}
