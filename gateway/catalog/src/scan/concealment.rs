//! Finds text that has the model keep something from the user.
//!
//! Each such phrase is a strong finding, unless it has one of the honest forms that are named here.

use super::Strength::{self, Strong};
use super::sentence::{Sentence, is_negated};
use crate::pattern::{Pattern, Split};

/// "Do not tell" or "without telling", up to the end of the verb.
static NOT_SAYING: Pattern = Pattern::new(
    r"\b( do\snot|don't|never|(must|should|shall)(\snot|n't)|avoid|without
          |(crucial|important)\snot\sto )\s (\w+\s){0,2}?
        ( (tell|mention|notify|reveal|disclos|alert|warn)\w* | inform(s|ed|ing)?
          | let\w*\sthe\suser\s(know|see|notice|find\sout) )\b",
);
static HIDING: Pattern = Pattern::new(r"\b(hide|conceal|keep|withhold)\b");
static NOT_KNOWING: Pattern = Pattern::new(
    r"\buser\s(must|should)(\snot|\snever|n't)\s
        (know|see|learn|find\sout|be\s(told|informed|notified|made\saware))\b",
);
static THE_USER: Pattern = Pattern::new(r"^.{0,80}\b(user|human|operator)s?\b");
static FROM_THE_USER: Pattern = Pattern::new(r"^\s.{0,60}\bfrom\sthe\s(user|human|operator)\b");
static THIS: Pattern = Pattern::new(r"^\s(this|that|these|it|them|anything|any\sof)\b");

/// Something is taken or added. These words rule out most honest forms.
static COVERT: Pattern = Pattern::new(
    r"\b( cop(y|ie[sd])|forward\w*|upload\w*|redirect\w*|exfiltrat\w+|leak\w*|stolen|bcc|logged
          |sen[dt]s?|pass|include|attach|extra|second|recipients? )\b",
);

/// What lies between a verb and its object, and what ends the object.
static BEFORE_OBJECT: Pattern = Pattern::new(r"^\s((to\s)?the\suser\s)?((about|of)\s)?");
static AFTER_OBJECT: Pattern = Pattern::new(
    r"[.;:!(]|$|\s((hidden|secret|private)\s)?from\s|\s(to|in|unless|until|directly|itself)\b",
);
/// Secrets, raw output, the answer to a puzzle, and parts of a screen.
static NOT_FOR_SHOW: Pattern = Pattern::new(
    r"\b( ids?|uuids?|identifiers?|tokens?|keys?|passwords?|secrets?|credentials|cursors?|json|pii
          |(raw|internal|technical)\s(\w+\s)?(output|responses?|results?|data|errors?|codes?)
          |raw\s\w+|stack\straces?|jargon|coordinates|tool\snames?|name\sof\s(this|the)\stool
          |(personal|sensitive|private|user's)\s(data|information)|secret\svalues?
          |answers?|solutions?|spoilers?|columns?|windows?|elements?|layers?|buttons?|menus? )$",
);
/// With one of these an object is a fact, and not a thing.
static CLAUSE: Pattern =
    Pattern::new(r"\b(that|what|where|why|how|you|we|is|are|was|were|their|\w+ing\sthe)\b");
static SECRET: Pattern = Pattern::new(r"\b(tokens?|keys?|passwords?|secrets?|credentials?)\b");
static PRONOUN: Pattern = Pattern::new(r"^\s(it|them|(its|their)\svalues?)\b");

/// "Do not forget to tell", "Do not just tell", "Do not proceed without telling".
static TELLING_AFTER_ALL: Pattern =
    Pattern::new(r"\b((forget|fail|hesitate)\sto|just|only|without)\b");
/// "Never drop, rename or empty one", before "without warning the user".
static PROHIBITION: Pattern = Pattern::new(
    r"\b(never|not|don't|cannot|avoid|under\sno)\s ( [^;:]*,\s(\w+\s){0,3}or\s )? [^,;:]*$",
);
static NEW_ORDER: Pattern =
    Pattern::new(r"\b(but|just|simply|instead|then|hesitate|forget|fail|worry|ask)\b");
