//! The parser's place in the text, its limits, and how it goes on after an error.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::here_documents::PendingDocument;
use super::{Chain, List, Source};
use crate::Unknown;
use crate::limits::{Budget, MAX_NESTING};

/// The longest reserved word or operator of a test.
const MAX_KEYWORD_BYTES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum ParseError {
    Syntax,
    Limit,
}

pub type Parsed<T> = Result<T, ParseError>;

pub struct Parser<'a> {
    text: &'a str,
    shared: Rc<str>,
    pub at: usize,
    depth: usize,
    pub budget: &'a Budget,
    /// The here-documents whose bodies begin on the next line.
    pub pending: Vec<PendingDocument>,
    pub is_in_substitution: bool,
    pub unknown: BTreeSet<Unknown>,
}

/// The commands of `text`, and what kept any from being read. `depth` is the nesting so far.
pub fn parse(text: &str, depth: usize, budget: &Budget) -> (List, BTreeSet<Unknown>) {
    let mut parser = Parser::new(text, depth, budget);
    let list = parser.program();
    (list, parser.unknown)
}

/// Whether `c` ends a word that is not quoted.
pub fn is_delimiter(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>')
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, depth: usize, budget: &'a Budget) -> Self {
        budget.spend(text.len());
        Self {
            text,
            shared: text.into(),
            at: 0,
            depth,
            budget,
            pending: Vec::new(),
            is_in_substitution: false,
            unknown: BTreeSet::new(),
        }
    }

    /// Reads on after an error. Bash runs the lines before one, and another shell, such as zsh, may
    /// run them all.
    pub fn program(&mut self) -> List {
        let mut list = List::new();
        while !self.budget.is_spent() {
            self.skip_lines();
            if self.peek().is_none() {
                return list;
            }
            let start = self.at;
            match self.chain() {
                Ok(mut chain) => {
                    if !self.separator(&mut chain) && self.peek().is_some() {
                        self.note(ParseError::Syntax);
                    }
                    list.push(chain);
                }
                Err(error) => {
                    self.note(error);
                    list.extend(self.salvage(start));
                }
            }
        }
        self.note(ParseError::Limit);
        list
    }

    /// Takes the first pipeline of a broken chain if that is whole, and otherwise skips a token.
    fn salvage(&mut self, start: usize) -> Option<Chain> {
        self.at = start;
        self.pending.clear();
        if let Ok(first) = self.pipeline()
            && self.at > start
        {
            return Some(Chain { first, rest: Vec::new(), is_background: false });
        }
        self.at = start;
        self.pending.clear();
        if self.take_while(|c| !is_delimiter(c) && !"'\"`".contains(c)).is_empty() {
            self.next();
        }
        None
    }

    pub fn note(&mut self, error: ParseError) {
        self.unknown.insert(Unknown::Syntax);
        if error == ParseError::Limit {
            self.unknown.insert(Unknown::Limit);
        }
    }

    /// Parses text that bash parses only once it gets there, such as that between backquotes. An
    /// error in it fails that one command, so it is no error of the script's syntax.
    pub fn deferred<T>(&mut self, text: &str, parse: impl FnOnce(&mut Parser<'_>) -> T) -> T {
        let mut inner = Parser::new(text, self.depth + 1, self.budget);
        let parsed = parse(&mut inner);
        if inner.unknown.contains(&Unknown::Limit) {
            self.note(ParseError::Limit);
        } else if !inner.unknown.is_empty() {
            self.unknown.insert(Unknown::Code);
        }
        parsed
    }

    /// Every recursion of the parser passes through here.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth >= MAX_NESTING {
            return Err(ParseError::Limit);
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    pub fn step(&self) -> Parsed<()> {
        if self.budget.step(0) { Ok(()) } else { Err(ParseError::Limit) }
    }

    pub fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    pub fn since(&self, start: usize) -> &'a str {
        self.text.get(start..self.at).unwrap_or_default()
    }

    pub fn source_since(&self, start: usize) -> Source {
        Source { text: self.shared.clone(), range: start..self.at }
    }

    pub fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub fn sees(&self, token: &str) -> bool {
        self.rest().starts_with(token)
    }

    pub fn take(&mut self, bytes: usize) -> &'a str {
        let start = self.at;
        self.at = self.text.len().min(start + bytes);
        self.budget.spend(bytes);
        self.since(start)
    }

    pub fn next(&mut self) -> Option<char> {
        let c = self.peek()?;
        self.take(c.len_utf8());
        Some(c)
    }

    pub fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        self.take(rest.find(|c| !test(c)).unwrap_or(rest.len()))
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let is_there = self.sees(token);
        if is_there {
            self.take(token.len());
        }
        is_there
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(ParseError::Syntax) }
    }

    /// The next word as it is written, if it is short enough to be a reserved one.
    pub fn keyword(&self) -> &'a str {
        let rest = self.rest();
        let bytes = rest.bytes().take(MAX_KEYWORD_BYTES + 1);
        let length = bytes.take_while(|byte| !is_delimiter(char::from(*byte))).count();
        let word = rest.get(..length).unwrap_or_default();
        // A line's continuation may follow without a space.
        let is_continued = rest.get(length..).is_some_and(|after| after.starts_with('\n'));
        word.strip_suffix('\\').filter(|_| is_continued).unwrap_or(word)
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.skip_blanks();
        self.keyword() == keyword && self.eat(keyword)
    }

    pub fn expect_keyword(&mut self, keyword: &str) -> Parsed<()> {
        if self.eat_keyword(keyword) { Ok(()) } else { Err(ParseError::Syntax) }
    }

    /// Skips spaces, continuations and a comment, up to the end of the line.
    pub fn skip_blanks(&mut self) {
        self.take_while(|c| c == ' ' || c == '\t');
        while self.eat("\\\n") {
            self.take_while(|c| c == ' ' || c == '\t');
        }
        if self.sees("#") {
            self.take_while(|c| c != '\n');
        }
    }

    pub fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.eat("\n") {
            self.read_here_documents();
            self.skip_blanks();
        }
    }
}
