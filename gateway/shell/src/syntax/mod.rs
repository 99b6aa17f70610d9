//! Bash's grammar, as a tree and a recursive-descent parser.
//!
//! The parser is our own because its input is hostile. It pays for every token and byte from a
//! [`Budget`](crate::limits::Budget), bounds its depth, and goes on after an error.

mod commands;
mod compounds;
mod cursor;
mod escapes;
mod here_documents;
mod words;

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

pub use cursor::parse;
pub use escapes::unescape;

pub type List = Vec<Chain>;

/// Pipelines joined by `&&` and `||`.
pub struct Chain {
    pub first: Pipeline,
    pub rest: Vec<(Connector, Pipeline)>,
    pub is_background: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Connector {
    And,
    Or,
}

#[derive(Default)]
pub struct Pipeline {
    pub is_negated: bool,
    pub is_timed: bool,
    pub stages: Vec<Stage>,
}

/// One command of a pipeline.
pub struct Stage {
    pub node: Node,
    pub redirects: Vec<Redirect>,
}

pub enum Node {
    Simple(Simple),
    Subshell(List),
    Group(List),
    /// Each condition with its body, and the body of `else`.
    If(Vec<(List, List)>, List),
    While(List, List),
    /// Without `words`, it goes over the positional parameters.
    For {
        name: String,
        words: Option<Vec<Word>>,
        body: List,
    },
    Case(Word, Vec<(Vec<Word>, List)>),
    /// `[[ … ]]`, with its operators as words.
    Test(Vec<Word>),
    /// `(( … ))`, or an arithmetic `for` with its body.
    Arithmetic(Word, List),
    Function(String, Rc<Stage>),
}

#[derive(Default)]
pub struct Simple {
    /// Those before the program.
    pub assignments: Vec<Assignment>,
    pub words: Vec<Word>,
    /// The assignments among the arguments of `export` and its like.
    pub declarations: Vec<Assignment>,
}

pub struct Assignment {
    pub name: String,
    pub subscript: Option<Word>,
    pub appends: bool,
    pub value: Assigned,
}

pub enum Assigned {
    Scalar(Word),
    Array(Vec<Word>),
}

pub struct Redirect {
    /// The `2` of `2>`, or nothing.
    pub descriptor: String,
    pub operator: &'static str,
    pub target: Word,
    /// A here-document's body, which is filled in at the end of the line.
    pub body: Option<Rc<OnceCell<Word>>>,
}

pub type Word = Vec<Part>;

pub enum Part {
    /// Text in which patterns, braces and a tilde are special.
    Bare(String),
    Quoted(String),
    Expansion {
        kind: Box<Expansion>,
        source: Source,
        is_quoted: bool,
    },
}

pub enum Expansion {
    Parameter(Parameter),
    Command(List),
    /// `<( … )`
    ProcessOutput(List),
    /// `>( … )`
    ProcessInput(List),
    /// An extended pattern, such as `@(a|b)`.
    Pattern(Word),
    /// Its value is not worked out, as of arithmetic, but the substitutions within it run.
    Opaque(Word),
}

/// `${name[subscript] operator operand}`
#[derive(Default)]
pub struct Parameter {
    pub name: String,
    pub subscript: Option<String>,
    /// Empty if there is none.
    pub operator: &'static str,
    pub operand: Word,
}

/// A stretch of the text as it is written.
pub struct Source {
    text: Rc<str>,
    range: Range<usize>,
}

impl Source {
    pub fn as_str(&self) -> &str {
        self.text.get(self.range.clone()).unwrap_or_default()
    }
}

/// The length of the variable's name that `text` begins with.
pub fn name_length(text: &str) -> usize {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return 0;
    }
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}
