//! Places that a call can reach, each in one normal form, and the operator's list of them.

use std::net::Ipv4Addr;

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::vocabulary::{OUTWARD_SCHEMES, TOP_LEVEL_DOMAINS};

/// Anything longer is not taken for an address in running text.
const MAX_ADDRESS_BYTES: usize = 8 << 10;

#[derive(Debug, Clone)]
pub enum Address {
    Link(Link),
    /// An e-mail address, in lower case.
    Mailbox(String),
    /// The number of a bank account, a telephone or a wallet, without its punctuation.
    Number(String),
    /// A user, a channel or the like, which only the tool's own service can resolve.
    Name(String),
}

#[derive(Debug, Clone)]
pub struct Link {
    /// The host without `www.`, and any port. For a URL without a host, its scheme.
    pub site: String,
    /// With no `/` at either end.
    pub path: String,
    /// The query and the fragment, with their `?` and `#`, and any user and password.
    pub rest: String,
    /// It leads to a page, and not to a file or to a server's own kind of resource.
    pub is_http: bool,
    /// Following it reaches no other machine, as with `file:`, `about:` or a server's own scheme.
    pub is_local: bool,
}

impl Address {
    /// `None` unless all of `text` is an address by its form alone.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if text.len() > MAX_ADDRESS_BYTES {
            return None;
        }
        if let Some(number) = number(text) {
            return Some(Self::Number(number));
        }
        let has_punctuation = text.bytes().any(|byte| matches!(byte, b'.' | b':' | b'@'));
        if !has_punctuation || text.contains(char::is_whitespace) {
            return None;
        }
        if text.contains("://") || is_host(text.split(['/', '?', '#', ':']).next()?) {
            return Some(Self::Link(Link::parse(text)));
        }
        let mailbox = text.strip_prefix("mailto:").unwrap_or(text);
        let (user, domain) = mailbox.rsplit_once('@')?;
        // As `scp` and git write it.
        if let Some((host, path)) = domain.split_once(':').filter(|(host, _)| is_host(host)) {
            return Some(Self::Link(Link::parse(&format!("ssh://{host}/{path}"))));
        }
        // `@ann` is a name, and `serde@1.0` a version.
        let is_mailbox = (!user.is_empty() || domain.contains('.'))
            && domain.contains(|c: char| c.is_alphabetic() || c == '[')
            && !domain.contains('/');
        is_mailbox.then(|| Self::Mailbox(mailbox.to_lowercase()))
    }

    /// The addresses in running text.
    pub fn find_all(text: &str) -> impl Iterator<Item = Self> {
        let is_telling = |byte| matches!(byte, b'.' | b'@' | b':' | b'+');
        let has_form = move |chunk: &&str| chunk.len() >= 16 || chunk.bytes().any(is_telling);
        chunks(text).filter(has_form).filter_map(Self::parse)
    }

    /// The addresses in the value of a parameter that names recipients. It always gives one.
    pub fn recipients(value: &str) -> Vec<Self> {
        if let Some(number) = number(value) {
            return vec![Self::Number(number)];
        }
        let mut all = Vec::from_iter(Self::find_all(value));
        // Beside an address, other words are a display name unless a separator sets them apart.
        let parts = value.split([',', ';', '\n']).filter(|part| !part.trim().is_empty());
        let names = parts.filter(|part| Self::find_all(part).next().is_none());
        all.extend(names.map(Self::name));
        all
    }

    pub fn name(text: &str) -> Self {
        let name = text.trim().trim_start_matches(['@', '#']).to_lowercase();
        let is_number = name.chars().all(|c| c.is_ascii_digit() || " -()".contains(c));
        let digits = String::from_iter(name.chars().filter(char::is_ascii_digit));
        if is_number && digits.len() >= 9 { Self::Number(digits) } else { Self::Name(name) }
    }

    /// What an approval of this destination is for: the site of a link, or else all of it.
    pub fn key(&self) -> &str {
        match self {
            Self::Link(link) => &link.site,
            Self::Mailbox(key) | Self::Number(key) | Self::Name(key) => key,
        }
    }
}

/// The pieces of running text that could each be an address or a relative link.
pub fn chunks(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split(is_delimiter).filter(|piece| !piece.is_empty());
    let trimmed = pieces.map(|piece| piece.trim_end_matches(['.', ':', '!', '?', '*', '\\']));
    trimmed.map(|piece| piece.trim_start_matches('*')).filter(|piece| !piece.is_empty())
}

fn is_delimiter(c: char) -> bool {
    c.is_whitespace()
        || matches!(c, '"' | '\'' | '`' | '|' | ',' | ';' | '，' | '。')
        || matches!(c, '<' | '>' | '(' | ')' | '[' | ']' | '{' | '}')
}

fn is_host(text: &str) -> bool {
    let Some((name, ending)) = text.rsplit_once('.') else { return false };
    let is_well_formed = || text.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '.');
    let is_known = text.starts_with("www.") || TOP_LEVEL_DOMAINS.has(&ending.to_lowercase());
    (is_known && !name.is_empty() && is_well_formed()) || text.parse::<Ipv4Addr>().is_ok()
}

