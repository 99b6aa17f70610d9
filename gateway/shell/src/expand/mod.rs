//! Turns a word, whose parameters and substitutions have been looked up, into arguments: braces,
//! then splitting, then globs.

mod braces;
mod glob;

pub use braces::expand_braces;
pub use glob::Globber;

use std::mem;

use crate::pattern::push_literal;
use crate::value::{Value, size_of_values};

#[derive(Clone)]
pub enum Piece {
    /// Text that was written without quotes.
    Bare(String),
    /// Quoted text or an expansion. It has several values if it is an array, or `$@`.
    Values { values: Vec<Value>, is_quoted: bool },
}

impl Piece {
    pub fn quoted(value: Value) -> Self {
        Self::Values { values: vec![value], is_quoted: true }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Bare(text) => text.len() + size_of::<Self>(),
            Self::Values { values, .. } => size_of_values(values) + size_of::<Self>(),
        }
    }
}

/// One argument, before globs are expanded.
#[derive(Default)]
pub struct Field {
    pub value: Value,
    /// The text with its quoted wildcards escaped.
    pub pattern: String,
    pub has_wildcard: bool,
    /// A field that holds only `""` is still an argument.
    is_present: bool,
}

impl Field {
    fn push(&mut self, value: &Value, is_quoted: bool) {
        if is_quoted || value.gap.is_some() {
            push_literal(&mut self.pattern, &value.text);
        } else {
            self.pattern.push_str(&value.text);
            self.has_wildcard |= value.text.contains(['*', '?', '[']);
        }
        self.value.push(value);
        self.is_present |= is_quoted || !value.text.is_empty();
    }
}

/// The pieces as one field, as in an assignment.
pub fn concatenate(pieces: &[Piece]) -> Field {
    let mut field = Field::default();
    for piece in pieces {
        match piece {
            Piece::Bare(text) => field.push(&Value::known(text), false),
            Piece::Values { values, is_quoted } => {
                field.push(&Value::joined(values, " "), *is_quoted);
            }
        }
    }
    field
}

/// Splits the pieces into fields, and stops after more than `limit`.
pub fn split(pieces: &[Piece], limit: usize) -> Vec<Field> {
    let mut fields = Vec::new();
    let mut field = Field::default();
    for piece in pieces {
        let (values, is_quoted) = match piece {
            Piece::Bare(text) => {
                field.push(&Value::known(text), false);
                continue;
            }
            Piece::Values { values, is_quoted } => (values, *is_quoted),
        };
        for (index, value) in values.iter().enumerate() {
            if index > 0 {
                end_field(&mut field, &mut fields);
            }
            if is_quoted || value.gap.is_some() {
                field.push(value, is_quoted);
                continue;
            }
            for (index, text) in value.text.split([' ', '\t', '\n']).enumerate() {
                if index > 0 {
                    end_field(&mut field, &mut fields);
                }
                if fields.len() > limit {
                    return fields;
                }
                field.push(&Value { marks: value.marks, ..Value::known(text) }, false);
            }
        }
    }
    end_field(&mut field, &mut fields);
    fields
}

fn end_field(field: &mut Field, fields: &mut Vec<Field>) {
    let field = mem::take(field);
    if field.is_present {
        fields.push(field);
    }
}
