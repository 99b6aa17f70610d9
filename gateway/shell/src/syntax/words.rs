//! Words: quoting, parameters and substitutions.

use std::mem;

use super::cursor::{ParseError, Parsed, Parser, is_delimiter};
use super::{Expansion, List, Parameter, Part, Word, name_length, unescape};

/// The longer of two that begin alike comes first.
const PARAMETER_OPERATORS: [&str; 14] =
    [":-", ":=", ":?", ":+", "-", "=", "?", "+", "##", "#", "%%", "%", "//", "/"];
const SPECIAL_PARAMETERS: &str = "@*#?-$!0123456789";

pub fn push_quoted(word: &mut Word, text: &str) {
    match word.last_mut() {
        Some(Part::Quoted(last)) => last.push_str(text),
        _ => word.push(Part::Quoted(text.into())),
    }
}

fn push_bare(word: &mut Word, text: &str) {
    match word.last_mut() {
        Some(Part::Bare(last)) => last.push_str(text),
        _ => word.push(Part::Bare(text.into())),
    }
}

impl Parser<'_> {
    pub fn word(&mut self) -> Parsed<Word> {
        if self.is_at_word() { self.word_or_none() } else { Err(ParseError::Syntax) }
    }

    /// A word that may be empty, as after the `=` of an assignment.
    pub fn word_or_none(&mut self) -> Parsed<Word> {
        self.step()?;
        let mut word = Word::new();
        while let Some(c) = self.peek() {
            let start = self.at;
            let opens = self.rest().as_bytes().get(1) == Some(&b'(');
            let kind = match c {
                '<' | '>' | '?' | '*' | '+' | '@' | '!' if opens => {
                    self.take(2);
                    match c {
                        '<' => Expansion::ProcessOutput(self.substitution()?),
                        '>' => Expansion::ProcessInput(self.substitution()?),
                        _ => Expansion::Pattern(self.enclosed(Some('('), ')')?),
                    }
                }
                _ if is_delimiter(c) => break,
                _ => {
                    self.unquoted_part(&mut word)?;
                    continue;
                }
            };
            word.push(self.expansion(kind, start, false)?);
        }
        Ok(word)
    }

    /// The right side of `=~`, in which `|` and groups need no quotes.
    pub fn regex(&mut self) -> Parsed<Word> {
        let start = self.at;
        let mut word = Word::new();
        while let Some(c) = self.peek().filter(|c| !is_delimiter(*c) || "(|".contains(*c)) {
            self.unquoted_part(&mut word)?;
            if c == '(' {
                word.extend(self.enclosed(Some('('), ')')?);
                push_bare(&mut word, ")");
            }
        }
        if ["", "]]"].contains(&self.since(start)) { Err(ParseError::Syntax) } else { Ok(word) }
    }

    /// Reads up to and over the `close` that pairs with an opening just read.
    pub fn enclosed(&mut self, open: Option<char>, close: char) -> Parsed<Word> {
        self.nested(|parser| {
            let mut word = Word::new();
            let mut depth = 0_usize;
            loop {
                let c = parser.peek().ok_or(ParseError::Syntax)?;
                if c == close && depth == 0 {
                    parser.next();
                    return Ok(word);
                }
                if close == '}' && (parser.sees("<(") || parser.sees(">(")) {
                    let start = parser.at;
                    parser.take(2);
                    let kind = Expansion::ProcessOutput(parser.substitution()?);
                    word.push(parser.expansion(kind, start, false)?);
                    continue;
                }
                depth = depth + usize::from(Some(c) == open) - usize::from(c == close);
                parser.unquoted_part(&mut word)?;
            }
        })
    }

    /// Reads one character, quotation or expansion.
    fn unquoted_part(&mut self, word: &mut Word) -> Parsed<()> {
        let start = self.at;
        match self.next() {
            Some('\\') => match self.next() {
                Some('\n') => {}
                escaped => push_quoted(word, escaped.unwrap_or('\\').encode_utf8(&mut [0; 4])),
            },
            Some('\'') => {
                push_quoted(word, self.take_while(|c| c != '\''));
                self.expect("'")?;
            }
            Some('"') => self.quoted(word, Some('"'))?,
            Some('$') if self.eat("\"") => self.quoted(word, Some('"'))?,
            Some('$') if self.eat("'") => push_quoted(word, &unescape(self.until_unescaped('\'')?)),
            Some('$') => self.dollar(word, start, false)?,
            Some('`') => word.push(self.backquoted(start, false)?),
            _ => {
                self.take_while(char::is_alphanumeric);
                push_bare(word, self.since(start));
                return Ok(());
            }
        }
        self.step()
    }

    /// Reads text in double quotes, or without an `end` the body of a here-document.
    pub fn quoted(&mut self, word: &mut Word, end: Option<char>) -> Parsed<()> {
        if end.is_some() && self.peek() == end {
            push_quoted(word, "");
        }
        loop {
            let text = self.take_while(|c| !matches!(c, '\\' | '$' | '`') && Some(c) != end);
            if !text.is_empty() {
                push_quoted(word, text);
            }
            let start = self.at;
            match self.next() {
                c if c == end => return Ok(()),
                Some('$') => self.dollar(word, start, true)?,
                Some('`') => word.push(self.backquoted(start, true)?),
                Some(_) if self.eat("\n") => {}
                Some(_) => {
                    let escapes = self.rest().starts_with(|c| "\\$`".contains(c) || Some(c) == end);
                    push_quoted(word, if escapes { self.take(1) } else { "\\" });
                }
                None => return Err(ParseError::Syntax),
            }
        }
    }

    /// The text up to `end`, which is skipped.
    fn until_unescaped(&mut self, end: char) -> Parsed<&str> {
        let start = self.at;
        loop {
            self.take_while(|c| c != end && c != '\\');
            let text = self.since(start);
            if self.next().ok_or(ParseError::Syntax)? == end {
                return Ok(text);
            }
            self.next();
        }
    }

    /// Reads what follows the `$` at `start`.
    fn dollar(&mut self, word: &mut Word, start: usize, is_quoted: bool) -> Parsed<()> {
        let kind = if self.is_at_arithmetic() {
            Expansion::Opaque(self.arithmetic()?)
        } else if self.eat("(") {
            Expansion::Command(self.substitution()?)
        } else if self.eat("[") {
            Expansion::Opaque(self.enclosed(Some('['), ']')?)
        } else if self.eat("{") {
            self.braced_parameter()?
        } else if let Some(name) = self.parameter_name() {
            Expansion::Parameter(Parameter { name, ..Parameter::default() })
        } else {
            push_quoted(word, "$");
            return Ok(());
        };
        word.push(self.expansion(kind, start, is_quoted)?);
        Ok(())
    }

    fn expansion(&self, kind: Expansion, start: usize, is_quoted: bool) -> Parsed<Part> {
        self.step()?;
        Ok(Part::Expansion { kind: Box::new(kind), source: self.source_since(start), is_quoted })
    }

    fn parameter_name(&mut self) -> Option<String> {
        let is_special = self.rest().starts_with(|c| SPECIAL_PARAMETERS.contains(c));
        let length = if is_special { 1 } else { name_length(self.rest()) };
        (length > 0).then(|| self.take(length).to_owned())
    }

    fn braced_parameter(&mut self) -> Parsed<Expansion> {
        // In `${$(…)}`, the second `$` names no parameter.
        let is_nested = ["$(", "${", "$'", "$["].iter().any(|opening| self.sees(opening));
        let name = if is_nested { None } else { self.parameter_name() };
        let mut subscript = None;
        if self.eat("[") {
            subscript = Some(self.take_while(|c| c.is_ascii_digit() || "@*".contains(c)).into());
            if !self.eat("]") {
                return Ok(Expansion::Opaque(self.enclosed(None, '}')?));
            }
        }
        let operator = PARAMETER_OPERATORS.into_iter().find(|operator| self.eat(operator));
        let operand = self.enclosed(None, '}')?;
        Ok(match name {
            Some(name) if operator.is_some() || operand.is_empty() => {
                let operator = operator.unwrap_or_default();
                Expansion::Parameter(Parameter { name, subscript, operator, operand })
            }
            _ => Expansion::Opaque(operand),
        })
    }

    /// The commands after `$(`, `<(` or `>(`.
    fn substitution(&mut self) -> Parsed<List> {
        // The bodies of the outer line's here-documents begin only after that line.
        let outer = mem::take(&mut self.pending);
        let was_in_substitution = mem::replace(&mut self.is_in_substitution, true);
        let list = self.list();
        self.is_in_substitution = was_in_substitution;
        let unread = mem::replace(&mut self.pending, outer);
        self.pending.extend(unread);
        let list = list?;
        self.expect(")")?;
        Ok(list)
    }

    fn backquoted(&mut self, start: usize, is_quoted: bool) -> Parsed<Part> {
        let mut code = String::new();
        let mut chars = self.until_unescaped('`')?.chars().peekable();
        let is_escapable = |c: &char| "\\$`".contains(*c) || (is_quoted && *c == '"');
        while let Some(c) = chars.next() {
            code.push(if c == '\\' { chars.next_if(is_escapable).unwrap_or(c) } else { c });
        }
        let list = self.nested(|parser| Ok(parser.deferred(&code, |inner| inner.program())))?;
        self.expansion(Expansion::Command(list), start, is_quoted)
    }

    /// Whether a `((` here is closed by `))`. If not, it opens two subshells. Looking ahead once
    /// keeps the parser from trying both, which would take exponential time.
    pub fn is_at_arithmetic(&self) -> bool {
        let Some(inner) = self.rest().strip_prefix("((") else { return false };
        let mut bytes = inner.bytes();
        let mut depth = 0_usize;
        while let Some(byte) = bytes.next() {
            match byte {
                b'\\' => _ = bytes.next(),
                b'\'' | b'"' | b'`' => _ = bytes.find(|other| *other == byte),
                b'(' => depth += 1,
                b')' if depth == 0 => break,
                b')' => depth -= 1,
                _ => {}
            }
        }
        self.budget.spend(inner.len() - bytes.len());
        bytes.next() == Some(b')')
    }

    pub fn arithmetic(&mut self) -> Parsed<Word> {
        self.expect("((")?;
        let expression = self.enclosed(Some('('), ')')?;
        self.expect(")")?;
        Ok(expression)
    }
}
