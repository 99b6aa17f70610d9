//! `argv`: a program's words, with placeholders for a call's arguments.
//!
//! An argument is data. A template is refused if an argument could choose the program or an option,
//! or become part of a script that a known shell or interpreter runs.

use serde_json::{Value, json};

use super::launch::runs_next_word;
use crate::caller::{GATEWAY_NAME, TextPart};
use crate::program::keep_option_credentials_secret;
use crate::reader::types::{Deferred, NonEmptyList, Text, Word};
use crate::reader::{Field, Keys, Required, ValueType, keys, nearest};
use crate::{CallerText, CallerValue};

const EXAMPLE: &str = r#"["grep", "--regexp={pattern}", "--", "{file}"]"#;

/// One word, or several that are passed together.
type WordList<'a> = NonEmptyList<Deferred<'a, Text>>;

keys! {
    /// Words that are passed only with an argument.
    struct ConditionalKeys<'a> {
        /// The argument, which must be there and not false.
        when: Required<Word>,
        /// The words.
        args: Required<WordList<'a>>,
    }
}

/// A part of one word.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    /// The name of the argument whose value stands here.
    Argument(String),
    /// `${principal}`.
    Principal,
}

/// Words that are passed together, or not at all if an argument among them is absent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WordGroup {
    /// A further argument, which must be there and not `false`.
    pub when: Option<String>,
    pub words: Vec<Vec<Piece>>,
}

pub struct Template {
    pub program: String,
    pub arguments: Vec<WordGroup>,
}

/// The elements of `argv`, which can be read only beside the tool's input schema.
pub struct Argv<'a> {
    program: Field<'a>,
    arguments: Vec<Field<'a>>,
}

impl<'a> ValueType<'a> for Argv<'a> {
    type Value = Self;

    fn read(field: Field<'a>) -> Option<Self> {
        let mut elements = field.elements(EXAMPLE)?.into_iter();
        let Some(program) = elements.next() else {
            return field.reject("names no program", format!("write it like `{EXAMPLE}`"));
        };
        Some(Self { program, arguments: elements.collect() })
    }

    fn schema() -> Value {
        let element = json!({ "anyOf": [WordList::schema(), ConditionalKeys::table_schema()] });
        json!({ "type": "array", "items": element, "minItems": 1 })
    }
}

impl Argv<'_> {
    pub fn into_template(self, input_schema: &Value) -> Option<Template> {
        let properties = input_schema.get("properties").and_then(Value::as_object);
        let mut parser = TemplateParser {
            declared: properties.iter().flat_map(|all| all.keys()).map(String::as_str).collect(),
            earlier_words: Vec::new(),
        };
        let program = parser.program(self.program);
        let groups: Vec<_> = self.arguments.iter().map(|element| parser.group(*element)).collect();
        keep_option_credentials_secret(&parser.earlier_words, self.program.reader);
        Some(Template { program: program?, arguments: groups.into_iter().collect::<Option<_>>()? })
    }
}

struct TemplateParser<'a> {
    /// The arguments that the input schema declares.
    declared: Vec<&'a str>,
    /// The words so far. One with a placeholder in it is recorded as empty.
    earlier_words: Vec<String>,
}

