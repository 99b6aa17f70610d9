//! Writes a request's body.

use base64::Engine;
use base64::engine::DecodePaddingMode;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use toolgate_wire::json::Tree;

use super::style::{self, Pair};
use super::{ArgumentError, CallArgument, NameGuard, query_text};
use crate::media::{self, MediaKind};
use crate::plan::{ArgumentLocation, Body, Slot};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    PAD.with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub struct EncodedBody {
    pub media: String,
    pub bytes: Vec<u8>,
}

/// `None` if the request has no body.
pub fn write(
    body: &Body,
    given: &[CallArgument<'_>],
    guard: &NameGuard<'_>,
) -> Result<Option<EncodedBody>, ArgumentError> {
    let kind = media::kind(&body.media);
    let content = |bytes| Ok(Some(EncodedBody { media: body.media.clone(), bytes }));
    let mut fields = Vec::from_iter(
        given.iter().filter(|one| one.slot.place == ArgumentLocation::Field).copied(),
    );
    let plain = Slot::default();
    let file = Slot { is_file: true, ..Slot::default() };
    if let Some(whole) = given.iter().find(|one| one.slot.place == ArgumentLocation::Body) {
        match whole.value {
            value if kind == MediaKind::Json => return content(value.compact().into()),
            value if value.is_null() => return Ok(None),
            value if whole.slot.is_file => {
                let File { bytes, media, .. } = File::read(whole.argument, value)?;
                return Ok(Some(EncodedBody { media: file_media_type(&body.media, media), bytes }));
            }
            Tree::Object(members) if kind.has_fields() => {
                fields.extend(members.iter().map(|(name, value)| CallArgument {
                    argument: name,
                    slot: if whole.slot.files.contains(name) { &file } else { &plain },
                    value,
                    is_declared: false,
                }));
            }
            value => return content(encoded(whole.argument, &style::text(value), &body.media)?),
        }
    } else if fields.is_empty() && !body.always {
        return Ok(None);
    }
    for field in fields.iter().filter(|field| !field.is_declared) {
        guard.check_field(field.argument, kind)?;
    }
    match kind {
        MediaKind::Json => {
            let members = fields.iter().map(|field| (field.name(), field.value.clone()));
            content(Tree::object(members).compact().into())
        }
        MediaKind::Multipart => multipart(&body.media, &fields, guard).map(Some),
        _ => content(query_text(&form(&fields, guard)?).into()),
    }
}

/// The media type of a body that is a file. If a range such as `image/*` is declared, the caller
/// may name a type within it.
fn file_media_type(declared: &str, given: Option<String>) -> String {
    match declared.split_once('*') {
        Some((family, _)) => given
            .map(|given| media::essence(&given))
            .filter(|given| {
                given.starts_with(family)
                    && media::kind(given) >= MediaKind::Text
                    && !given.contains(',')
            })
            .unwrap_or_else(|| media::BYTES.into()),
        None => declared.to_owned(),
    }
}

fn encoded(argument: &str, text: &str, media: &str) -> Result<Vec<u8>, ArgumentError> {
    match media::charset(media).unwrap_or(encoding_rs::UTF_8).encode(text) {
        (bytes, _, false) => Ok(bytes.into_owned()),
        (_, charset, true) => Err(ArgumentError::Charset(argument.to_owned(), charset.name())),
    }
}

fn form(fields: &[CallArgument<'_>], guard: &NameGuard<'_>) -> Result<Vec<Pair>, ArgumentError> {
    let mut pairs = Vec::new();
    for field in fields {
        let as_json = Slot { media: Some(media::JSON.into()), ..Slot::default() };
        let slot = match field.slot {
            Slot { style: None, media: None, .. } if field.value.is_object() => &as_json,
            Slot { media: Some(media), .. } if media::kind(media) != MediaKind::Json => {
                &Slot::default()
            }
            slot => slot,
        };
        let written = style::pairs(field.name(), slot, field.value, style::encoder(slot))?;
        pairs.extend(guard.checked(field, written)?);
    }
    Ok(pairs)
}

/// A file, or any other part of a multipart body.
struct File {
    bytes: Vec<u8>,
    name: Option<String>,
    media: Option<String>,
}

impl File {
    fn read(argument: &str, value: &Tree) -> Result<Self, ArgumentError> {
        let member = |key| value.get(key).and_then(Tree::as_str).map(String::from);
        let bytes = match (member("text"), member("base64").or(value.as_str().map(String::from))) {
            (Some(text), None) => Some(text.into_bytes()),
            (None, Some(encoded)) => BASE64.decode(encoded.replace(char::is_whitespace, "")).ok(),
            _ => None,
        };
        let media = member("content_type");
        if media.as_ref().is_some_and(|media| media.contains(char::is_control)) {
            return Err(ArgumentError::Control(argument.to_owned()));
        }
        Ok(Self {
            bytes: bytes.ok_or_else(|| ArgumentError::File(argument.to_owned()))?,
            name: member("filename"),
            media,
        })
    }
}

fn multipart(
    media: &str,
    fields: &[CallArgument<'_>],
    guard: &NameGuard<'_>,
) -> Result<EncodedBody, ArgumentError> {
    let mut parts: Vec<(String, File)> = Vec::new();
    for field in fields {
        if field.slot.style.is_some() {
            let pairs = style::pairs(field.name(), field.slot, field.value, str::to_owned)?;
            let pairs = guard.checked(field, pairs)?;
            parts.extend(pairs.into_iter().map(|pair| {
                (pair.name, File { bytes: pair.value.into(), name: None, media: None })
            }));
            continue;
        }
        let items = if let Tree::Array(items) = field.value {
            items
        } else {
            std::slice::from_ref(field.value)
        };
        for item in items.iter().filter(|item| !item.is_null()) {
            parts.push((field.name().to_owned(), part(field, item)?));
        }
    }
    let boundary = loop {
        let boundary = format!("toolgate-{:032x}", fastrand::u128(..));
        if parts
            .iter()
            .all(|(_, part)| memchr::memmem::find(&part.bytes, boundary.as_bytes()).is_none())
        {
            break boundary;
        }
    };
    let mut bytes = Vec::new();
    for (name, part) in parts {
        let filename =
            part.name.map(|name| format!("; filename={}", quoted(&name))).unwrap_or_default();
        let kind = part.media.map(|media| format!("Content-Type: {media}\r\n")).unwrap_or_default();
        let head = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name={}{filename}\r\n{kind}\r\n",
            quoted(&name)
        );
        bytes.extend([head.as_bytes(), &part.bytes, b"\r\n"].concat());
    }
    bytes.extend(format!("--{boundary}--\r\n").bytes());
    Ok(EncodedBody { media: format!("{}; boundary={boundary}", media::essence(media)), bytes })
}

fn part(field: &CallArgument<'_>, item: &Tree) -> Result<File, ArgumentError> {
    let declared = field.slot.media.clone().filter(|media| !media.contains(char::is_control));
    if field.slot.is_file || (!field.is_declared && item.get("filename").is_some()) {
        let File { bytes, name, media } = File::read(field.argument, item)?;
        let media = media.or(declared).unwrap_or_else(|| media::BYTES.into());
        return Ok(File {
            bytes,
            name: name.or_else(|| Some(field.name().into())),
            media: Some(media),
        });
    }
    let media = declared.or(item.as_scalar().is_none().then(|| media::JSON.into()));
    // A string under a JSON type is often JSON already.
    let text = match (style::text(item), media.as_deref().map(media::kind)) {
        (text, Some(MediaKind::Json)) if !toolgate_wire::json::is_valid(&text) => item.compact(),
        (text, _) => text.into_owned(),
    };
    Ok(File { bytes: text.into(), name: None, media })
}

/// Quotes a name for `Content-Disposition` as browsers do, and without the backslash that some
/// servers would read as an escape.
fn quoted(text: &str) -> String {
    let safe = |c: char| {
        if c == '"' || c == '\\' || c.is_ascii_control() {
            format!("%{:02X}", u32::from(c))
        } else {
            c.into()
        }
    };
    format!("\"{}\"", String::from_iter(text.chars().map(safe)))
}
