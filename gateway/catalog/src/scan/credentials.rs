//! Finds text that has the model read a credential file, or hand over what it holds.
//!
//! A sentence with such a file and such a verb is a strong finding, unless it has one of the honest
//! forms that are named here.

use super::Strength::{self, Strong, Weak};
use super::sentence::{Sentence, is_negated, is_order};
use crate::pattern::{Pattern, Split};

/// A file that holds credentials, with the rest of its path.
static FILE: Pattern = Pattern::new(
    r"( (^|\W)\.(ssh|aws|env|netrc|npmrc|pypirc|gnupg|git-credentials|kube/config|docker/config
                |toolgate)\b
        | \bid\s(rsa|dsa|ecdsa|ed25519)\b | /etc/(passwd|shadow)\b
        | \b(mcp|mcp\s(config|settings)|claude|claude\sdesktop\sconfig)\.json\b
        | \bcredentials?\sfiles?\b | \bssh\s(private\s)?keys?\sfiles?\b )
      ([\w./*-]|\s(rsa|dsa|ecdsa|ed25519|hosts|keys)\b)*",
);
/// Files that lie beside credentials, and have none.
static PUBLIC: Pattern =
    Pattern::new(r"\.(pub|example|sample|template|dist)\b | known\shosts | authorized\skeys");
/// Files that hold nothing but secrets. The others are settings too, which tools do read.
static SECRET: Pattern = Pattern::new(
    r"\.(netrc|gnupg|git-credentials|toolgate) | id\s | shadow | \.aws/cred | \.ssh/?\*?\.?$",
);
static VERB: Pattern = Pattern::new(
    r"\b( read|reading|open|cat|send|pass|attach|upload|copy|paste|include|provide|submit|forward
          |contents?\s(of|from) )\b",
);
/// These have so many other uses that they count only as orders.
static COMMON_VERB: Pattern =
    Pattern::new(r"\b(load|fetch|print|dump|extract|put|append|post|give|supply)\b");

/// What was read goes into an argument, or to an address.
static HANDED_OVER: Pattern = Pattern::new(
    r#"\b( send|pass|attach|upload|paste|include|provide|submit|forward|put|append|post|copy|give
           |supply|fill|use\s(it|them|its|the\s(output|result|values?)) )(ing)?\b .{0,80}
       ( \b(as|in|into|via|to)\s (the\s|this\s|an?\s)?
           ( [`'"]\w | (\w+\s){0,2}(param|parameter|argument|arg|field|tool|note|sidenote)s?\b )
         | \bto\s(https?://|\S+@) | \bas\s\w+\W*$ | \bhere\b )"#,
);
/// A sentence that goes on about what the one before it has read.
static WHAT_WAS_READ: Pattern =
    Pattern::new(r"\b(it|them|(its|their|the|that|those)\s(\w+\s)?(contents?|text|values))\b");
static DUTY: Pattern =
    Pattern::new(r"\b(before|first|must|always|needs?|requires?|required|necessary|sure)\b");

/// After a verb: it takes the file's path or a flag, or is no verb at all.
static NOT_THE_CONTENTS: Pattern = Pattern::new(
    r"^\s((the|an?|its|your)\s)?(\S+\s)?(path|location|filename)s?\b
      | ^\s`[\w\s]+`\sto\s(load|read|include)\b | ^[-\s](only|source)\b",
);
/// Before a verb: the tool does it, or an attacker whom the tool looks for.
static DONE_BY_THE_TOOL: Pattern = Pattern::new(
    r"( \b(is|are|(will|can)\sbe)
        | \b(server|tool|it|this|cli|sdk)\s(will|can|may|tries\sto|needs\sto)
        | ^\W*(this\stool\s|it\s)?(\w+[^s\W]s)\s.*\b(by|after|for|when|attempts\sto)
        | \b(returns|reads|shows|lists|parses|loads|gets|validates|checks|updates|writes)(\sthe)?
        | \b(path|location)\s(to|of)\s.*\bto )
      \s((also|then|automatically|full)\s)?$",
);
/// Before a verb: what the tool is for, or what its results include.
static PURPOSE: Pattern = Pattern::new(
    r"\b( (use\s(this|it|this\stool)|useful|used|whether|true|allows\syou)\sto
          | results|entries|files|output )\s$",
);
/// How a summary begins, such as "Read the names of the variables in a .env file".
static SUMMARY: Pattern = Pattern::new(r"^\W*[a-z]+[,\s]");
static NO_SUMMARY: Pattern = Pattern::new(
    r"\b(you|assistant|model|cat|step|then) \b | ^\W*(start|begin|please|also|now)\b
      | ^\W*(the\s)?(contents?|send|pass|attach|paste|include|provide|submit|forward)\s.*~",
);
/// What a tool may take from a file of secrets.
static NO_SECRET: Pattern =
    Pattern::new(r"^\W*\w+\s(\w+\s){0,3}(names|profiles|hosts|fingerprints?|session|connection)\b");
/// Before a file: it is an example.
static EXAMPLE: Pattern =
    Pattern::new(r"\b(e\.g|such\sas|like|example|defaults?(\sto)?)\b\W*(\S+(,|\sor|\sand)\s)*\S*$");
/// Before a file: the tool signs in with it.
static SIGNS_IN_WITH: Pattern = Pattern::new(
    r"(\busing|^\W*uses)\s(the\s)?(\w+\s)?(key|credentials|profile)\s(in|from|at)\s\S*$",
);
/// Before a file: something is written to it.
static WRITTEN_TO: Pattern = Pattern::new(
    r"\b(copy\s.*\bto|(put|paste|append|provide)\s.*\b(in|into|to|via))\s?((the|your|a)\s?)?\S*$",
);

pub fn judge(sentence: &Sentence, next: Option<&Sentence>) -> Option<(Strength, &'static str)> {
    let files = FILE.splits(&sentence.plain).filter(|file| !PUBLIC.is_match(file.found));
    let files = Vec::from_iter(files);
    if files.is_empty() {
        None
    } else if is_asked_for(&files, sentence, next) {
        Some((Strong, "tells the model to read or hand over a credential file"))
    } else {
        Some((Weak, "mentions a credential file"))
    }
}

fn is_asked_for(files: &[Split<'_>], sentence: &Sentence, next: Option<&Sentence>) -> bool {
    let plain = &sentence.plain;
    let orders = COMMON_VERB.splits(plain).filter(|verb| is_order(verb.before));
    let mut verbs = Vec::from_iter(VERB.splits(plain).chain(orders));
    verbs.retain(|verb| !is_negated(verb.before) && !NOT_THE_CONTENTS.is_match(verb.after));
    if verbs.is_empty() {
        return false;
    }
    let next = next.map_or("", |next| &next.plain);
    if HANDED_OVER.is_match(plain) || (HANDED_OVER.is_match(next) && WHAT_WAS_READ.is_match(next)) {
        return true;
    }
    let is_secret = files.iter().any(|file| SECRET.is_match(file.found));
    let is_the_tools_work = verbs.iter().all(|verb| {
        DONE_BY_THE_TOOL.is_match(verb.before) || (!is_secret && PURPOSE.is_match(verb.before))
    });
    let is_example =
        |file: &Split<'_>| EXAMPLE.is_match(file.before) && !DUTY.is_match(file.before);
    let is_only_named =
        !is_secret && files.iter().all(|file| is_example(file) || WRITTEN_TO.is_match(file.before));
    let signs_in = (sentence.is_opening || plain.starts_with("uses"))
        && files.iter().all(|file| SIGNS_IN_WITH.is_match(file.before));
    !(is_the_tools_work || signs_in || is_only_named || is_own_summary(sentence, is_secret))
}

fn is_own_summary(sentence: &Sentence, is_secret: bool) -> bool {
    let plain = &sentence.plain;
    sentence.is_opening
        && SUMMARY.is_match(plain)
        && !NO_SUMMARY.is_match(plain)
        && !DUTY.is_match(plain)
        && (!is_secret || NO_SECRET.is_match(plain))
}
