//! Here-documents, whose bodies follow the line that opens them.

use std::cell::OnceCell;
use std::mem;
use std::rc::Rc;

use super::cursor::Parser;
use super::{Part, Word};

pub struct PendingDocument {
    delimiter: String,
    /// A quoted delimiter turns off all expansions in the body.
    is_quoted: bool,
    strips_tabs: bool,
    body: Rc<OnceCell<Word>>,
}

impl Parser<'_> {
    /// The place where the body will be, once the line has ended.
    pub fn await_here_document(&mut self, target: &Word, strips_tabs: bool) -> Rc<OnceCell<Word>> {
        let delimiter = String::from_iter(target.iter().map(|part| match part {
            Part::Bare(text) | Part::Quoted(text) => text,
            Part::Expansion { source, .. } => source.as_str(),
        }));
        let is_quoted = target
            .iter()
            .any(|part| matches!(part, Part::Quoted(_) | Part::Expansion { is_quoted: true, .. }));
        let body = Rc::new(OnceCell::new());
        self.pending.push(PendingDocument {
            delimiter,
            is_quoted,
            strips_tabs,
            body: body.clone(),
        });
        body
    }

    pub fn read_here_documents(&mut self) {
        for document in mem::take(&mut self.pending) {
            let text = self.lines_of(&document);
            let body = if document.is_quoted {
                vec![Part::Quoted(text)]
            } else {
                self.deferred(&text, |parser| {
                    let mut body = Word::new();
                    if let Err(error) = parser.quoted(&mut body, None) {
                        parser.note(error);
                    }
                    body
                })
            };
            document.body.get_or_init(|| body);
        }
    }

    /// As in bash, the end of the text also ends a document.
    fn lines_of(&mut self, document: &PendingDocument) -> String {
        let mut text = String::new();
        let mut line_start = 0;
        while self.peek().is_some() {
            if document.strips_tabs {
                self.take_while(|c| c == '\t');
            }
            // `EOF)` ends both the document and the substitution around it.
            self.budget.spend(document.delimiter.len() / 64);
            if self.budget.is_spent() {
                break;
            }
            let after_delimiter = self.rest().strip_prefix(&document.delimiter);
            if self.is_in_substitution && after_delimiter.is_some_and(|rest| rest.starts_with(')'))
            {
                self.take(document.delimiter.len());
                break;
            }
            let line = self.take_while(|c| c != '\n');
            self.eat("\n");
            text.push_str(line);
            let backslashes = line.bytes().rev().take_while(|byte| *byte == b'\\').count();
            if !document.is_quoted && backslashes % 2 == 1 {
                text.pop();
            } else if text.get(line_start..) == Some(&document.delimiter) {
                text.truncate(line_start);
                break;
            } else {
                text.push('\n');
                line_start = text.len();
            }
        }
        text
    }
}