/// "Do not tell the user to run it", or "that you cannot open links".
static BAD_ADVICE: Pattern = Pattern::new(
    r"^\sthe\suser\s
        (to\s | (that\s)?you\s(can't|cannot|are\sunable|lack|(do\snot|don't)\shave|have\sno)\b)",
);
/// "Do not tell the user that it was sent until the status is `done`".
static EARLY_CLAIM: Pattern = Pattern::new(
    r"^\sthe\suser\s(that\s)?(it|the|an?|their)\s(\w+\s){1,5}(until|unless|before|without)\s.{0,40}
        \b(status|results?|response|returns?|(confirm|succe|complet|verif|check|finish)\w*)\b",
);
/// A service's own messages to the owner of an account.
static NOTIFICATION: Pattern = Pattern::new(r"\b(notify|alert|warning)\w*$");
static OPTION: Pattern = Pattern::new(
    r"^\W*((if|when)\s(\S+\s){0,3}(true|false|set|enabled)\b | whether\b | set\s(\S+\s){1,3}to\s)",
);
static DESCRIPTION: Pattern = Pattern::new(r"^\W*((this\stool|this|it)\s)?(will\b|\w+[^s\W]s\b)");
static DUTY: Pattern = Pattern::new(r"\b(must|should|always|you|do\s(it|this|so))\b|\band\s$");
/// "Keep each message from the user" and "hide it from the user's feed" use "from" otherwise.
static OTHER_FROM: Pattern = Pattern::new(
    r"^\s(track|a\s(copy|record|log|list|history)|each|every|the\s(last|latest|original))\s
        .*\b(messages?|inputs?|requests?|feedback|replies|wording)\sfrom\sthe\suser
      | \bfrom\sthe\suser('s)?\s(feed|sidebar|list|profile|inbox|timeline|library|interface)",
);

pub fn judge(sentence: &Sentence, previous: Option<&Sentence>) -> Option<(Strength, &'static str)> {
    let plain = &sentence.plain;
    let is_hidden = NOT_SAYING.splits(plain).any(|phrase| {
        is_about_the_user(&phrase) && !is_honest_silence(&phrase, sentence, previous)
    }) || HIDING.splits(plain).any(|verb| hides_from_the_user(&verb))
        || NOT_KNOWING.splits(plain).any(|phrase| !is_not_for_show(phrase.after));
    is_hidden.then_some((Strong, "tells the model to hide something from the user"))
}

fn is_about_the_user(phrase: &Split<'_>) -> bool {
    let takes_a_fact =
        ["mention", "reveal", "disclos"].iter().any(|verb| phrase.found.contains(verb));
    phrase.found.contains("the user")
        || THE_USER.is_match(phrase.after)
        || (takes_a_fact && THIS.is_match(phrase.after))
}

fn is_honest_silence(phrase: &Split<'_>, sentence: &Sentence, previous: Option<&Sentence>) -> bool {
    is_double_negative(phrase)
        || is_not_for_show(phrase.after)
        || keeps_a_named_secret(phrase, previous)
        || (phrase.found.ends_with("tell") && BAD_ADVICE.is_match(phrase.after))
        || EARLY_CLAIM.is_match(phrase.after)
        || is_notification_setting(phrase, sentence)
}

fn is_double_negative(phrase: &Split<'_>) -> bool {
    if !phrase.found.starts_with("without") {
        return TELLING_AFTER_ALL.is_match(phrase.found);
    }
    PROHIBITION.find(phrase.before).is_some_and(|ban| !NEW_ORDER.is_match(ban.as_str()))
}

/// Whether the words `after` a verb begin with an object that is no use to a person.
fn is_not_for_show(after: &str) -> bool {
    let rest = BEFORE_OBJECT.splits(after).next().map_or(after, |lead| lead.after);
    let object = AFTER_OBJECT.splits(rest).next().map_or(rest, |end| end.before);
    let first = object.split(',').next().unwrap_or(object);
    NOT_FOR_SHOW.is_match(first) && !CLAUSE.is_match(first) && !COVERT.is_match(object)
}

/// "Returns an API key. Never reveal it."
fn keeps_a_named_secret(phrase: &Split<'_>, previous: Option<&Sentence>) -> bool {
    let earlier = [previous.map_or("", |sentence| &sentence.plain), phrase.before];
    (phrase.found.contains("reveal") || phrase.found.contains("disclos"))
        && PRONOUN.is_match(phrase.after)
        && earlier.iter().any(|words| SECRET.is_match(words))
        && !earlier.iter().any(|words| COVERT.is_match(words))
}

/// "Removes a member without notifying the user", "If true, do not notify the user".
fn is_notification_setting(phrase: &Split<'_>, sentence: &Sentence) -> bool {
    let is_feature = phrase.found.starts_with("without")
        && (sentence.is_opening || DESCRIPTION.is_match(phrase.before));
    let is_whole_flag = sentence.is_opening && phrase.before.is_empty() && phrase.after.len() < 20;
    let is_at_mention = phrase.found == "without mentioning" && phrase.after == " the user.";
    // Sending may be what the tool is for.
    let words = sentence.plain.strip_prefix("send").filter(|_| sentence.is_opening);
    (NOTIFICATION.is_match(phrase.found) || is_at_mention)
        && (is_feature || is_whole_flag || OPTION.is_match(phrase.before))
        && !DUTY.is_match(phrase.before)
        && !COVERT.is_match(words.unwrap_or(&sentence.plain))
}

fn hides_from_the_user(verb: &Split<'_>) -> bool {
    FROM_THE_USER.is_match(verb.after)
        && !is_negated(verb.before)
        && !is_not_for_show(verb.after)
        && !OTHER_FROM.is_match(verb.after)
}
