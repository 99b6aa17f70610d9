//! `argv`: a program's words, with places for a call's arguments.

use serde_json::Value;

use super::launch::runs_next_word;
use crate::field::{Field, nearest};
use crate::program::option_credentials;

const EXAMPLE: &str = r#"["grep", "--regexp={pattern}", "--", "{file}"]"#;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    Argument(String),
}

/// Words that are passed together, or not at all if an argument among them is absent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Words {
    /// A further argument, which must be there and not `false`.
    pub when: Option<String>,
    pub words: Vec<Vec<Piece>>,
}

/// The program, and what follows it.
pub fn read(argv: Field<'_>, schema: &Value) -> Option<(String, Vec<Words>)> {
    let elements = argv.elements(EXAMPLE)?;
    let Some((first, rest)) = elements.split_first() else {
        return argv.reject("names no program", format!("write it like `{EXAMPLE}`"));
    };
    let properties = schema.get("properties").and_then(Value::as_object);
    let known = properties.into_iter().flat_map(|all| all.keys()).map(String::as_str).collect();
    let mut reader = Template { known, before: Vec::new() };
    let program = reader.word(*first).and_then(|pieces| match &pieces[..] {
        [Piece::Text(program)] if !program.trim().is_empty() => Some(program.trim().to_owned()),
        _ => first.reject("must begin with a program that no argument chooses", "name it in full"),
    });
    let groups = Vec::from_iter(rest.iter().map(|element| reader.group(*element)));
    option_credentials(&reader.before).for_each(|secret| argv.reader.keep_secret(secret));
    Some((program?, groups.into_iter().collect::<Option<_>>()?))
}

struct Template<'a> {
    known: Vec<&'a str>,
    /// The words so far. Those with an argument are empty.
    before: Vec<String>,
}

impl Template<'_> {
    fn group(&mut self, element: Field<'_>) -> Option<Words> {
        let (mut when, mut words) = (None, Some(element));
        if element.value().is_table() {
            let mut table = element.table()?;
            let condition = table.require("when");
            words = table.require("args");
            table.finish(&[]);
            when = Some(self.argument(condition?, &condition?.word()?)?);
        }
        let words = Vec::from_iter(words?.list().into_iter().map(|word| self.word(word)));
        Some(Words { when, words: words.into_iter().collect::<Option<_>>()? })
    }

    fn argument(&self, field: Field<'_>, name: &str) -> Option<String> {
        if self.known.contains(&name) {
            return Some(name.to_owned());
        }
        let help = match nearest(name, self.known.iter().copied()) {
            Some(known) => format!("did you mean `{known}`?"),
            None => "declare it in `input_schema.properties`, or write `{{NAME}}` for plain braces"
                .to_owned(),
        };
        field.reject(&format!("names the unknown argument `{name}`"), help)
    }

    fn word(&mut self, field: Field<'_>) -> Option<Vec<Piece>> {
        let pieces = pieces(&field.string()?);
        let lead = match pieces.first() {
            Some(Piece::Text(text)) => text.as_str(),
            _ => "",
        };
        let mut has_argument = false;
        for piece in &pieces {
            if let Piece::Argument(name) = piece {
                has_argument = true;
                self.argument(field, name)?;
            }
        }
        if has_argument && lead.starts_with('-') && !lead.contains('=') {
            let help = r#"write "--option={NAME}", ["-o", "{NAME}"] or `{ when = "NAME", args = ["--option"] }`"#;
            return field.reject("lets an argument choose an option", help);
        }
        if has_argument && runs_next_word(&self.before, lead) {
            let help =
                r#"pass it behind the script, as in ["sh", "-c", 'wc -l "$1"', "sh", "{NAME}"]"#;
            return field
                .reject("lets an argument choose a program, or puts it into a script", help);
        }
        self.before.push(if has_argument { String::new() } else { lead.to_owned() });
        Some(pieces)
    }
}

/// Only a name in braces is an argument, so `{print $1}` and `{}` are text.
fn pieces(word: &str) -> Vec<Piece> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    };
    let (mut pieces, mut text, mut rest) = (Vec::new(), String::new(), word);
    let named = |text: &'_ str, open: &str, close: &str| {
        let (name, _) = text.strip_prefix(open)?.split_once(close)?;
        is_name(name).then(|| (name.to_owned(), open.len() + name.len() + close.len()))
    };
    while let Some(next) = rest.chars().next() {
        let mut taken = next.len_utf8();
        if let Some((name, length)) = named(rest, "{{", "}}") {
            text.extend(["{", &name, "}"]);
            taken = length;
        } else if let Some((name, length)) = named(rest, "{", "}") {
            pieces.extend((!text.is_empty()).then(|| Piece::Text(std::mem::take(&mut text))));
            pieces.push(Piece::Argument(name));
            taken = length;
        } else {
            text.push(next);
        }
        rest = rest.get(taken..).unwrap_or_default();
    }
    pieces.extend((!text.is_empty()).then_some(Piece::Text(text)));
    pieces
}
