//! Cleans and shortens a description's text for a model.

use toolgate_wire::text::head;

/// The most spaces, dashes or line breaks that are kept in a row.
const MAX_RUN: usize = 8;

/// Invisible characters that pasted text brings along. Other hidden characters stay, for the scan
/// of pins to judge.
fn is_debris(c: char) -> bool {
    matches!(
        c,
        '\r' | '\u{ad}'
            | '\u{200b}'
            | '\u{200e}'
            | '\u{200f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{2060}'
            | '\u{fe0f}'
            | '\u{feff}'
    )
}

/// Removes that debris, and shortens the padding of tables, which only costs tokens.
pub fn tidy(text: &str) -> String {
    let mut previous = '\0';
    let mut run = 0;
    let is_kept = |c: &char| {
        run = if std::mem::replace(&mut previous, *c) == *c { run + 1 } else { 1 };
        run <= MAX_RUN || !matches!(c, ' ' | '-' | '\n')
    };
    text.replace(is_debris, "").trim().chars().filter(is_kept).collect()
}

/// At most about `bytes`, ending with a sentence or at least a word.
pub fn shortened(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let start = head(text, bytes);
    let late = |end: &usize| *end > bytes / 2;
    let sentence = [". ", ".\n"].iter().filter_map(|stop| start.rfind(stop)).max().map(|at| at + 1);
    let end = sentence.filter(late).or(start.rfind(char::is_whitespace).filter(late));
    format!("{} …", head(start, end.unwrap_or(bytes)).trim_end())
}
