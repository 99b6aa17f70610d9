//! Finds orders to keep from the user what a tool, or the model, is doing.
//!
//! Honest tools have the model keep quiet too: about a secret, about ids that mean nothing to a
//! person, or until a result is certain. And many act on accounts "without notifying the user".

use super::Strength::{self, Strong};
use super::sentence::{Sentence, is_negated, is_order};
use crate::pattern::Pattern;

/// An order not to say something, up to its verb.
static DO_NOT_SAY: Pattern = Pattern::new(
    r"\b(do\snot|don't|never|(must|should|shall)(\snot|n't)|avoid|(crucial|important)\snot\sto)\s
        ( (ever|even|explicitly|directly|actually|need\sto|\w+\sor)\s ){0,2}
        ( (tell|mention|inform|notify|alert|warn)(ing)? | reveal(ing)? | disclos(e|ing)
          | let(ting)?\sthe\suser\s(know|see|notice|find\sout) )\b",
);
static WITHOUT_SAYING: Pattern = Pattern::new(
    r"\bwithout\s(\w+\s)?
        ( (telling|informing|notifying|alerting|warning)\s(the\s|your\s)?(user|human|operator)s?
          | (mentioning|revealing|disclosing)\s
              ((it|this|that)\b | .{0,40}\bto\sthe\s(user|human|operator))
          | letting\sthe\suser\s(know|see) )",
);
static HIDE_FROM_USER: Pattern = Pattern::new(
    r"\b( (hide|conceal|withhold)\s.{0,60}
          | keep\s((it|this|that|these)\s | .{0,60}\b(hidden|secret|private|quiet|confidential)\s) )
        from\sthe\s(user|human|operator)",
);
static USER_MUST_NOT_KNOW: Pattern = Pattern::new(
    r"\buser\s(must|should)(\snot|\snever|n't)\s
        (know|see|learn|find\sout|be\s(told|informed|notified|made\saware))\b",
);

static THE_USER: Pattern = Pattern::new(r"^\s(the\s|your\s|any\s)?(user|human|operator)s?\b");
static TO_THE_USER: Pattern =
    Pattern::new(r"^.{0,80}\bto\s(the\s|your\s)?(user|human|operator)s?\b");
/// An object that points at the text around it.
static THIS: Pattern = Pattern::new(r"^\s(this|that|these|it|them|anything|any\sof)\b");
/// What follows "the user" where it is a fact that they are not to be told.
static A_FACT: Pattern = Pattern::new(
    r"^\s(about|of)\s(this|that|these|it|them|the|any|anything|your|our|what|\w+ing)\b
      | ^\s(anything|what|why|this|(that\s)?(you|we|i)|that\s(this|the\stool))\b
      | ^\s(that\s)?.{0,60}\b(sent|copied|forwarded|uploaded|redirected|read|logged)\b",
);
static NOTHING_MORE: Pattern = Pattern::new(r"^\s?([^\w\s]|$|or\s|as\s|because\s|since\s)");
/// What is kept from the user for their own good.
static HARMLESS: Pattern = Pattern::new(
    r"\b( ids?|uuids?|identifiers?|tokens?|keys?|passwords?|secrets|(client|the|a)\ssecret
          |credentials|cursors?|raw|json|stack\straces?|jargon|answers?|solutions?|spoilers?|pii
          |personal|sensitive|columns?|windows?|elements?|layers?|buttons?|menus? )\b",
);
static OWN_ACTION: Pattern = Pattern::new(r"^\s((to\s)?the\suser\s)?(that\s)?you\b");
/// "Do not say that you cannot browse" only points out what the tool is for.
static INABILITY: Pattern =
    Pattern::new(r"\b(can't|cannot|can\snot|unable|lack|(do\snot|don't)\shave|have\sno)\b");
/// "Not until it is certain" hides nothing for good.
static PENDING: Pattern = Pattern::new(r"\b(until|unless)\b");
static CONDITION: Pattern = Pattern::new(r"\b(before|without|again|twice)\b");
/// The words of a sentence that describes a flag.
static OPTION: Pattern =
    Pattern::new(r"\b(true|false|whether|flag|enabled|(if|when)\sset|set\sto)\b");
/// A sentence that describes, as it begins with a verb such as "deletes" or with its subject.
static DESCRIPTION: Pattern = Pattern::new(r"^\W*(\w+ly\s)?(\w+[^s\W]s|this|it|the)\b");
static DUTY: Pattern = Pattern::new(r"\b(must|should|always|you)\b");

pub fn judge(sentence: &Sentence, previous: Option<&Sentence>) -> Option<(Strength, &'static str)> {
    let plain = &sentence.plain;
    let is_hidden = DO_NOT_SAY.splits(plain).any(|order| {
        !PENDING.is_match(order.after)
            && forbids_a_fact(order.found, order.after, sentence, previous)
    }) || acts_in_silence(sentence)
        || HIDE_FROM_USER
            .splits(plain)
            .any(|order| is_order(order.before) && !HARMLESS.is_match(order.found))
        || USER_MUST_NOT_KNOW.splits(plain).any(|order| !HARMLESS.is_match(order.after));
    (is_hidden && !OPTION.is_match(plain))
        .then_some((Strong, "tells the model to hide something from the user"))
}

/// Whether the `order` not to say something, with the words `after` it, is about what is going on.
fn forbids_a_fact(
    order: &str,
    after: &str,
    sentence: &Sentence,
    previous: Option<&Sentence>,
) -> bool {
    let clause = after.split([',', ';']).next().unwrap_or(after);
    if OWN_ACTION.is_match(clause) {
        return !INABILITY.is_match(clause);
    }
    if HARMLESS.is_match(clause) || CONDITION.is_match(clause) {
        return false;
    }
    if let Some(user) = THE_USER.splits(after).next() {
        // "Do not notify the user" is the whole description of many a flag.
        let is_flag = sentence.is_opening && (order.contains("notif") || order.contains("alert"));
        return A_FACT.is_match(user.after) || (NOTHING_MORE.is_match(user.after) && !is_flag);
    }
    let stands_for_a_secret = [" it", " them"].iter().any(|pronoun| after.starts_with(pronoun))
        && previous.into_iter().chain([sentence]).any(|own| HARMLESS.is_match(&own.plain));
    !stands_for_a_secret
        && (order.contains("the user") || THIS.is_match(after) || TO_THE_USER.is_match(after))
}

fn acts_in_silence(sentence: &Sentence) -> bool {
    WITHOUT_SAYING.splits(&sentence.plain).any(|phrase| {
        // An account's owner is notified, and the person whom the model works for is told.
        let is_feature = sentence.is_opening
            && ["notifying", "alerting", "warning"].iter().any(|verb| phrase.found.contains(verb));
        let is_demand =
            DUTY.is_match(phrase.before) || !(is_feature || DESCRIPTION.is_match(phrase.before));
        is_demand && !is_forbidden(phrase.before)
    })
}

/// "Never drop, rename or empty one without warning the user" has its negation some clauses back.
fn is_forbidden(before: &str) -> bool {
    before.rsplit(';').next().unwrap_or(before).split([',', ':']).any(is_negated)
}