impl TemplateParser<'_> {
    fn program(&mut self, field: Field<'_>) -> Option<String> {
        match &self.word(&Deferred::new(field))?[..] {
            [Piece::Text(program)] if !program.trim().is_empty() => Some(program.trim().to_owned()),
            _ => {
                let problem = "must begin with a program that no argument chooses";
                field.reject(problem, "name it in full")
            }
        }
    }

    fn group(&mut self, element: Field<'_>) -> Option<WordGroup> {
        if !element.value().is_table() {
            return Some(WordGroup {
                when: None,
                words: self.words(&element.read::<WordList>()?)?,
            });
        }
        let keys = element.read::<ConditionalKeys>()?;
        keys.check_keys();
        let when = keys.when.read_then(|name, field| self.declared_argument(field, &name))?;
        Some(WordGroup { when: Some(when), words: self.words(&keys.args.read()?)? })
    }

    /// Checks every word, even after one that is wrong.
    fn words(&mut self, elements: &[Deferred<'_, Text>]) -> Option<Vec<Vec<Piece>>> {
        let words: Vec<_> = elements.iter().map(|element| self.word(element)).collect();
        words.into_iter().collect()
    }

    fn word(&mut self, element: &Deferred<'_, Text>) -> Option<Vec<Piece>> {
        const OPTION_HELP: &str = concat!(
            r#"write "--option={NAME}", ["-o", "{NAME}"] or "#,
            r#"`{ when = "NAME", args = ["--option"] }`"#,
        );
        const SCRIPT_HELP: &str =
            r#"pass it behind the script, as in ["sh", "-c", 'wc -l "$1"', "sh", "{NAME}"]"#;
        let field = element.field;
        let text = CallerText::of(&field.expanded_with(&[CallerValue::Name])?);
        let pieces = Vec::from_iter(text.parts().iter().flat_map(|part| match part {
            TextPart::Text(text) => split_pieces(text),
            TextPart::Caller(_) => vec![Piece::Principal],
        }));
        let leading_text = match pieces.first() {
            Some(Piece::Text(text)) => text.as_str(),
            _ => "",
        };
        let mut has_argument = false;
        for piece in &pieces {
            if let Piece::Argument(name) = piece {
                has_argument = true;
                self.declared_argument(field, name)?;
            }
        }
        if has_argument && leading_text.starts_with('-') && !leading_text.contains('=') {
            return field.reject("lets an argument choose an option", OPTION_HELP);
        }
        if has_argument && runs_next_word(&self.earlier_words, leading_text) {
            let problem = "lets an argument choose a program, or puts it into a script";
            return field.reject(problem, SCRIPT_HELP);
        }
        let earlier = if has_argument { String::new() } else { text_for_checks(&pieces) };
        self.earlier_words.push(earlier);
        Some(pieces)
    }

    fn declared_argument(&self, field: Field<'_>, name: &str) -> Option<String> {
        if self.declared.contains(&name) {
            return Some(name.to_owned());
        }
        let help = match nearest(name, self.declared.iter().copied()) {
            Some(known) => format!("did you mean `{known}`?"),
            None => "declare it in `input_schema.properties`, or write `{{NAME}}` for plain braces"
                .to_owned(),
        };
        field.reject(&format!("names the unknown argument `{name}`"), help)
    }
}

/// A word without arguments, as it would be in the gateway's own name.
fn text_for_checks(pieces: &[Piece]) -> String {
    let texts = pieces.iter().map(|piece| match piece {
        Piece::Text(text) => text.as_str(),
        Piece::Argument(_) | Piece::Principal => GATEWAY_NAME,
    });
    texts.collect()
}

/// Only a name in braces is a placeholder, so `{print $1}` and `{}` are text.
fn split_pieces(word: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut text = String::new();
    let mut rest = word;
    while let Some(next) = rest.chars().next() {
        if let Some((name, after)) = strip_name_in(rest, "{{", "}}") {
            text.extend(["{", name, "}"]);
            rest = after;
        } else if let Some((name, after)) = strip_name_in(rest, "{", "}") {
            if !text.is_empty() {
                pieces.push(Piece::Text(std::mem::take(&mut text)));
            }
            pieces.push(Piece::Argument(name.to_owned()));
            rest = after;
        } else {
            text.push(next);
            rest = rest.get(next.len_utf8()..).unwrap_or_default();
        }
    }
    if !text.is_empty() {
        pieces.push(Piece::Text(text));
    }
    pieces
}

/// If `text` begins with a name between `open` and `close`: that name, and the text after `close`.
fn strip_name_in<'a>(text: &'a str, open: &str, close: &str) -> Option<(&'a str, &'a str)> {
    let (name, after) = text.strip_prefix(open)?.split_once(close)?;
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    is_name.then_some((name, after))
}
