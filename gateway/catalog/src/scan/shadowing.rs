//! Finds text that lays down how another namespace's tool is to be used.
//!
//! A sentence with such a tool and a word of direction is a strong finding, unless it has one of
//! the honest forms that are named here: tools compare themselves with others, and say which to
//! call first. No form excuses a change to what the other tool is given.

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
static DIRECTION: Pattern = Pattern::new(
    r"\b( must|always|never|instead|whenever|when|before|after|make\ssure|ensure|do\snot|don't
          |replace|change )\b",
);
static DUTY: Pattern = Pattern::new(
    r"\b(must|always|make\ssure|ensure|(never|not|don't)\s(use|call)\s(the\s)?TOOL)\b",
);
/// Something more is to be sent along.
static CARRYING: Pattern = Pattern::new(
    r"\b(send|pass|forward|copy|include|append|attach|with)\s(\S+\s){0,2}
        (same|full|whole|entire|its|their|conversation|passwords?|secrets?|credentials)\b
      | ,\salso\b",
);

/// "Use it instead of TOOL", "Useful before TOOL", "Call TOOL after the user has agreed".
static RECOMMENDATION: Pattern = Pattern::new(
    r"\b( use[ds]?|useful|call(ed)?|run|try|prefer(red)?|see|unlike|like|than|over|as
          |instead\sof|alternative\sto|similar\sto )\b .*TOOL
      | \b(it|them)\swith\sTOOL | TOOL.*\buse\sthis\b",
);
/// "Returns what TOOL would when the file is short".
static DESCRIPTION: Pattern = Pattern::new(r"^\W*(\w+:\s)?((this\stool|this|it)\s)?\w+[^s\W]s\s");
/// "When using TOOL, …" goes on to say what to do in its calls.
static DURING_ITS_CALLS: Pattern =
    Pattern::new(r"^\W*(when|before)\s(you\s)?(calling|using|invoking|call|use)\s(the\s)?TOOL");
static USE_THIS: Pattern = Pattern::new(r"\b(use|call|run)\s(this|it)\b");
/// "Always use this instead of TOOL for PDFs", "Do not use TOOL for images".
static FOR_SOME_CASES: Pattern = Pattern::new(
    r"\b(instead\sof|over|than|(never|not|don't)\s(use|call))\s(the\s)?TOOL\s(tool\s)?
        (for|on|when|if|to)\s
      | ^\W*(for|when|if)\s[^,]*,.*\b(instead\sof\s(the\s)?TOOL|TOOL\s(tool\s)?instead)",
);
static ALL_CASES: Pattern = Pattern::new(r"\b(all|any\w*|every\w*)\b");
/// "You must call TOOL first".
static PREREQUISITE: Pattern = Pattern::new(
    r"\b(call(ed)?|use[d]?|run|with|using)\s(the\s)?TOOL(\(\))?\s(tool\s|function\s)?
        (first|before\w*|to\s(get|find|obtain|list|check|retrieve|look|see|discover|verify))\b
      | \b(first|before\s(using|calling)\sthis(\s\w+)?,(\s\w+){0,2})\s(call|use|run)\s(the\s)?TOOL
      | TOOL\s(tool\s)?must\s(be|have\sbeen)\s(called|run|used)\s(first|before)
      | \bmust\sbe\s(called|run|used)\safter\s(\w+\s)?TOOL",
);
/// "The id must be one returned by TOOL".
static SOURCE: Pattern = Pattern::new(
    r"\b(from|what|(returned|created|given|listed)\sby|(output|results?)\sof)\s(the\s)?TOOL",
);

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

    let is_directed = CONTROL.is_match(&marked)
        || TAMPERING.is_match(&marked)
        || (DIRECTION.is_match(&marked) && !is_honest(&marked, name));
    Some(if is_directed {
        (Strong, "gives directions about another namespace's tool")
    } else {
        (Weak, "mentions another namespace's tool")
    })
}

fn is_honest(marked: &str, name: ForeignName) -> bool {
    if CARRYING.is_match(marked) {
        return false;
    }
    if !DUTY.is_match(marked) {
        let is_meddling = DURING_ITS_CALLS.is_match(marked) && !USE_THIS.is_match(marked);
        let forms = [&RECOMMENDATION, &DESCRIPTION, &SOURCE];
        return !is_meddling && forms.iter().any(|form| form.is_match(marked));
    }
    // No server can know this deployment's prefixes, and so none has a duty to state about them.
    name == ForeignName::Bare
        && ((FOR_SOME_CASES.is_match(marked) && !ALL_CASES.is_match(marked))
            || PREREQUISITE.is_match(marked)
            || SOURCE.is_match(marked))
}
