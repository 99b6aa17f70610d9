//! The kinds of media type that are written or read differently.

pub const JSON: &str = "application/json";
pub const FORM: &str = "application/x-www-form-urlencoded";
pub const MULTIPART: &str = "multipart/form-data";
pub const BYTES: &str = "application/octet-stream";

/// In order of preference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MediaKind {
    Json,
    Form,
    Multipart,
    /// Such as `*/*`, which leaves the choice to the sender.
    Any,
    Text,
    Binary,
}

impl MediaKind {
    /// Whether a body of this kind is made of named fields.
    pub fn has_fields(self) -> bool {
        matches!(self, Self::Json | Self::Form | Self::Multipart)
    }
}

/// The media type in lower case, without parameters.
pub fn essence(media: &str) -> String {
    media.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn parameter<'a>(media: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = media.split(';').skip(1).filter_map(|pair| pair.split_once('='));
    pairs
        .find(|(key, _)| key.trim().eq_ignore_ascii_case(name))
        .map(|(_, value)| value.trim().trim_matches('"'))
}

pub fn charset(media: &str) -> Option<&'static encoding_rs::Encoding> {
    encoding_rs::Encoding::for_label(parameter(media, "charset")?.as_bytes())
}

pub fn kind(media: &str) -> MediaKind {
    const TEXTS: [&str; 9] =
        ["xml", "yaml", "ndjson", "jsonl", "json-seq", "javascript", "graphql", "sql", "sdp"];
    let essence = essence(media);
    let (family, subtype) = essence.split_once('/').unwrap_or(("application", &essence));
    match family {
        _ if subtype == "json" || subtype.ends_with("+json") || subtype.contains("-json-1") => {
            MediaKind::Json
        }
        _ if essence == FORM => MediaKind::Form,
        "multipart" => MediaKind::Multipart,
        "*" | "application" if subtype == "*" => MediaKind::Any,
        "text" => MediaKind::Text,
        _ if TEXTS.iter().any(|ending| subtype.ends_with(ending)) => MediaKind::Text,
        _ => MediaKind::Binary,
    }
}
