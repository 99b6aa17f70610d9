//! Tells from the words of a key what its caller may have meant by it.

use toolgate_wire::json::Tree;

/// Keys that clients add, without their case and separators.
const CLIENT_KEYS: &str = "randomstring taskprogress waitforprevious securityrisk requiresapproval \
    chatinput meta signal tool toolname callid callref toolcallid tooluseid traceid correlationid";
/// The last words of keys in which a model says why it calls, or which only fill an empty call.
const REMARKS: &str = "reason reasoning explanation rationale justification thought thinking \
    purpose intent why dummy placeholder";
/// Identifiers that usually describe the caller, and not what the call is about.
const CALLER_IDS: &str = "sessionid requestid conversationid";
const NARROWING: &str = "where filter query condition criteria limit only id uuid match matching \
    pattern glob regex prefix suffix selector scope include exclude except skip keep before after \
    since until older newer max min range top count offset if unless";
const REHEARSALS: &str = "dry dryrun draft preview simulate simulated simulation pretend noop \
    whatif validateonly checkonly planonly readonly testmode istest sandbox soft";
/// Words that hold a call back when their value is false.
const PERMISSIONS: &str = "confirm confirmed commit apply execute send publish save persist live \
    overwrite permanent permanently recursive notify";
/// No word of these lists is longer, even in quotes.
const MAX_WORD_BYTES: usize = 32;

/// The words of a key in lower case, however it separates them.
pub struct KeyName {
    pub words: Vec<String>,
}

impl KeyName {
    pub fn new(key: &str) -> Self {
        let mut spaced = String::new();
        let mut follows_lower_case = false;
        for c in key.chars() {
            if c.is_uppercase() && follows_lower_case {
                spaced.push(' ');
            }
            follows_lower_case = c.is_lowercase();
            spaced.extend(c.to_lowercase());
        }
        let parts = spaced.split(|c: char| !c.is_alphanumeric());
        Self { words: parts.filter(|word| !word.is_empty()).map(String::from).collect() }
    }

    pub fn joined(&self) -> String {
        self.words.concat()
    }

    /// Whether the key is a client's own, or a model's remark, and so asks nothing of the tool.
    pub fn is_incidental(&self) -> bool {
        is_among(CLIENT_KEYS, &self.joined())
            || self.words.last().is_some_and(|word| is_among(REMARKS, word))
    }

    /// Whether the key may choose what a call applies to.
    pub fn narrows(&self) -> bool {
        self.has_word_of(NARROWING) && !is_among(CALLER_IDS, &self.joined())
    }

    /// Whether the key, with this value, asks a call to have less effect or none.
    pub fn softens(&self, value: &Tree) -> bool {
        let is_short = value.as_scalar().is_some_and(|json| json.len() <= MAX_WORD_BYTES);
        let text = if is_short { value.as_text() } else { None };
        let word = text.map(|text| Self::new(&text).joined()).unwrap_or_default();
        if matches!(&*word, "false" | "no" | "0") {
            return self.has_word_of(PERMISSIONS);
        }
        self.has_word_of(REHEARSALS) || is_among(REHEARSALS, &word)
    }

    /// Two words in a row count as one too, as in `validate_only`.
    fn has_word_of(&self, list: &str) -> bool {
        self.words.iter().any(|word| is_among(list, word))
            || self.words.windows(2).any(|pair| is_among(list, &pair.concat()))
    }
}

/// Whether `word` or its singular is in `list`.
fn is_among(list: &str, word: &str) -> bool {
    let singular = word.strip_suffix('s');
    list.split(' ').any(|listed| listed == word || Some(listed) == singular)
}
