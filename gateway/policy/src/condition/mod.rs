//! A rule's `when`: a CEL expression, checked and compiled at load, with a bounded cost.

mod arguments;
mod arithmetic;
mod cost;
mod credential_files;
mod credential_names;
mod evaluate;
mod functions;
mod paths_and_urls;
mod prepare;
mod sql;
mod variables;

use std::sync::Arc;

pub use arguments::ArgumentUse;
use cel::IdedExpr;
pub use cost::{Cost, CostError};
pub use credential_files::CredentialFileSearch;
pub use evaluate::{Evaluator, Unevaluable};
use prepare::Prepared;
use regex::Regex;

use crate::HistoryPattern;

const MAX_SOURCE_BYTES: usize = 4096;
const MAX_DEPTH: u16 = 32;

#[derive(Debug, thiserror::Error)]
pub enum ConditionError {
    #[error("it is longer than {MAX_SOURCE_BYTES} bytes")]
    TooLong,
    #[error("{0}")]
    Syntax(String),
    #[error("there is no {kind} `{name}`")]
    Unknown { kind: &'static str, name: String, known: Vec<&'static str> },
    #[error("the pattern of `matches` must be a string literal")]
    DynamicPattern,
    #[error("the pattern of `matches` does not compile: {0}")]
    Pattern(String),
    #[error(
        "`succeeded` takes a tool's name or a glob in quotes, as in `succeeded(\"git__review\")`"
    )]
    HistoryPattern,
    #[error("`sql` takes a text and a dialect in quotes, as in `sql(args.query, \"postgres\")`")]
    SqlDialect,
}

#[derive(Debug, Clone)]
pub struct Condition {
    source: String,
    /// Rewritten to meter its cost and to use `patterns`.
    program: IdedExpr,
    patterns: Arc<[Regex]>,
    reads: Reads,
    /// The variables that it may read. Only these are built for an evaluation.
    variables: Vec<&'static str>,
    arguments: Vec<ArgumentUse>,
    history: Vec<HistoryPattern>,
}

/// What a condition looks at, besides the tool and the principal's name and groups.
#[derive(Debug, Clone, Copy, Default)]
struct Reads {
    /// The call's own arguments, or those of the run's earlier calls.
    arguments: bool,
    /// `shell.hazards`.
    hazards: bool,
    /// Those arguments in any other way, or what the guard makes of them.
    details: bool,
    labels: bool,
    /// What the guard makes of the call, or the traits of the run.
    guard: bool,
    /// The client, the run's id or the time.
    call_context: bool,
}

impl Condition {
    pub fn compile(source: &str) -> Result<Self, ConditionError> {
        Self::compile_with(source, |_| {})
    }

    /// `rewrite` may change the parsed expression before its names are checked.
    fn compile_with(source: &str, rewrite: fn(&mut IdedExpr)) -> Result<Self, ConditionError> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(ConditionError::TooLong);
        }
        let parser = functions::environment().parser().max_recursion_depth(MAX_DEPTH);
        let mut program =
            parser.enable_optional_syntax(false).parse(source).map_err(|failure| {
                let first = failure.errors.first();
                ConditionError::Syntax(first.map_or_else(String::new, |error| {
                    let what = error.msg.split(" expecting ").next().unwrap_or_default();
                    let (line, column) = error.pos;
                    format!("{what} (line {line}, column {column} of the condition)")
                }))
            })?;
        let arguments = arguments::uses(&program);
        rewrite(&mut program);
        let Prepared { reads, patterns, history } = prepare::prepare(&mut program)?;
        let mut variables: Vec<_> = prepare::VARIABLES
            .into_iter()
            .map(|(name, _)| name)
            .filter(|name| source.contains(name))
            .collect();
        if !history.is_empty() {
            variables.push(prepare::HISTORY);
        }
        Ok(Self {
            source: source.to_owned(),
            program,
            patterns: patterns.into(),
            reads,
            variables,
            arguments,
            history,
        })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn reads_hazards(&self) -> bool {
        self.reads.hazards
    }

    /// Whether it reads the arguments of this call or of earlier ones, other than by their hazards.
    pub fn reads_call_details(&self) -> bool {
        self.reads.details
    }

    pub fn reads_labels(&self) -> bool {
        self.reads.labels
    }

    pub fn reads_guard(&self) -> bool {
        self.reads.guard
    }

    /// Whether it has the same value for every call of one tool by one principal, so that it can
    /// be evaluated without a call.
    pub fn is_standing(&self) -> bool {
        !(self.reads.arguments || self.reads.labels || self.reads.guard || self.reads.call_context)
    }

    /// The globs that it gives to `succeeded`.
    pub fn history_patterns(&self) -> &[HistoryPattern] {
        &self.history
    }

    pub fn argument_uses(&self) -> &[ArgumentUse] {
        &self.arguments
    }
}

impl serde::Serialize for Condition {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.source.serialize(serializer)
    }
}
