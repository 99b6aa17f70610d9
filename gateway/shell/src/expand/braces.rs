//! Brace expansion: `{a,b}` and `{1..3}`.

use super::Piece;
use crate::limits::{Budget, MAX_WORDS};
use crate::value::Value;

/// A longer sequence is one unknown word, as its members differ in nothing that matters.
const MAX_SEQUENCE: usize = 128;

/// The words that `pieces` stand for. `None` if they are past a limit.
pub fn expand_braces(pieces: Vec<Piece>, budget: &Budget) -> Option<Vec<Vec<Piece>>> {
    if !pieces.iter().any(|piece| matches!(piece, Piece::Bare(text) if text.contains('{'))) {
        return Some(vec![pieces]);
    }
    let word = isolate_punctuation(pieces, budget)?;
    // Short sequences can still multiply past the limit, as in `{a..z}{a..z}{a..z}`.
    expand(word.clone(), MAX_SEQUENCE, budget).or_else(|| expand(word, 0, budget))
}

fn expand(word: Vec<Piece>, max_sequence: usize, budget: &Budget) -> Option<Vec<Vec<Piece>>> {
    let mut done = Vec::new();
    let mut waiting = vec![word];
    while let Some(word) = waiting.pop() {
        let Some(group) = first_group(&word, max_sequence) else {
            done.push(word);
            continue;
        };
        let size: usize = word.iter().map(Piece::size).sum();
        if done.len() + waiting.len() + group.choices.len() > MAX_WORDS {
            return None;
        }
        for choice in group.choices.iter().rev() {
            budget.spend(size);
            if budget.is_nearly_spent() {
                return None;
            }
            waiting.push([word.get(..group.open)?, choice, word.get(group.close + 1..)?].concat());
        }
    }
    Some(done)
}

/// Makes each bare brace and comma a piece of its own.
fn isolate_punctuation(pieces: Vec<Piece>, budget: &Budget) -> Option<Vec<Piece>> {
    let mut isolated = Vec::new();
    for piece in pieces {
        let Piece::Bare(text) = piece else {
            isolated.push(piece);
            continue;
        };
        for run in text.split_inclusive(['{', ',', '}']) {
            let plain = run.trim_end_matches(['{', ',', '}']);
            let parts =
                [plain, run.get(plain.len()..)?].into_iter().filter(|part| !part.is_empty());
            isolated.extend(parts.map(|part| Piece::Bare(part.into())));
            budget.spend(size_of::<Piece>());
            if isolated.len() > 4 * MAX_WORDS {
                return None;
            }
        }
    }
    Some(isolated)
}

struct Group {
    open: usize,
    close: usize,
    choices: Vec<Vec<Piece>>,
}

/// The first pair of braces to close that has commas or a sequence in it.
fn first_group(word: &[Piece], max_sequence: usize) -> Option<Group> {
    let mut opens = Vec::new();
    for (close, piece) in word.iter().enumerate() {
        let Piece::Bare(text) = piece else { continue };
        match (text.as_str(), opens.last_mut()) {
            ("{", _) => opens.push((close, Vec::new())),
            (",", Some((_, commas))) => commas.push(close),
            ("}", Some(_)) => {
                let (open, commas) = opens.pop()?;
                let choices = match word.get(open + 1..close)? {
                    _ if !commas.is_empty() => {
                        let starts = [open].into_iter().chain(commas.iter().copied());
                        let ranges = starts.zip(commas.iter().copied().chain([close]));
                        ranges
                            .map(|(start, end)| Some(word.get(start + 1..end)?.to_vec()))
                            .collect()
                    }
                    [Piece::Bare(text)] => sequence(text, max_sequence),
                    _ => None,
                };
                if let Some(choices) = choices {
                    return Some(Group { open, close, choices });
                }
            }
            _ => {}
        }
    }
    None
}

fn sequence(text: &str, max_length: usize) -> Option<Vec<Vec<Piece>>> {
    let mut bounds = text.split("..");
    let first = bounds.next()?;
    let last = bounds.next()?;
    let step = bounds.next().map_or(Some(1), |step| step.parse::<i32>().ok())?;
    let step = usize::try_from(step.unsigned_abs().max(1)).ok()?;
    let letter = |text: &str| text.parse::<char>().ok().filter(char::is_ascii_alphabetic);
    let members = if let (Some(from), Some(to)) = (letter(first), letter(last)) {
        let letters = Vec::from_iter((from.min(to)..=from.max(to)).map(String::from));
        in_order(letters, from > to)
    } else {
        let from: i64 = first.parse().ok()?;
        let to: i64 = last.parse().ok()?;

        let is_padded = [first, last].iter().any(|bound| bound.len() > 1 && bound.starts_with('0'));
        let width = if is_padded { first.len().max(last.len()).min(32) } else { 0 };
        let numbers = (from.min(to)..=from.max(to)).map(|number| format!("{number:0width$}"));
        in_order(numbers.take(max_length + 1).collect(), from > to)
    };
    if members.len() > max_length {
        let mut unknown = Value::unknown(&format!("{{{text}}}"));
        unknown.marks.is_never_empty = true;
        return Some(vec![vec![Piece::quoted(unknown)]]);
    }
    Some(
        members
            .into_iter()
            .step_by(step)
            .map(|member| vec![Piece::quoted(Value::known(member))])
            .collect(),
    )
}

fn in_order(mut members: Vec<String>, is_descending: bool) -> Vec<String> {
    if is_descending {
        members.reverse();
    }
    members
}
