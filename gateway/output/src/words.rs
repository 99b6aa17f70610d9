//! A bound on a text's tokens, from the remembered counts of its words.
//!
//! The tokenizer takes over a millisecond for 20 KB, and most results only need to be shown to fit.
//! So a text is cut where no token can span, and each word counts as it did before, or else as its bytes.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::tokens;

const SLOTS: usize = 1 << 15;
const CHUNK: usize = 64;
/// The low byte of a slot. The rest is the word's hash.
const COUNT: u64 = 0xff;

/// Its seeds are random, so that nobody can make up a word that passes for a cheaper one.
static KNOWN: LazyLock<Words> =
    LazyLock::new(|| Words::new([0, 1].map(|index| RandomState::new().hash_one(index))));

/// Never less than [`tokens::count`].
pub fn at_most(text: &str) -> usize {
    KNOWN.at_most(text)
}

/// Counts the words that [`at_most`] does not know yet.
pub fn learn(text: &str) {
    KNOWN.learn(text);
}

struct Words {
    /// A word has one, and takes it from any other.
    slots: Box<[AtomicU64]>,
    seeds: [u64; 2],
}

impl Words {
    fn new(seeds: [u64; 2]) -> Self {
        Self { slots: (0..SLOTS).map(|_| AtomicU64::new(0)).collect(), seeds }
    }

    fn at_most(&self, text: &str) -> usize {
        // That cuts a long text, at a cost of a token or two each time.
        let (text, mut sum) = (text.as_bytes(), text.len() / 256);
        each_word(text, |start, end| {
            sum += self
                .recall(hash(text, start, end, self.seeds))
                .unwrap_or_else(|| unseen(text.get(start..end).unwrap_or_default()));
        });
        sum
    }

    fn learn(&self, text: &str) {
        each_word(text.as_bytes(), |start, end| {
            let hash = hash(text.as_bytes(), start, end, self.seeds);
            let word = text.get(start..end).filter(|word| {
                word.len() as u64 <= COUNT
                    && self.recall(hash).is_none()
                    && unseen(word.as_bytes()) == word.len()
            });
            if let Some((word, slot)) = word.zip(self.slot(hash)) {
                slot.store(hash & !COUNT | tokens::count(word) as u64, Ordering::Relaxed);
            }
        });
    }

    fn slot(&self, hash: u64) -> Option<&AtomicU64> {
        self.slots.get((hash >> 32) as usize % SLOTS)
    }

    fn recall(&self, hash: u64) -> Option<usize> {
        let known = self.slot(hash)?.load(Ordering::Relaxed);
        (known & !COUNT == hash & !COUNT).then_some((known & COUNT) as usize)
    }
}

/// Any three digits are one token, and no token is shorter than a byte.
fn unseen(word: &[u8]) -> usize {
    if word.iter().all(u8::is_ascii_digit) { word.len().div_ceil(3) } else { word.len() }
}

/// A folded multiplication for each 16 bytes. It reads past the word and masks that off, as a branch on its length would be mispredicted.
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

/// The bytes from `at`. Near the end they are copied into `spare`, before zeros.
#[inline]
fn window<'a, const N: usize>(text: &'a [u8], at: usize, spare: &'a mut [u8; N]) -> &'a [u8; N] {
    let rest = text.get(at..).unwrap_or_default();
    rest.first_chunk().unwrap_or_else(|| {
        spare.fill(0);
        spare.iter_mut().zip(rest).for_each(|(copy, byte)| *copy = *byte);
        spare
    })
}

/// Whether the tokenizer's pattern always ends a piece between the two, whatever else is around them.
fn is_cut(before: u8, after: u8) -> bool {
    let (is_letter, is_digit) =
        (|byte: u8| (byte | 0x20).wrapping_sub(b'a') < 26, |byte: u8| byte.wrapping_sub(b'0') < 10);
    let ends_letters = is_letter(before) & !is_letter(after) & (after != b'\'');
    let borders_digits = (is_digit(before) != is_digit(after)) & (before.wrapping_sub(b'!') < 94);
    (ends_letters | borders_digits) & (after < 0x80)
}

/// Cuts are found a chunk at a time and without branches, which is several times as fast.
fn each_word(text: &[u8], mut visit: impl FnMut(usize, usize)) {
    let (mut start, mut spare) = (0, [0; CHUNK + 1]);
    for at in (1..text.len()).step_by(CHUNK) {
        let (bytes, mut flags) = (window(text, at - 1, &mut spare), [0; CHUNK]);
        let ([before @ .., _], [_, after @ ..]) = (bytes, bytes);
        for ((flag, before), after) in flags.iter_mut().zip(before).zip(after) {
            *flag = u8::from(is_cut(*before, *after));
        }
        let as_bits =
            |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let mut cuts =
            flags.as_chunks().0.iter().rev().fold(0, |cuts, eight| cuts << 8 | as_bits(eight));
        while cuts != 0 {
            let end = at + cuts.trailing_zeros() as usize;
            visit(start, end);
            (start, cuts) = (end, cuts & (cuts - 1));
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
        let words = Words::new([rng.u64(..), rng.u64(..)]);
        for _ in 0..600 {
            let text = String::from_iter((0..rng.usize(..70)).filter_map(|_| rng.choice(parts)));
            let (exact, mut sum) = (tokens::count(&text), 0);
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
        let words = Words::new([rng.u64(..), rng.u64(..)]);
        words.learn(text);
        assert!((tokens::count(text)..tokens::count(text) * 5 / 4).contains(&words.at_most(text)));
    }
}
