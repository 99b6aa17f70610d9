//! Variables: their assignment and their expansion.

use super::state::{Choices, size_of_choices};
use super::words::{Readings, guess};
use super::{Exit, Walker};
use crate::expand::{Piece, concatenate};
use crate::paths::text_of;
use crate::pattern::Pattern;
use crate::syntax::{Assigned, Assignment, Parameter};
use crate::value::{Stream, Value};

/// A longer value is not trimmed by a pattern, which takes cubic time.
const MAX_TRIMMED_BYTES: usize = 256;

impl Walker<'_> {
    pub(super) fn set_variable(&mut self, name: &str, choices: Choices) {
        self.budget.spend(size_of_choices(&choices));
        self.state.names.set(name, choices);
    }

    /// Notes that `name` has been given a value that is unknown.
    pub(super) fn forget(&mut self, name: &str) {
        let mut value = Value::unknown(&format!("${name}"));
        value.marks.is_never_empty = true;
        self.set_variable(name, vec![vec![value]]);
    }

    /// Returns the assignment as an argument of `export` would show it.
    pub(super) fn assign(&mut self, assignment: &Assignment, input: &Stream) -> Value {
        let Assignment { name, subscript, appends, value } = assignment;
        if let Some(subscript) = subscript {
            self.arithmetic(subscript, input);
        }
        let mut choices = match value {
            Assigned::Scalar(word) => {
                self.scalar(word, input).into_iter().map(|value| vec![value]).collect()
            }
            Assigned::Array(words) => vec![self.arguments(words, input)],
        };
        let mut shown = Value::known(format!("{name}="));
        shown.push(&Value::joined(choices.first().map_or(&[], Vec::as_slice), " "));
        if *appends || subscript.is_some() {
            let earlier = self.lookup(name).and_then(|choices| choices.into_iter().next());
            let is_text = matches!(value, Assigned::Scalar(_)) && subscript.is_none();
            for choice in &mut choices {
                self.budget.spend(earlier.as_deref().map_or(0, crate::value::size_of_values));
                if self.budget.is_spent() {
                    break;
                }
                choice.splice(..0, earlier.iter().flatten().cloned());
                if is_text {
                    *choice = vec![Value::joined(choice, "")];
                }
            }
        }
        self.set_variable(name, choices);
        shown
    }

    pub(super) fn home(&self) -> Value {
        let assigned = self.lookup("HOME").and_then(|choices| choices.into_iter().flatten().next());
        assigned.unwrap_or_else(|| Value::known("~").guessed())
    }

    /// `None` if the value comes from an environment that is unknown.
    fn lookup(&self, name: &str) -> Option<Choices> {
        let one = |value| Some(vec![vec![value]]);
        let folders = |folders: &[super::Place]| {
            Some(Vec::from_iter(folders.iter().map(|folder| vec![folder.to_value()])))
                .filter(|choices| !choices.is_empty())
        };
        let choices = match (name, self.state.names.variable(name)) {
            ("PWD", _) => folders(&self.state.folders),
            ("OLDPWD", _) => folders(&self.state.previous_folders),
            (_, Some(choices)) => Some(choices.clone()),
            ("HOME", _) => one(match self.surroundings.home {
                Some(home) => Value::known(text_of(home)),
                None => Value::known("~").guessed(),
            }),
            ("TMPDIR", _) => one(Value::known("/tmp").guessed()),
            ("IFS", _) => one(Value::known(" \t\n")),
            ("@" | "*", _) => Some(vec![self.state.positional.as_ref()?.to_vec()]),
            _ => {
                let index = name.parse::<usize>().ok()?.checked_sub(1)?;
                one(self.state.positional.as_ref()?.get(index).cloned().unwrap_or_default())
            }
        }?;
        self.budget.spend(size_of_choices(&choices));
        Some(choices)
    }

    /// The elements that the parameter's subscript selects.
    fn elements(&self, parameter: &Parameter) -> Option<Choices> {
        let mut choices = self.lookup(&parameter.name)?;
        let index = parameter.subscript.as_deref().unwrap_or("0");
        if ![index, &parameter.name].iter().any(|selector| ["@", "*"].contains(selector)) {
            let index: usize = index.parse().ok()?;
            for values in &mut choices {
                *values = vec![values.get(index).cloned().unwrap_or_default()];
            }
        }
        Some(choices)
    }

    pub(super) fn parameter(
        &mut self,
        parameter: &Parameter,
        written: &str,
        is_quoted: bool,
        input: &Stream,
    ) -> Readings {
        let mut operand = Readings::new();
        if !parameter.operator.is_empty() {
            self.nested(|walker| {
                operand = walker.readings(&parameter.operand, input);
                Exit::default()
            });
        }
        let operand = operand.into_iter().next().unwrap_or_default();
        let reading = |values| vec![Piece::Values { values, is_quoted }];
        let operator = parameter.operator.trim_start_matches(':');
        let Some(choices) = self.elements(parameter) else {
            if ["-", "=", "+"].contains(&operator) && !operand.is_empty() {
                let mut default = self.default_value(parameter, operand, is_quoted);
                default.push(Piece::quoted(Value::default()));
                default.iter_mut().for_each(guess);
                return vec![default];
            }
            let mut value = Value::unknown(written);
            value.marks.is_never_empty =
                operator == "?" || (operator.is_empty() && self.state.options.refuses_unset);
            return vec![reading(vec![value])];
        };
        let mut readings = Readings::new();
        for mut values in choices {
            let is_empty = values.iter().all(|value| value.text.is_empty());
            let operand_size: usize = operand.iter().map(Piece::size).sum();
            self.budget.spend((operand_size + written.len()) * values.len().max(1));
            readings.push(match operator {
                _ if self.budget.is_spent() => break,
                "-" | "=" if is_empty => self.default_value(parameter, operand.clone(), is_quoted),
                "+" if !is_empty => self.default_value(parameter, operand.clone(), is_quoted),
                "" | "-" | "=" | "+" | "?" => {
                    let is_checked = !["", "+"].contains(&operator);
                    values.iter_mut().for_each(|value| value.marks.is_never_empty |= is_checked);
                    reading(values)
                }
                _ => {
                    let edited = values.iter().map(|value| self.edit(value, operator, &operand));
                    reading(
                        edited.map(|it| it.unwrap_or_else(|| Value::unknown(written))).collect(),
                    )
                }
            });
        }
        readings
    }

    fn default_value(
        &mut self,
        parameter: &Parameter,
        operand: Vec<Piece>,
        is_quoted: bool,
    ) -> Vec<Piece> {
        if parameter.operator.ends_with('=') {
            self.set_variable(&parameter.name, vec![vec![concatenate(&operand).value.guessed()]]);
        }
        let as_value = |piece| match piece {
            Piece::Bare(text) => Piece::Values { values: vec![Value::known(text)], is_quoted },
            Piece::Values { values, is_quoted: inner } => {
                Piece::Values { values, is_quoted: is_quoted || inner }
            }
        };
        operand.into_iter().map(as_value).collect()
    }

    /// Applies `#`, `%` or `/`. `None` if the result is unknown.
    fn edit(&self, value: &Value, operator: &str, operand: &[Piece]) -> Option<Value> {
        let text = value.text.as_str();
        if value.gap.is_some() || text.len() > MAX_TRIMMED_BYTES || !self.budget.has_room() {
            return None;
        }
        let operand = concatenate(operand);
        if operand.value.gap.is_some() || operand.pattern.len() > MAX_TRIMMED_BYTES {
            return None;
        }
        self.budget.spend(text.len() * operand.pattern.len() * text.len().div_ceil(16) + 256);
        if operator.starts_with('/') {
            let edit = operand.value.text.as_str();
            let (from, to) = edit.split_once('/').unwrap_or((edit, ""));
            let is_plain =
                !operand.has_wildcard && !from.is_empty() && !from.starts_with(['#', '%']);
            let count = if operator == "//" { usize::MAX } else { 1 };
            let edited =
                Value { marks: value.marks, ..Value::known(text.replacen(from, to, count)) };
            return is_plain.then_some(edited);
        }
        let pattern = Pattern::new(&operand.pattern)?;
        let trims_start = operator.starts_with('#');
        let mut cuts = (0..=text.len()).filter(|cut| {
            let halves = text.split_at_checked(*cut);
            halves
                .is_some_and(|(start, end)| pattern.matches(if trims_start { start } else { end }))
        });
        let cut = if ["#", "%%"].contains(&operator) { cuts.next() } else { cuts.next_back() };
        Some(match cut {
            Some(cut) if trims_start => value.after(cut),
            Some(cut) => value.slice(0..cut),
            None => value.clone(),
        })
    }
}
