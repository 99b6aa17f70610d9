//! Splits a byte stream into lines, holding no more than a set number of bytes.

/// How much of each end of an overlong line is kept, to tell which message it was.
pub(crate) const EDGE_BYTES: usize = 128;

#[derive(Debug, PartialEq, Eq)]
pub enum Line {
    /// A line within the limit, without its line ending.
    Whole(Vec<u8>),
    /// The first and the last bytes of a line over the limit.
    TooLong { head: Vec<u8>, tail: Vec<u8> },
}

#[derive(Debug)]
pub struct LineSplitter {
    max_bytes: usize,
    /// The current line so far; only its tail once `overflowed_head` is set.
    partial: Vec<u8>,
    overflowed_head: Option<Vec<u8>>,
}

impl LineSplitter {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, partial: Vec::new(), overflowed_head: None }
    }

    /// Takes bytes from the front of `input`, up to the end of the next line if it has one.
    pub fn next(&mut self, input: &mut &[u8]) -> Option<Line> {
        let end = memchr::memchr(b'\n', input);
        let (part, rest) = input.split_at(end.unwrap_or(input.len()));
        *input = rest.get(1..).unwrap_or_default();
        self.partial.extend_from_slice(part);
        if self.overflowed_head.is_none() && self.partial.len() > self.max_bytes {
            self.overflowed_head = Some(self.partial.iter().take(EDGE_BYTES).copied().collect());
        }
        if self.overflowed_head.is_some() {
            self.partial = self.partial.split_off(self.partial.len().saturating_sub(EDGE_BYTES));
        }
        end.map(|_| self.take())
    }

    /// How much of an unfinished line it holds.
    pub fn held_bytes(&self) -> usize {
        self.partial.len()
    }

    /// The last line, if the stream ended without a line ending.
    pub fn finish(&mut self) -> Option<Line> {
        (!self.partial.is_empty()).then(|| self.take())
    }

    fn take(&mut self) -> Line {
        let mut line = std::mem::take(&mut self.partial);
        line.pop_if(|byte| *byte == b'\r');
        match self.overflowed_head.take() {
            Some(head) => Line::TooLong { head, tail: line },
            None => Line::Whole(line),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_do_not_depend_on_how_the_input_is_cut() {
        let long = format!("start{}end", "x".repeat(400));
        let stream = format!("one\r\n\n{long}\ntwo");
        let edge = |bytes: &[u8]| bytes.to_vec();
        let expected = [
            Line::Whole(b"one".into()),
            Line::Whole(Vec::new()),
            Line::TooLong {
                head: edge(&long.as_bytes()[..EDGE_BYTES]),
                tail: edge(&long.as_bytes()[long.len() - EDGE_BYTES..]),
            },
            Line::Whole(b"two".into()),
        ];
        for size in 1..=stream.len() {
            let mut splitter = LineSplitter::new(200);
            let mut lines = Vec::new();
            for mut chunk in stream.as_bytes().chunks(size) {
                lines.extend(std::iter::from_fn(|| splitter.next(&mut chunk)));
                assert!(splitter.partial.len() <= 200);
            }
            lines.extend(splitter.finish());
            assert_eq!(lines, expected, "chunks of {size}");
        }
    }
}
