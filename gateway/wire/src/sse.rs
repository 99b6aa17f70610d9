//! Server-Sent Events, as far as MCP uses them: the data of `message` and `error` events, and what
//! a client needs in order to resume a stream.

/// A comment, which clients skip and proxies count as traffic.
pub const KEEP_ALIVE: &str = ": keep-alive\n\n";

/// A `message` event with `json` as its data.
pub fn event(json: String) -> String {
    format!("event: message\ndata: {}\n\n", crate::json::single_line(json))
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("an event is over the size limit")]
pub struct EventTooLarge;

/// Decodes a stream that arrives in chunks, holding no more than `max_bytes` of an event.
#[derive(Debug, Default)]
pub struct Decoder {
    max_bytes: usize,
    line: Vec<u8>,
    data: Vec<u8>,
    /// The current event has a name other than `message` or `error`, so its data is not returned.
    is_other_event: bool,
    /// The current event is the `endpoint` event of the older HTTP+SSE transport.
    is_endpoint: bool,
    /// The id of the current event.
    id: Option<Vec<u8>>,
    /// The id of the last complete event that had one, for `Last-Event-ID`.
    pub last_id: Option<Vec<u8>>,
    /// How long the server wants a client to wait before it reconnects.
    pub retry: Option<std::time::Duration>,
    /// The URL to which a client of the HTTP+SSE transport posts its messages.
    pub endpoint: Option<Vec<u8>>,
    /// The last line ended in CR, so an LF that follows belongs to it.
    after_cr: bool,
}

impl Decoder {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, ..Self::default() }
    }

    /// A decoder for the stream that resumes this one.
    pub fn resumed(self) -> Self {
        Self { last_id: self.last_id, retry: self.retry, ..Self::new(self.max_bytes) }
    }

    /// Takes bytes from the front of `input`, up to the end of the next event that has data.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Vec<u8>>, EventTooLarge> {
        while !input.is_empty() {
            if std::mem::take(&mut self.after_cr) {
                *input = input.strip_prefix(b"\n").unwrap_or(input);
            }
            let end = memchr::memchr2(b'\n', b'\r', input).unwrap_or(input.len());
            let (part, rest) = input.split_at(end);
            if self.data.len() + self.line.len() + part.len() > self.max_bytes {
                return Err(EventTooLarge);
            }
            self.line.extend_from_slice(part);
            *input = rest.get(1..).unwrap_or_default();
            if let Some(ending) = rest.first() {
                self.after_cr = *ending == b'\r';
                if let Some(data) = self.end_line() {
                    return Ok(Some(data));
                }
            }
        }
        Ok(None)
    }

    /// How much of an unfinished event it holds.
    pub fn held_bytes(&self) -> usize {
        self.data.len() + self.line.len()
    }

    fn end_line(&mut self) -> Option<Vec<u8>> {
        let line = std::mem::take(&mut self.line);
        let line = line.strip_prefix(crate::text::BOM.as_bytes()).unwrap_or(&line);
        if line.is_empty() {
            return self.end_event();
        }
        if let Some(data) = line.strip_prefix(b"data:") {
            if !self.data.is_empty() {
                self.data.push(b'\n');
            }
            self.data.extend_from_slice(data.strip_prefix(b" ").unwrap_or(data));
        } else if let Some(name) = line.strip_prefix(b"event:") {
            self.is_other_event = !matches!(name.trim_ascii(), b"" | b"message" | b"error");
            self.is_endpoint = name.trim_ascii() == b"endpoint";
        } else if let Some(id) = line.strip_prefix(b"id:") {
            self.id = Some(id.trim_ascii().to_vec());
        } else if let Some(time) = line.strip_prefix(b"retry:") {
            let millis = str::from_utf8(time.trim_ascii()).ok().and_then(|time| time.parse().ok());
            self.retry = millis.map(std::time::Duration::from_millis).or(self.retry);
        }
        None
    }

    /// Returns the event's data, if it is a `message` or `error` event and has any.
    fn end_event(&mut self) -> Option<Vec<u8>> {
        let data = std::mem::take(&mut self.data);
        let is_other_event = std::mem::take(&mut self.is_other_event);
        self.last_id = self.id.take().or(self.last_id.take());
        if std::mem::take(&mut self.is_endpoint) {
            self.endpoint = Some(data);
            return None;
        }
        (!is_other_event && !data.is_empty()).then_some(data)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_events_do_not_depend_on_how_the_input_is_cut() {
        let stream = "\u{feff}data: 1\n\n: note\r\nid: 4\r\ndata:\r\n\r\nevent: ping\ndata: no\n\n\
                      event: message\r\ndata:[2,\r\ndata: 3]\r\n\r\ndata: 4\r\rdata: unfinished\n";
        for size in 1..=stream.len() {
            let mut decoder = Decoder::new(100);
            let mut events = Vec::new();
            for mut chunk in stream.as_bytes().chunks(size) {
                while let Some(data) = decoder.next(&mut chunk).unwrap() {
                    events.push(String::from_utf8(data).unwrap());
                }
            }
            assert_eq!(events, ["1", "[2,\n3]", "4"], "chunks of {size}");
        }
    }

    #[test]
    fn many_short_lines_count_toward_the_limit() {
        let stream = "data: 12345\n".repeat(50);
        assert_eq!(Decoder::new(100).next(&mut stream.as_bytes()), Err(EventTooLarge));
    }
}
