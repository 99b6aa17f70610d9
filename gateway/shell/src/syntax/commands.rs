//! Lists, pipelines, simple commands and redirections.

use super::cursor::{ParseError, Parsed, Parser, is_delimiter};
use super::{
    Assigned, Assignment, Chain, Connector, List, Node, Pipeline, Redirect, Simple, Stage,
    name_length,
};

const CLOSING_WORDS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];
/// The builtins whose arguments may be assignments.
const DECLARING: [&str; 5] = ["declare", "export", "local", "readonly", "typeset"];
/// The longer of two that begin alike comes first.
const REDIRECTIONS: [&str; 12] =
    ["<<<", "<<-", "<<", "<&", "<>", "<", "&>>", "&>", ">>", ">&", ">|", ">"];

impl Parser<'_> {
    /// The commands up to whatever closes them, which is left for the caller.
    pub fn list(&mut self) -> Parsed<List> {
        self.nested(|parser| {
            let mut list = List::new();
            loop {
                parser.skip_lines();
                if parser.is_at_end_of_list() {
                    return Ok(list);
                }
                let mut chain = parser.chain()?;
                let goes_on = parser.separator(&mut chain);
                list.push(chain);
                if !goes_on {
                    return Ok(list);
                }
            }
        })
    }

    fn is_at_end_of_list(&self) -> bool {
        matches!(self.peek(), None | Some(')'))
            || self.is_at_end_of_arm()
            || CLOSING_WORDS.contains(&self.keyword())
    }

    fn is_at_end_of_arm(&self) -> bool {
        self.sees(";;") || self.sees(";&")
    }

    /// Reads what ends `chain`. False if no further command can follow.
    pub fn separator(&mut self, chain: &mut Chain) -> bool {
        self.skip_blanks();
        chain.is_background = self.eat("&");
        chain.is_background || self.sees("\n") || (!self.is_at_end_of_arm() && self.eat(";"))
    }

    pub fn chain(&mut self) -> Parsed<Chain> {
        let first = self.pipeline()?;
        let mut rest = Vec::new();
        loop {
            self.skip_blanks();
            let connector = if self.eat("&&") {
                Connector::And
            } else if self.eat("||") {
                Connector::Or
            } else {
                return Ok(Chain { first, rest, is_background: false });
            };
            self.skip_lines();
            rest.push((connector, self.pipeline()?));
        }
    }

    pub fn pipeline(&mut self) -> Parsed<Pipeline> {
        self.step()?;
        let mut pipeline = Pipeline::default();
        let mut has_prefix = false;
        loop {
            if self.eat_keyword("!") {
                pipeline.is_negated = !pipeline.is_negated;
            } else if self.eat_keyword("time") {
                self.eat_keyword("-p");
                self.eat_keyword("--");
                pipeline.is_timed = true;
            } else {
                break;
            }
            has_prefix = true;
        }
        if has_prefix && matches!(self.peek(), None | Some('\n' | ';')) {
            return Ok(pipeline);
        }
        loop {
            pipeline.stages.push(self.stage()?);
            self.skip_blanks();
            if self.sees("||") || !(self.eat("|&") || self.eat("|")) {
                return Ok(pipeline);
            }
            self.skip_lines();
        }
    }

    pub fn stage(&mut self) -> Parsed<Stage> {
        self.skip_blanks();
        if let Some(stage) = self.compound()? {
            return Ok(stage);
        }
        match self.keyword() {
            "function" => self.function_with_keyword(),
            "coproc" => self.nested(Self::coprocess),
            "!" | "in" | "]]" => Err(ParseError::Syntax),
            word if CLOSING_WORDS.contains(&word) => Err(ParseError::Syntax),
            _ => self.simple(),
        }
    }

    fn simple(&mut self) -> Parsed<Stage> {
        let mut simple = Simple::default();
        let mut redirects = Vec::new();
        let mut is_declaring = false;
        loop {
            self.skip_blanks();
            let start = self.at;
            let is_first = simple.words.is_empty();
            if let Some(redirect) = self.redirect()? {
                redirects.push(redirect);
            } else if !self.is_at_word() {
                break;
            } else if is_first && let Some(assignment) = self.assignment()? {
                simple.assignments.push(assignment);
            } else if is_declaring && let Some(assignment) = self.assignment()? {
                simple.declarations.push(assignment);
            } else {
                simple.words.push(self.word()?);
                let written = self.since(start);
                is_declaring |= is_first && DECLARING.contains(&written);
                self.skip_blanks();
                let is_alone = is_first && simple.assignments.is_empty() && redirects.is_empty();
                if is_alone && self.eat("(") {
                    self.skip_blanks();
                    self.expect(")")?;
                    return self.function_body(written);
                }
            }
        }
        if simple.words.is_empty() && simple.assignments.is_empty() && redirects.is_empty() {
            return Err(ParseError::Syntax);
        }
        Ok(Stage { node: Node::Simple(simple), redirects })
    }

    fn assignment(&mut self) -> Parsed<Option<Assignment>> {
        let start = self.at;
        let name = self.take(name_length(self.rest()));
        if name.is_empty() {
            return Ok(None);
        }
        let subscript = if self.eat("[") { Some(self.enclosed(Some('['), ']')?) } else { None };
        let appends = self.eat("+=");
        if !appends && !self.eat("=") {
            self.at = start;
            return Ok(None);
        }
        let value =
            if self.eat("(") { self.array()? } else { Assigned::Scalar(self.word_or_none()?) };
        Ok(Some(Assignment { name: name.into(), subscript, appends, value }))
    }

    fn array(&mut self) -> Parsed<Assigned> {
        let mut elements = Vec::new();
        self.skip_lines();
        while !self.eat(")") {
            elements.push(self.word()?);
            self.skip_lines();
        }
        Ok(Assigned::Array(elements))
    }

    pub fn redirect(&mut self) -> Parsed<Option<Redirect>> {
        let length = descriptor_length(self.rest());
        let after = self.rest().get(length..).unwrap_or_default();
        let is_process = after.starts_with("<(") || after.starts_with(">(");
        let operator = REDIRECTIONS.into_iter().find(|operator| after.starts_with(operator));
        let Some(operator) = operator else { return Ok(None) };
        if is_process || (length > 0 && operator.starts_with('&')) {
            return Ok(None);
        }
        let descriptor = self.take(length).to_owned();
        self.take(operator.len());
        self.skip_blanks();
        let start = self.at;
        let target = self.word()?;
        // In `> 2>x`, the `2` belongs to the next redirection.
        let is_descriptor = descriptor_length(self.since(start)) == self.at - start;
        if is_descriptor && !operator.ends_with('&') && self.rest().starts_with(['<', '>']) {
            return Err(ParseError::Syntax);
        }
        let is_document = operator == "<<" || operator == "<<-";
        let body = is_document.then(|| self.await_here_document(&target, operator == "<<-"));
        Ok(Some(Redirect { descriptor, operator, target, body }))
    }

    pub fn is_at_word(&self) -> bool {
        self.peek().is_some_and(|c| !is_delimiter(c)) || self.sees("<(") || self.sees(">(")
    }
}

/// The length of the `2` or `{name}` that may stand before a redirection's operator.
fn descriptor_length(text: &str) -> usize {
    let Some(inner) = text.strip_prefix('{') else {
        return text.bytes().take_while(u8::is_ascii_digit).count();
    };
    let length = name_length(inner);
    if length > 0 && inner.as_bytes().get(length) == Some(&b'}') { length + 2 } else { 0 }
}
