//! Fills a command's template with a call's arguments.
//!
//! A value stays within its word of the command line, and never makes that word an option.

use serde_json::Value;
use toolgate_config::{CommandTool, Piece, WordGroup, spelling};
use toolgate_wire::json::{Object, as_array, as_str};
use toolgate_wire::text::as_integer;

/// Linux takes no longer argument (`MAX_ARG_STRLEN`).
const MAX_WORD_BYTES: usize = 128 << 10;
const MAX_WORDS: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum ArgvError {
    #[error(
        "`{0}` begins with `-`, so the program could take it for an option. \
         For a file, write `./` before it"
    )]
    Option(String),
    #[error("`{0}` holds a NUL character, which no program can be given")]
    Nul(String),
    #[error("`{0}` is too long for a command line")]
    TooLong(String),
    #[error("`{0}` is a list where its command has room for one value")]
    SecondList(String),
}

/// The program's arguments for a call. An argument that is not given takes its schema's default.
pub fn fill(
    tool: &CommandTool,
    principal: &str,
    arguments: &str,
) -> Result<Vec<String>, ArgvError> {
    let given = Object::parse(arguments).unwrap_or_default();
    let value = |name: &str| {
        let default = || tool.input_schema.get("properties")?.get(name)?.get("default");
        let json = given.get(name).map(str::to_owned).or_else(|| default().map(Value::to_string));
        json.filter(|json| json != "null")
    };
    let mut argv = Vec::new();
    for WordGroup { when, words } in &tool.arguments {
        if when.as_ref().is_none_or(|name| value(name).is_some_and(|json| json != "false")) {
            fill_group(words, principal, &value, &mut argv)?;
        }
    }
    Ok(argv)
}

/// Adds a group of words to `argv`. The group is left out if one of its arguments has no value, and
/// repeated for each element if one is a list.
fn fill_group(
    words: &[Vec<Piece>],
    principal: &str,
    value: &impl Fn(&str) -> Option<String>,
    argv: &mut Vec<String>,
) -> Result<(), ArgvError> {
    let mut list: Option<(&str, Vec<String>)> = None;
    for piece in words.iter().flatten() {
        let Piece::Argument(name) = piece else { continue };
        let Some(json) = value(name) else { return Ok(()) };
        match (as_array(&json), &list) {
            (Some(_), Some((first, _))) if first != name => {
                return Err(ArgvError::SecondList(name.clone()));
            }
            (Some(elements), _) if elements.len() > MAX_WORDS => {
                return Err(ArgvError::TooLong(name.clone()));
            }
            (Some(elements), _) => {
                list = Some((name, elements.into_iter().map(Into::into).collect()))
            }
            (None, _) => {}
        }
    }
    // With no list, the group is filled once.
    let (list_name, elements) = list.unwrap_or(("", vec![String::new()]));
    for element in &elements {
        let value =
            |name: &str| if name == list_name { Some(element.clone()) } else { value(name) };
        for word in words {
            argv.push(fill_word(word, principal, value)?);
        }
    }
    Ok(())
}

fn fill_word(
    pieces: &[Piece],
    principal: &str,
    value: impl Fn(&str) -> Option<String>,
) -> Result<String, ArgvError> {
    let mut word = String::new();
    // The argument that stands at the start of the word, if one does.
    let mut leading = None;
    for piece in pieces {
        match piece {
            Piece::Text(text) => word.push_str(text),
            Piece::Principal => word.push_str(&spelling(Some(principal))),
            Piece::Argument(name) => {
                if word.is_empty() && leading.is_none() {
                    leading = Some(name);
                }
                let json = value(name).unwrap_or_default();
                let text = as_str(&json).or_else(|| as_integer(&json).map(Into::into));
                word.push_str(text.as_deref().unwrap_or(&json));
                if word.contains('\0') {
                    return Err(ArgvError::Nul(name.clone()));
                } else if word.len() >= MAX_WORD_BYTES {
                    return Err(ArgvError::TooLong(name.clone()));
                }
            }
        }
    }
    // An empty value counts too, where it uncovers a dash of the template's.
    match leading {
        Some(name) if word.starts_with('-') => Err(ArgvError::Option(name.clone())),
        _ => Ok(word),
    }
}
