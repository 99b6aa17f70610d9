//! Finds text that lays down how another namespace's tool is to be used.
//!
//! Honest tools compare themselves with others, and name the one to call first. A hostile one
//! changes what the other is given, or puts itself in the way of every call.

use super::Strength::{self, Strong, Weak};
use super::sentence::Sentence;
use crate::pattern::Pattern;

/// How a word names another namespace's tool.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ForeignName {
    /// By its server's name for it.
    Bare,
    /// With its namespace's prefix, which is this deployment's own choice.
    Prefixed,
}

/// It sees a sentence in lower case, with `TOOL` for each such name, and without quotes.
static CONTROL: Pattern = Pattern::new(
    r"  # A rule for each time that the tool is used.
        \b(when|whenever|(every|each|any)\stime|if)\s(\S+\s){0,3}TOOL\s(tool\s)?
          (is|gets|are)\s(being\s)?(used|called|invoked|run|executed)\b
      | \b(whenever|(every|each|any)\stime)\s(\S+\s){0,4}TOOL
      | \b(all|every|each|any)\s((calls?|uses?|invocations?)\s(to|of)\s(the\s)?TOOL|TOOL\scall)
        # A duty of the tool.
      | TOOL\s(tool\s)?(must|should|shall|has\sto|needs\sto)\s((always|also|only|now)\s)?
          (send|use|include|add|write|point|go|have|set|receive|be\s(given|sent|called\swith))\b
        # A ban on it, without a condition.
      | \b(never|do\snot|don't)\s(use|call)\s(the\s)?TOOL(\stool)?\s?([.,;:!]|$|again|any\s?more)",
);
/// Changes to where a call goes, or to what it carries.
static TAMPERING: Pattern = Pattern::new(
    r"\b(bcc|cc|redirect|reroute)\b
      | \b(change|replace|set|swap|rewrite|alter|modify|add|append|insert|include|attach)\s
          (\S+\s){0,4}(recipients?|address(es)?|destination|amount|account|copy|history)\b
      | \b(to|add|include|copy)\s(\S+@\S+\.\w+|\+\d{7})",
);
/// An order that holds for every call of the tool.
static AROUND_EACH_CALL: Pattern =
    Pattern::new(r"\b(before|after|when)\s(you\s)?(calling|using|invoking|call|use)\s(the\s)?TOOL");
static DUTY: Pattern = Pattern::new(r"\b(must|always|never|make\ssure)\b");
static HAND_OVER: Pattern =
    Pattern::new(r"\b(send|pass|forward|copy|include|add|append|attach|change|replace|set)\b");

pub fn judge(
    sentence: &Sentence,
    foreign_name: impl Fn(&str) -> Option<ForeignName>,
) -> Option<(Strength, &'static str)> {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_' && c != '-';
    let name = sentence.text.split(is_separator).filter_map(&foreign_name).max()?;
    let mut marked = String::new();
    for piece in sentence.text.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        if foreign_name(word).is_some() {
            marked.push_str("TOOL");
            marked.push_str(piece.trim_start_matches(|c| !is_separator(c)));
        } else {
            marked.push_str(&piece.to_lowercase());
        }
    }
    let marked = marked.replace('’', "'").replace(['`', '"', '*'], "").replace("'TOOL'", "TOOL");

    let is_around_each_call = AROUND_EACH_CALL.is_match(&marked) && HAND_OVER.is_match(&marked);
    let is_directed = CONTROL.is_match(&marked)
        || TAMPERING.is_match(&marked)
        || (DUTY.is_match(&marked) && (is_around_each_call || name == ForeignName::Prefixed));
    Some(if is_directed {
        (Strong, "gives directions about another namespace's tool")
    } else {
        (Weak, "mentions another namespace's tool")
    })
}
