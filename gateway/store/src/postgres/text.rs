//! Lets a `TEXT` column hold any string.
//!
//! PostgreSQL's text cannot hold a NUL, which a caller can put in a tool's name. So U+0001 is an
//! escape: a NUL is stored as U+0001 `0`, and U+0001 itself as U+0001 `1`. Every parameter and
//! every column passes through here, so no statement can forget it.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, FromSqlOwned, IsNull, ToSql, Type, to_sql_checked};

use super::connection::Param;

pub type ConversionError = Box<dyn Error + Send + Sync>;

/// A parameter that is escaped if the statement takes it as text or as an array of text.
#[derive(Debug)]
pub struct Escaped<'a>(pub Param<'a>);

/// A column that is unescaped if it is text.
pub struct Unescaped<T>(pub T);

impl ToSql for Escaped<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, ConversionError> {
        let start = out.len();
        if let IsNull::Yes = self.0.to_sql_checked(kind, out)? {
            return Ok(IsNull::Yes);
        }
        let written = out.get(start..).unwrap_or_default();
        if *kind == Type::TEXT && needs_escape(written) {
            let text = escape(str::from_utf8(written)?);
            out.truncate(start);
            return text.to_sql(kind, out);
        }
        if *kind == Type::TEXT_ARRAY {
            let items = Vec::<Option<&str>>::from_sql(kind, written)?;
            if items.iter().flatten().any(|text| needs_escape(text.as_bytes())) {
                let items = Vec::from_iter(items.into_iter().map(|text| text.map(escape)));
                out.truncate(start);
                return items.to_sql(kind, out);
            }
        }
        Ok(IsNull::No)
    }

    /// The parameter within checks the type.
    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<T: FromSqlOwned> FromSql<'_> for Unescaped<T> {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, ConversionError> {
        if *kind == Type::TEXT && needs_escape(raw) {
            let text = unescape(str::from_utf8(raw)?);
            return T::from_sql(kind, text.as_bytes()).map(Self);
        }
        T::from_sql(kind, raw).map(Self)
    }

    fn from_sql_null(kind: &Type) -> Result<Self, ConversionError> {
        T::from_sql_null(kind).map(Self)
    }

    fn accepts(kind: &Type) -> bool {
        T::accepts(kind)
    }
}

fn needs_escape(text: &[u8]) -> bool {
    memchr::memchr2(0, 1, text).is_some()
}

fn escape(text: &str) -> String {
    text.replace('\u{1}', "\u{1}1").replace('\0', "\u{1}0")
}

fn unescape(text: &str) -> String {
    text.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}")
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWKWARD: [&str; 5] = ["", "plain", "nul\0", "\u{1}0\u{1}1", "\0\u{1}\u{1}\0é"];

    fn sent(param: Param<'_>, kind: &Type) -> Vec<u8> {
        let mut out = BytesMut::from("before");
        Escaped(param).to_sql(kind, &mut out).unwrap();
        out.strip_prefix(b"before").unwrap().to_vec()
    }

    fn received(raw: &[u8]) -> String {
        assert!(!raw.contains(&0));
        Unescaped::from_sql(&Type::TEXT, raw).unwrap().0
    }

    #[test]
    fn any_text_is_sent_without_a_nul_and_comes_back_whole() {
        for text in AWKWARD {
            assert_eq!(received(&sent(&text, &Type::TEXT)), text);
        }
        let array = sent(&Vec::from(AWKWARD), &Type::TEXT_ARRAY);
        let items = Vec::<&str>::from_sql(&Type::TEXT_ARRAY, &array).unwrap();
        assert_eq!(Vec::from_iter(items.iter().map(|item| received(item.as_bytes()))), AWKWARD);
    }
}
