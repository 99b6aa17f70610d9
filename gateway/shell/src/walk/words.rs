//! Expands words, and walks the substitutions in them.

use super::{Exit, Walker};
use crate::expand::{Field, Globber, Piece, concatenate, expand_braces, split};
use crate::limits::MAX_WORDS;
use crate::syntax::{Expansion, List, Part, Word};
use crate::value::{Content, Stream, Value};

/// What a glob's match is charged, so that globs stop expanding while their matches can still be
/// followed up.
const STEPS_PER_MATCH: usize = 8;
/// The words that one variable or substitution may be split into.
const MAX_FIELDS: usize = 16 * MAX_WORDS;

/// The ways in which a word may expand, when its variables may have several values.
pub type Readings = Vec<Vec<Piece>>;

impl Walker<'_> {
    /// A word with several readings gives the arguments of them all.
    pub(super) fn arguments(&mut self, words: &[Word], input: &Stream) -> Vec<Value> {
        let mut arguments = Vec::new();
        for word in words {
            for pieces in self.readings(word, input) {
                let variants = expand_braces(pieces.clone(), &self.budget).unwrap_or_else(|| {
                    self.reach_limit();
                    vec![vec![Piece::quoted(concatenate(&pieces).value.guessed())]]
                });
                for variant in variants {
                    let fields = split(&self.expand_tilde(variant), MAX_FIELDS);
                    if fields.len() > MAX_FIELDS {
                        self.reach_limit();
                    }
                    fields.into_iter().for_each(|field| self.glob(field, &mut arguments));
                }
            }
        }
        arguments
    }

    /// The values that `word` may have where it is neither split nor globbed.
    pub(super) fn scalar(&mut self, word: &Word, input: &Stream) -> Vec<Value> {
        let readings = self.readings(word, input).into_iter();
        readings.map(|pieces| concatenate(&self.expand_tilde(pieces)).value).collect()
    }

    pub(super) fn readings(&mut self, word: &Word, input: &Stream) -> Readings {
        let parts = Vec::from_iter(word.iter().map(|part| self.part(part, input)));
        let count = parts.iter().map(Vec::len).max().unwrap_or(1);
        let mut readings = Readings::new();
        // The parts take their readings in step, which is right for a variable that is used twice.
        for index in 0..count {
            if index > 0 && !self.budget.has_half() {
                break;
            }
            let chosen = parts.iter().filter_map(|part| part.get(index).or(part.last()));
            let mut pieces = Vec::from_iter(chosen.flatten().cloned());
            if !self.budget.step(pieces.iter().map(Piece::size).sum()) {
                break;
            }
            if count > 1 {
                pieces.iter_mut().for_each(guess);
            }
            readings.push(pieces);
        }
        readings
    }

    fn part(&mut self, part: &Part, input: &Stream) -> Readings {
        let (kind, written, is_quoted) = match part {
            _ if self.budget.is_spent() => return Readings::new(),
            Part::Bare(text) => return vec![vec![Piece::Bare(text.clone())]],
            Part::Quoted(text) => return vec![vec![Piece::quoted(Value::known(text))]],
            Part::Expansion { kind, source, is_quoted } => (kind, source.as_str(), *is_quoted),
        };
        let values = match kind.as_ref() {
            Expansion::Parameter(parameter) => {
                return self.parameter(parameter, written, is_quoted, input);
            }
            Expansion::Command(list) => self.substitute(list, written, input),
            Expansion::ProcessOutput(list) | Expansion::ProcessInput(list) => {
                let output = self.in_subshell(|walker| walker.list(list, input)).output;
                self.process_substitutions += 1;
                let pipe = Value::known(format!("/dev/fd/{}", 62 + self.process_substitutions));
                self.save(&pipe, output);
                vec![pipe]
            }
            Expansion::Pattern(inner) => {
                self.arithmetic(inner, input);
                // `*` matches all that the pattern does, and more.
                return vec![vec![
                    Piece::Bare("*".into()),
                    Piece::quoted(Value::default().guessed()),
                ]];
            }
            Expansion::Opaque(inner) => {
                self.arithmetic(inner, input);
                vec![Value::unknown(written)]
            }
        };
        vec![vec![Piece::Values { values, is_quoted }]]
    }

    /// Walks the substitutions in a word whose value is not worked out.
    pub(super) fn arithmetic(&mut self, word: &Word, input: &Stream) {
        self.nested(|walker| {
            walker.readings(word, input);
            Exit::default()
        });
    }

    fn substitute(&mut self, list: &List, written: &str, input: &Stream) -> Vec<Value> {
        let output = self.in_subshell(|walker| walker.list(list, input)).output;
        let mut values = match output.content {
            Content::Text(text) => vec![text.slice(0..text.text.trim_end_matches('\n').len())],
            Content::Names(names) => names,
            Content::Nothing | Content::Unknown => vec![Value::unknown(written)],
        };
        values.iter_mut().for_each(|value| value.marks.is_download |= output.is_download);
        values
    }

    fn expand_tilde(&mut self, mut pieces: Vec<Piece>) -> Vec<Piece> {
        let Some(Piece::Bare(text)) = pieces.first() else { return pieces };
        let Some(after) = text.strip_prefix('~') else { return pieces };
        let (user, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
        let folder = match user {
            "" => self.home(),
            "+" => Value::known("."),
            "-" => Value::unknown("~-"),
            _ => Value::known(format!("~{user}")).guessed(),
        };
        let rest = Piece::Bare(rest.into());
        pieces.splice(..1, [Piece::quoted(folder), rest]);
        pieces
    }

    fn glob(&mut self, mut field: Field, arguments: &mut Vec<Value>) {
        if !self.budget.step(0) {
            return;
        }
        let is_lone_bracket = !field.value.text.contains(['*', '?', ']']);
        if !field.has_wildcard || is_lone_bracket || ["[", "[["].contains(&&*field.value.text) {
            return arguments.push(field.value);
        }
        field.value.marks.is_whole_folder = field.pattern.rsplit('/').next() == Some("*");
        let marks = field.value.marks;
        match self.glob_matches(&field).filter(|matches| !matches.is_empty()) {
            Some(matches) => {
                self.budget.reserve(matches.len() * STEPS_PER_MATCH);
                self.budget.spend(matches.iter().map(String::len).sum());
                arguments
                    .extend(matches.into_iter().map(|path| Value { marks, ..Value::known(path) }));
            }
            None => {
                let mut pattern = field.value;
                pattern.marks.is_pattern = true;
                arguments.push(pattern);
            }
        }
    }

    fn glob_matches(&self, field: &Field) -> Option<Vec<String>> {
        if field.value.gap.is_some() || field.value.marks.is_found {
            return None;
        }
        let folder = match self.state.folders.as_slice() {
            _ if field.pattern.starts_with('/') => std::path::Path::new("/"),
            [only] if !only.is_pattern => only.on_disk()?,
            _ => return None,
        };
        let globber = Globber {
            files: self.surroundings.files,
            budget: &self.budget,
            matches_hidden: self.state.options.globs_hidden,
        };
        globber.matches(folder, &field.pattern)
    }
}

pub fn guess(piece: &mut Piece) {
    if let Piece::Values { values, .. } = piece {
        values.iter_mut().for_each(|value| value.marks.is_guess = true);
    }
}
