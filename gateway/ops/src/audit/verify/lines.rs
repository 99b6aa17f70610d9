//! Reads a file of any size line by line, whatever its line endings, in UTF-8 or UTF-16.

use std::io::{self, BufRead};

use encoding_rs::{Decoder, UTF_8};
use toolgate_wire::text::strip_bom;

/// Far more than the largest entry takes.
const MAX_LINE_BYTES: usize = 1 << 30;

pub struct Lines<R> {
    input: R,
    /// A byte order mark switches it to UTF-16. `None` at the end of the input.
    decoder: Option<Decoder>,
    decoded: String,
    /// How much of `decoded` has been given out.
    taken: usize,
    /// The last line ended in a carriage return, which a line feed may still belong to.
    is_after_return: bool,
    /// The number of the line that was last given out.
    pub number: usize,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            decoder: Some(UTF_8.new_decoder()),
            decoded: String::new(),
            taken: 0,
            is_after_return: false,
            number: 0,
        }
    }

    /// The next line that is not blank.
    pub fn next_filled(&mut self) -> io::Result<Option<String>> {
        while let Some(line) = self.next_line()? {
            self.number += 1;
            // A tool that ends every file with a newline leaves half a code unit after UTF-16.
            let line = strip_bom(&line).trim_end_matches(char::REPLACEMENT_CHARACTER).trim();
            if !line.is_empty() {
                return Ok(Some(line.to_owned()));
            }
        }
        Ok(None)
    }

    fn next_line(&mut self) -> io::Result<Option<String>> {
        let mut line = String::new();
        loop {
            let rest = self.decoded.get(self.taken..).unwrap_or_default();
            if rest.is_empty() {
                if self.decode_more()? {
                    continue;
                }
                return Ok((!line.is_empty()).then_some(line));
            }
            if std::mem::take(&mut self.is_after_return) && rest.starts_with('\n') {
                self.taken += 1;
                continue;
            }
            let (part, end) = rest.split_at(rest.find(['\r', '\n']).unwrap_or(rest.len()));
            line.push_str(part);
            self.taken += part.len();
            if line.len() > MAX_LINE_BYTES {
                return Err(io::Error::other("it has a line of over 1 GiB"));
            }
            if !end.is_empty() {
                self.taken += 1;
                self.is_after_return = end.starts_with('\r');
                return Ok(Some(line));
            }
        }
    }

    /// Returns false if there is no more.
    fn decode_more(&mut self) -> io::Result<bool> {
        let Some(decoder) = &mut self.decoder else { return Ok(false) };
        let bytes = self.input.fill_buf()?;
        let is_last = bytes.is_empty();
        self.decoded.clear();
        self.taken = 0;
        self.decoded.reserve(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(bytes.len()));
        let (_, read, _) = decoder.decode_to_string(bytes, &mut self.decoded, is_last);
        self.input.consume(read);
        if is_last {
            self.decoder = None;
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_and_their_numbers_do_not_depend_on_the_encoding_or_on_where_a_read_ends() {
        let text = "\u{feff}é1\r\n\r\n2\r3\n \n4";
        let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [text.as_bytes(), &utf16] {
            for size in 1..8 {
                let mut lines = Lines::new(io::BufReader::with_capacity(size, bytes));
                let mut found = Vec::new();
                while let Some(line) = lines.next_filled().unwrap() {
                    found.push(format!("{}:{line}", lines.number));
                }
                assert_eq!(found, ["1:é1", "3:2", "4:3", "6:4"]);
            }
        }
    }
}
