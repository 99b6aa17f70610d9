//! The result of `tools/call`, adapted to the caller's era and otherwise left alone.

use crate::Era;
use crate::json::{JsonError, Object, ObjectWriter, as_array, quote};

pub const RESULT_TYPE: &str = "resultType";
pub const COMPLETE: &str = "complete";
pub const INPUT_REQUIRED: &str = "input_required";
pub const TASK: &str = "task";

#[derive(Debug, thiserror::Error)]
pub enum ResultError {
    #[error("it is not a tool result ({0})")]
    Unreadable(#[from] JsonError),
    #[error("it has the result type {0}, which the gateway does not relay")]
    Incomplete(String),
    #[error("its `content` is not an array")]
    Content,
}

/// The members of `result`, if its type is `kind`. A large result of another type is not parsed.
pub fn of_type<'a>(result: &'a str, kind: &str) -> Option<Object<'a>> {
    if !result.contains(kind) {
        return None;
    }
    Object::parse_valid(result)
        .ok()
        .filter(|members| members.string(RESULT_TYPE).as_deref() == Some(kind))
}

/// A complete tool result, borrowed from its text.
pub struct ToolResult<'a>(Object<'a>);

impl<'a> ToolResult<'a> {
    pub fn parse(json: &'a str) -> Result<Self, ResultError> {
        let result = Object::parse_valid(json)?;
        match result.string(RESULT_TYPE) {
            Some(kind) if kind != COMPLETE => Err(ResultError::Incomplete(quote(&kind))),
            _ if result.present("content").is_some_and(|json| !json.starts_with('[')) => {
                Err(ResultError::Content)
            }
            _ => Ok(Self(result)),
        }
    }

    /// Whether it says that it is complete, as a modern result does.
    pub fn has_type(&self) -> bool {
        self.0.string(RESULT_TYPE).is_some()
    }

    pub fn is_error(&self) -> bool {
        self.0.get("isError") == Some("true")
    }

    /// The content blocks, as JSON text.
    pub fn content(&self) -> Vec<&'a str> {
        self.0.get("content").and_then(as_array).unwrap_or_default()
    }

    pub fn structured(&self) -> Option<&'a str> {
        self.0.get("structuredContent")
    }

    pub fn meta(&self) -> Object<'a> {
        self.0.object("_meta").unwrap_or_default()
    }

    /// The text blocks, joined.
    pub fn text(&self) -> String {
        let text = |block| Object::parse(block).ok()?.string("text");
        self.content().into_iter().filter_map(text).collect::<Vec<_>>().join("\n")
    }

    /// The result as a client of `era` needs it, or `None` if it is right as it stands.
    pub fn adapted(&self, era: Era) -> Option<String> {
        match era {
            Era::Modern if !self.has_type() => {
                Some(self.without(&[RESULT_TYPE]).string(RESULT_TYPE, COMPLETE).finish())
            }
            Era::Modern => None,
            // Legacy clients reject a result whose structured content is not an object.
            Era::Legacy => {
                let structured = self.structured().filter(|json| !json.starts_with('{'))?;
                Some(if self.content().is_empty() {
                    let content = text_content(structured);
                    self.without(&["structuredContent", "content"])
                        .raw("content", &content)
                        .finish()
                } else {
                    self.without(&["structuredContent"]).finish()
                })
            }
        }
    }

    /// The result with a note from the gateway: `key` in `_meta` for programs and, if there is a
    /// `notice`, a last text block for the model.
    pub fn annotated(&self, key: &str, value: &str, notice: Option<&str>) -> String {
        let mut meta = ObjectWriter::default();
        meta.extend(self.meta().members().filter(|(existing, _)| *existing != key));
        let notice = notice.map(text_block);
        let content: Vec<_> = self.content().into_iter().chain(notice.as_deref()).collect();
        self.without(&["content", "_meta"])
            .raw("content", &format!("[{}]", content.join(",")))
            .raw("_meta", &meta.string(key, value).finish())
            .finish()
    }

    /// A writer that holds the result's members except `keys`, with room to add more.
    pub fn without(&self, keys: &[&str]) -> ObjectWriter {
        let bytes = self.0.members().map(|(key, json)| key.len() + json.len() + 4).sum::<usize>();
        let mut out = ObjectWriter::with_capacity(bytes + 32);
        out.extend(self.0.members().filter(|(key, _)| !keys.contains(key)));
        out
    }
}

/// An error result with only text, which clients of both eras show to the model whole.
pub fn tool_error(text: &str, era: Era) -> String {
    finish(ObjectWriter::default().raw("content", &text_content(text)).raw("isError", "true"), era)
}

/// `json` as structured content, and as text for the clients that show only that.
pub fn json_result(json: &str) -> String {
    ObjectWriter::default()
        .raw("content", &text_content(json))
        .raw("structuredContent", json)
        .finish()
}

pub fn text_result(text: &str, era: Era) -> String {
    finish(ObjectWriter::default().raw("content", &text_content(text)), era)
}

fn finish(result: &mut ObjectWriter, era: Era) -> String {
    if era == Era::Modern {
        result.string(RESULT_TYPE, COMPLETE);
    }
    result.finish()
}

fn text_content(text: &str) -> String {
    format!("[{}]", text_block(text))
}

pub fn text_block(text: &str) -> String {
    format!(r#"{{"type":"text","text":{}}}"#, quote(text))
}
