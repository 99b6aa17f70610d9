//! Compound commands and functions.

use std::rc::Rc;

use super::cursor::{ParseError, Parsed, Parser};
use super::{Chain, List, Node, Part, Pipeline, Stage, Word, name_length};

const UNARY_TESTS: &str = "abcdefghknoprstuvwxzGLNORS";
const BINARY_TESTS: [&str; 13] =
    ["=", "==", "!=", "=~", "-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-nt", "-ot", "-ef"];

impl Parser<'_> {
    /// The compound command that begins here, if one does.
    pub fn compound(&mut self) -> Parsed<Option<Stage>> {
        let node = if self.is_at_arithmetic() {
            Node::Arithmetic(self.arithmetic()?, List::new())
        } else if self.eat("(") {
            let body = self.filled_list()?;
            self.expect(")")?;
            Node::Subshell(body)
        } else if self.eat_keyword("{") {
            Node::Group(self.list_until("}")?)
        } else if self.eat_keyword("if") {
            self.conditional()?
        } else if self.eat_keyword("while") || self.eat_keyword("until") {
            Node::While(self.list_until("do")?, self.list_until("done")?)
        } else if self.eat_keyword("for") || self.eat_keyword("select") {
            self.for_loop()?
        } else if self.eat_keyword("case") {
            self.case()?
        } else if self.eat_keyword("[[") {
            let mut words = Vec::new();
            self.test_expression(&mut words)?;
            self.expect_keyword("]]")?;
            Node::Test(words)
        } else {
            return Ok(None);
        };
        let mut redirects = Vec::new();
        self.skip_blanks();
        while let Some(redirect) = self.redirect()? {
            redirects.push(redirect);
            self.skip_blanks();
        }
        // After a redirection, even `done` is an ordinary word.
        if !redirects.is_empty() && self.is_at_word() {
            return Err(ParseError::Syntax);
        }
        Ok(Some(Stage { node, redirects }))
    }

    fn filled_list(&mut self) -> Parsed<List> {
        let list = self.list()?;
        if list.is_empty() { Err(ParseError::Syntax) } else { Ok(list) }
    }

    fn list_until(&mut self, keyword: &str) -> Parsed<List> {
        let list = self.filled_list()?;
        self.expect_keyword(keyword)?;
        Ok(list)
    }

    fn conditional(&mut self) -> Parsed<Node> {
        let mut branches = vec![(self.list_until("then")?, self.filled_list()?)];
        while self.eat_keyword("elif") {
            branches.push((self.list_until("then")?, self.filled_list()?));
        }
        let otherwise = if self.eat_keyword("else") { self.filled_list()? } else { List::new() };
        self.expect_keyword("fi")?;
        Ok(Node::If(branches, otherwise))
    }

    fn for_loop(&mut self) -> Parsed<Node> {
        self.skip_blanks();
        let start = self.at;
        if self.sees("((") {
            let header = self.arithmetic()?;
            let semicolons = header.iter().map(|part| match part {
                Part::Bare(text) => text.matches(';').count(),
                _ => 0,
            });
            if semicolons.sum::<usize>() != 2 {
                return Err(ParseError::Syntax);
            }
            return Ok(Node::Arithmetic(header, self.loop_body()?));
        }
        self.word()?;
        let name = self.since(start).to_owned();
        self.skip_lines();
        let words = if self.eat_keyword("in") { Some(self.words_of_line()?) } else { None };
        Ok(Node::For { name, words, body: self.loop_body()? })
    }

    fn words_of_line(&mut self) -> Parsed<Vec<Word>> {
        let mut words = Vec::new();
        self.skip_blanks();
        while self.is_at_word() {
            words.push(self.word()?);
            self.skip_blanks();
        }
        Ok(words)
    }

    fn loop_body(&mut self) -> Parsed<List> {
        self.skip_blanks();
        self.eat(";");
        self.skip_lines();
        if self.eat_keyword("{") {
            return self.list_until("}");
        }
        self.expect_keyword("do")?;
        self.list_until("done")
    }

    fn case(&mut self) -> Parsed<Node> {
        self.skip_blanks();
        let subject = self.word()?;
        self.skip_lines();
        self.expect_keyword("in")?;
        self.skip_lines();
        let mut arms = Vec::new();
        while self.keyword() != "esac" {
            arms.push((self.case_patterns()?, self.list()?));
            if !(self.eat(";;&") || self.eat(";;") || self.eat(";&")) {
                break;
            }
            self.skip_lines();
        }
        self.expect_keyword("esac")?;
        Ok(Node::Case(subject, arms))
    }

    fn case_patterns(&mut self) -> Parsed<Vec<Word>> {
        self.eat("(");
        let mut patterns = Vec::new();
        loop {
            self.skip_blanks();
            patterns.push(self.word()?);
            self.skip_blanks();
            if self.eat(")") {
                return Ok(patterns);
            }
            self.expect("|")?;
        }
    }

    fn test_expression(&mut self, words: &mut Vec<Word>) -> Parsed<()> {
        loop {
            self.test_term(words)?;
            let Some(operator) = ["&&", "||"].into_iter().find(|operator| self.eat(operator))
            else {
                return Ok(());
            };
            words.push(vec![Part::Quoted(operator.into())]);
        }
    }

    fn test_term(&mut self, words: &mut Vec<Word>) -> Parsed<()> {
        self.skip_lines();
        while self.keyword() == "!" && !self.sees("!(") {
            words.push(self.word()?);
            self.skip_lines();
        }
        if self.eat("(") {
            self.nested(|parser| parser.test_expression(words))?;
            self.expect(")")?;
            self.skip_lines();
            return Ok(());
        }
        let letter = self.keyword().strip_prefix('-').filter(|letter| letter.len() == 1);
        words.push(self.test_operand()?);
        if letter.is_some_and(|letter| UNARY_TESTS.contains(letter)) {
            words.push(self.test_operand()?);
        } else if let Some(operator) = self.binary_test() {
            words.push(vec![Part::Quoted(operator.into())]);
            self.skip_blanks();
            words.push(if operator == "=~" { self.regex()? } else { self.test_operand()? });
        } else {
            return Ok(());
        }
        self.skip_lines();
        Ok(())
    }

    fn binary_test(&mut self) -> Option<&'static str> {
        let comparison = ["<", ">"].into_iter().find(|operator| self.eat(operator));
        comparison.or_else(|| BINARY_TESTS.into_iter().find(|test| self.eat_keyword(test)))
    }

    fn test_operand(&mut self) -> Parsed<Word> {
        if self.keyword() == "]]" {
            return Err(ParseError::Syntax);
        }
        let word = self.word()?;
        self.skip_blanks();
        Ok(word)
    }

    pub fn function_with_keyword(&mut self) -> Parsed<Stage> {
        self.expect_keyword("function")?;
        self.skip_blanks();
        let start = self.at;
        self.word()?;
        let name = self.since(start);
        self.skip_blanks();
        let before_parentheses = self.at;
        if self.eat("(") {
            self.skip_blanks();
            if !self.eat(")") {
                self.at = before_parentheses;
            }
        }
        self.function_body(name)
    }

    pub fn function_body(&mut self, name: &str) -> Parsed<Stage> {
        self.skip_lines();
        let body = self.compound()?.ok_or(ParseError::Syntax)?;
        Ok(Stage { node: Node::Function(name.into(), Rc::new(body)), redirects: Vec::new() })
    }

    pub fn coprocess(&mut self) -> Parsed<Stage> {
        self.expect_keyword("coproc")?;
        self.skip_blanks();
        let mut stage = self.compound()?;
        if stage.is_none() {
            // Only a compound command can be given a name.
            let start = self.at;
            self.take(name_length(self.rest()));
            self.skip_blanks();
            stage = self.compound()?;
            if stage.is_none() {
                self.at = start;
            }
        }
        let stage = stage.map_or_else(|| self.stage(), Ok)?;
        let first = Pipeline { stages: vec![stage], ..Pipeline::default() };
        let chain = Chain { first, rest: Vec::new(), is_background: true };
        Ok(Stage { node: Node::Subshell(vec![chain]), redirects: Vec::new() })
    }
}
