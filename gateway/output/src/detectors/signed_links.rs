//! The parts of presigned links that look like credentials, and without which a link is useless.
//!
//! Such a link opens one object for a limited time, and handing it over is what its tool is for.
//! The key's id in it is no secret, and the key itself is not there. Only the parameters of the
//! signature are spared, so a credential anywhere else in the link is still found.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

// The text may be raw JSON, where `/`, `&` and `=` can be escaped, or HTML with `&amp;`.
const LINK: &str = r#"(?i-u:https?):(?:\\*/){2}(?:[^\s"<>\\]|\\+[/u])*"#;
const PARAMETER: &str = r"(?:[?&;]|\\u0026)(?<name>[A-Za-z-]+)(?:=|\\u003[dD])
    (?<value>[A-Za-z0-9_%.~+/=@-]*)";

/// These name the key that signed: an access key's id, or a service account's address.
const SIGNERS: [&str; 4] =
    ["x-amz-credential", "awsaccesskeyid", "x-goog-credential", "googleaccessid"];
const SIGNATURES: [&str; 4] = ["x-amz-signature", "x-goog-signature", "signature", "sig"];
/// Like a signature, these are random text in which a key's prefix can occur by chance.
const OPAQUE: [&str; 2] = ["x-amz-security-token", "policy"];
/// In a shorter value that is too unlikely. An RSA signature has 344 characters.
const MIN_OPAQUE_BYTES: usize = 300;
/// Services that sign a link with a JWT for that one object: what their links have before the
/// query, and the parameter. In any other link, a JWT may well be someone's access token.
const OBJECT_TOKENS: [(&str, &str); 5] = [
    (".githubusercontent.com/", "jwt"),
    ("/object/sign/", "token"),
    ("/object/upload/sign/", "token"),
    ("/render/image/sign/", "token"),
    ("/_layouts/15/download.aspx", "tempauth"),
];

/// What a parameter's value is to its link.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Signer,
    Opaque,
    ObjectToken,
}

/// The values of the signing parameters in a text, in order.
pub struct SignedLinks(Vec<(Range<usize>, Role)>);

impl SignedLinks {
    pub fn in_text(text: &str) -> Self {
        static PATTERNS: LazyLock<Option<(Regex, Regex)>> = LazyLock::new(|| {
            let parameter = RegexBuilder::new(PARAMETER).ignore_whitespace(true).build();
            Regex::new(LINK).ok().zip(parameter.ok())
        });
        let mut values = Vec::new();
        if let Some((links, parameters)) = &*PATTERNS {
            for link in links.find_iter(text) {
                values.extend(signing_values(parameters, link.as_str(), link.start()));
            }
        }
        Self(values)
    }

    /// Whether a link needs the `matched` text, which begins at `start`.
    pub fn need(&self, start: usize, matched: &str) -> bool {
        let index = self.0.partition_point(|(value, _)| value.end <= start);
        match self.0.get(index) {
            Some((value, role)) if value.start <= start && start + matched.len() <= value.end => {
                match role {
                    Role::Signer => {
                        let is_key_id = matched.starts_with("AKIA") || matched.starts_with("ASIA");
                        is_key_id || matched.ends_with(".gserviceaccount.com")
                    }
                    Role::Opaque => value.start < start && value.len() >= MIN_OPAQUE_BYTES,
                    Role::ObjectToken => matched.starts_with("eyJ"),
                }
            }
            _ => false,
        }
    }
}

/// The signing values of a `link` that begins at `offset`. One without a signature has none.
fn signing_values(parameters: &Regex, link: &str, offset: usize) -> Vec<(Range<usize>, Role)> {
    let Some((location, _)) = link.split_once('?') else { return Vec::new() };
    let location = location.replace('\\', "");
    let token = OBJECT_TOKENS.iter().find(|(part, _)| location.contains(part));
    let mut values = Vec::new();
    let mut is_signed = false;
    for parameter in parameters.captures_iter(link) {
        let Some((name, value)) = parameter.name("name").zip(parameter.name("value")) else {
            continue;
        };
        let is_among =
            |names: &[&str]| names.iter().any(|one| one.eq_ignore_ascii_case(name.as_str()));
        let role = if is_among(&SIGNERS) {
            Role::Signer
        } else if is_among(&SIGNATURES) || is_among(&OPAQUE) {
            Role::Opaque
        } else if token.is_some_and(|(_, own)| is_among(&[own])) {
            Role::ObjectToken
        } else {
            continue;
        };
        is_signed |= role == Role::ObjectToken || is_among(&SIGNATURES);
        values.push((offset + value.start()..offset + value.end(), role));
    }
    if is_signed { values } else { Vec::new() }
}