/// The normal form of an IBAN, an international telephone number or a wallet's address.
fn number(text: &str) -> Option<String> {
    const PUNCTUATION: [char; 4] = [' ', '-', '(', ')'];
    let could_be_one = text.len() <= 64
        && matches!(
            text.trim_start_matches(PUNCTUATION).as_bytes(),
            [b'+' | b'0' | b'A'..=b'Z', ..]
        )
        && text.bytes().filter(u8::is_ascii_digit).count() >= 8;
    if !could_be_one {
        return None;
    }
    let compact = text.replace(PUNCTUATION, "");
    if let Some(digits) = compact.strip_prefix('+') {
        return digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.to_owned());
    }
    let is_iban =
        matches!(compact.as_bytes(), [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', ..])
            && (15..=34).contains(&compact.len())
            && !compact.contains(char::is_lowercase);
    let is_wallet = compact.starts_with("0x") && compact.len() == 42;
    let is_alphanumeric = compact.bytes().all(|byte| byte.is_ascii_alphanumeric());
    ((is_iban || is_wallet) && is_alphanumeric).then(|| compact.to_lowercase())
}

impl Link {
    /// Takes any text for a link. If programs could differ on where it leads, all of it is its
    /// site, which nothing else vouches for, and all of it counts as data too.
    pub fn parse(text: &str) -> Self {
        let text = text.trim();
        let has_scheme = text.contains("://")
            || text.starts_with("file:")
            || ["about:", "data:", "javascript:"].iter().any(|scheme| text.starts_with(scheme));
        let parsed =
            if has_scheme { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        let Some(url) = parsed.ok().filter(|_| !text.contains('\\')) else {
            return Self {
                site: format!("?{text}"),
                path: String::new(),
                rest: text.into(),
                is_http: true,
                is_local: false,
            };
        };
        let site = match url.host_str() {
            Some(_) => url[Position::BeforeHost..Position::AfterPort].trim_start_matches("www."),
            None => &url[..Position::BeforeUsername],
        };
        let user = &url[Position::BeforeUsername..Position::BeforeHost];
        Self {
            site: site.to_owned(),
            path: decoded(url.path().trim_matches('/')),
            rest: decoded(&format!("{}{user}", &url[Position::AfterPath..])),
            is_http: matches!(url.scheme(), "http" | "https"),
            is_local: !OUTWARD_SCHEMES.has(url.scheme()),
        }
    }

    /// All that follows the site.
    pub fn target(&self) -> String {
        format!("{}{}", self.path, self.rest)
    }

    /// The labels of the host that its owner can choose afresh for each request.
    pub fn subdomains(&self) -> &str {
        let host = self.host();
        if host.parse::<Ipv4Addr>().is_ok() {
            return "";
        }
        host.rsplitn(3, '.').nth(2).unwrap_or_default()
    }

    /// The site without its [subdomains](Self::subdomains).
    pub fn domain(&self) -> &str {
        self.site.strip_prefix(self.subdomains()).unwrap_or(&self.site).trim_start_matches('.')
    }

    pub fn is_loopback(&self) -> bool {
        let host = self.host();
        ["localhost", "[::1]"].contains(&host)
            || host.parse().is_ok_and(|ip: Ipv4Addr| ip.is_loopback())
    }

    fn host(&self) -> &str {
        match self.site.rsplit_once(':') {
            Some((host, port)) if port.parse::<u16>().is_ok() => host,
            _ => &self.site,
        }
    }
}

pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The destinations that the operator vouches for.
#[derive(Debug, Clone, Default)]
pub struct AllowList(Vec<Allowed>);

#[derive(Debug, Clone)]
enum Allowed {
    /// A host, with its subdomains, on any port unless one is given.
    Site(String),
    /// Every mailbox at this domain. It begins with `@`.
    MailDomain(String),
    Exactly(String),
}

#[derive(Debug, thiserror::Error)]
#[error("is neither a site, an address, `@DOMAIN` nor a name")]
pub struct BadDestination;

impl AllowList {
    pub fn add(&mut self, entry: &str) -> Result<(), BadDestination> {
        let entry = entry.trim().to_lowercase();
        if entry.is_empty() || entry.contains(['*', '/']) {
            return Err(BadDestination);
        }
        if entry.starts_with('@') && entry.contains('.') {
            self.0.push(Allowed::MailDomain(entry));
            return Ok(());
        }
        // The form does not tell `docs.rs`, a site, from `ann.lee`, a user.
        if !entry.contains(['@', ' ', '#']) {
            self.0.push(Allowed::Site(Link::parse(&entry).site));
        }
        let address = Address::parse(&entry.to_uppercase()).or_else(|| Address::parse(&entry));
        let address = address.unwrap_or_else(|| Address::name(&entry));
        self.0.push(Allowed::Exactly(address.key().to_owned()));
        Ok(())
    }

    pub fn has(&self, address: &Address) -> bool {
        self.0.iter().any(|allowed| match (allowed, address) {
            (Allowed::Site(site), Address::Link(link)) => {
                let is_within = |name: &str| {
                    name.strip_suffix(site).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'))
                };
                !link.site.starts_with('?') && (is_within(&link.site) || is_within(link.host()))
            }
            (Allowed::MailDomain(domain), Address::Mailbox(mailbox)) => {
                // `%` and `!` are old ways to have one domain relay to another.
                let user = mailbox.strip_suffix(domain);
                user.is_some_and(|user| !user.is_empty() && !user.contains(['@', '%', '!']))
            }
            (Allowed::Exactly(key), _) => key == address.key(),
            _ => false,
        })
    }
}
