//! Cookies, kept in memory as RFC 6265 describes.
//!
//! A jar serves one origin, and its cookies go back only there. So `Domain` and `Secure` have
//! nothing to decide, and no list of public suffixes is needed. A cookie may be a credential, so
//! nothing here can be printed, and [`CookieJar::secrets`] takes it out of errors.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use toolgate_core::Secrets;

const MAX_COOKIES: usize = 50;
/// For one `Set-Cookie`, with its attributes.
const MAX_COOKIE_BYTES: usize = 5 << 10;
/// Servers refuse a request whose headers are much longer.
const MAX_JAR_BYTES: usize = 16 << 10;
const MAX_JARS: usize = 4096;
/// A shorter value is a setting, such as `lang=en`.
const MIN_SECRET_BYTES: usize = 6;
/// A shorter part of a value may be a word.
const MIN_SECRET_PART_BYTES: usize = 16;

/// Clones share their cookies.
#[derive(Clone, Default)]
pub struct CookieJar(Arc<Mutex<Contents>>);

#[derive(Clone, Default)]
struct Contents {
    cookies: Vec<Cookie>,
    /// Those that were replaced or ended last. The response that does so may still echo one.
    former: VecDeque<Cookie>,
    /// Made when an error first needs it, as many servers set a cookie with every response.
    secrets: Option<Secrets>,
}

#[derive(Clone)]
struct Cookie {
    name: String,
    value: String,
    path: String,
    expires: Option<SystemTime>,
}

impl CookieJar {
    pub fn is_empty(&self) -> bool {
        self.0.lock().cookies.is_empty()
    }

    /// Whether it has a cookie, or has had one.
    pub fn has_been_used(&self) -> bool {
        let contents = self.0.lock();
        !contents.cookies.is_empty() || !contents.former.is_empty()
    }

    /// A jar that begins with the same cookies, and shares no later one.
    pub fn fork(&self) -> Self {
        Self(Arc::new(Mutex::new(self.0.lock().clone())))
    }

    /// Takes the cookies of the response to a request for `path`. Over its limits, the jar drops
    /// those that were set longest ago.
    pub fn store(&self, path: &str, headers: &HeaderMap) {
        for line in headers.get_all(SET_COOKIE) {
            let Some(new) = Cookie::parse(line.as_bytes(), path) else { continue };
            let Contents { cookies, former, secrets } = &mut *self.0.lock();
            let is_over = |old: &mut Cookie| {
                (old.name == new.name && old.path == new.path) || !old.is_current()
            };
            former.extend(cookies.extract_if(.., is_over));
            if new.is_current() {
                cookies.push(new);
            }
            while is_too_much(cookies.iter()) {
                former.push_back(cookies.remove(0));
            }
            while is_too_much(former.iter()) {
                former.pop_front();
            }
            *secrets = None;
        }
    }

    /// The values of its cookies, for their removal from a server's errors.
    pub fn secrets(&self) -> Secrets {
        let Contents { cookies, former, secrets } = &mut *self.0.lock();
        let all = cookies.iter().chain(&*former);
        secrets.get_or_insert_with(|| Secrets::new(all.flat_map(Cookie::echoes).collect())).clone()
    }

    /// Adds the cookies for `path` to a request. One that the request has already, from the
    /// configuration or an argument, is not replaced.
    pub fn add_to(&self, path: &str, headers: &mut HeaderMap) {
        let all = &self.0.lock().cookies;
        if all.is_empty() {
            return;
        }
        let mut line = headers.get(COOKIE).map(|own| own.as_bytes().to_vec()).unwrap_or_default();
        let is_given = |name: &str| {
            let mut pairs = line.split(|byte| *byte == b';').map(<[u8]>::trim_ascii);
            pairs.any(|pair| pair.split(|byte| *byte == b'=').next() == Some(name.as_bytes()))
        };
        let is_wanted =
            |one: &&Cookie| one.is_current() && one.covers(path) && !is_given(&one.name);
        let mut wanted = Vec::from_iter(all.iter().filter(is_wanted));
        wanted.sort_by_key(|cookie| std::cmp::Reverse(cookie.path.len()));
        for Cookie { name, value, .. } in wanted {
            let separator = if line.is_empty() { "" } else { "; " };
            line.extend_from_slice(format!("{separator}{name}={value}").as_bytes());
        }
        if !line.is_empty()
            && let Ok(mut value) = HeaderValue::from_bytes(&line)
        {
            value.set_sensitive(true);
            headers.insert(COOKIE, value);
        }
    }
}

impl Cookie {
    fn parse(line: &[u8], request_path: &str) -> Option<Self> {
        if line.len() > MAX_COOKIE_BYTES {
            return None;
        }
        let mut parts = str::from_utf8(line).ok()?.split(';');
        let (name, value) = parts.next()?.split_once('=')?;
        let folder = request_path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let mut path = if folder.is_empty() { "/" } else { folder };
        let mut by_age = None;
        let mut by_date = None;
        for (attribute, value) in parts.filter_map(|part| part.split_once('=')) {
            let value = value.trim();
            match &*attribute.trim().to_ascii_lowercase() {
                "path" if value.starts_with('/') => path = value,
                "max-age" => by_age = value.parse().ok().and_then(after_seconds),
                "expires" => by_date = date(value),
                _ => {}
            }
        }
        let name = name.trim();
        (!name.is_empty()).then(|| Self {
            name: name.to_owned(),
            value: value.trim().to_owned(),
            path: path.to_owned(),
            expires: by_age.or(by_date),
        })
    }

    fn is_current(&self) -> bool {
        self.expires.is_none_or(|expires| SystemTime::now() < expires)
    }

    fn covers(&self, path: &str) -> bool {
        path.strip_prefix(&self.path).is_some_and(|rest| {
            rest.is_empty() || rest.starts_with('/') || self.path.ends_with('/')
        })
    }

    fn bytes(&self) -> usize {
        self.name.len() + self.value.len() + self.path.len()
    }

    /// The forms in which a page may show it: as it was sent, as a framework decodes it, or in the
    /// parts that are left whole when its punctuation is escaped.
    fn echoes(&self) -> Vec<String> {
        let Self { name, value, .. } = self;
        if value.len() < MIN_SECRET_BYTES {
            return Vec::new();
        }
        let decoded = percent_decode_str(value.trim_matches('"')).decode_utf8_lossy();
        let parts = decoded.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
        let long_parts = parts.filter(|part| part.len() >= MIN_SECRET_PART_BYTES);
        // A value that is an ordinary word is removed only after its name.
        let whole = [format!("{name}={value}"), value.clone(), decoded.to_string()];
        long_parts.map(str::to_owned).chain(whole).collect()
    }
}

fn is_too_much<'a>(cookies: impl ExactSizeIterator<Item = &'a Cookie>) -> bool {
    cookies.len() > MAX_COOKIES || cookies.map(Cookie::bytes).sum::<usize>() > MAX_JAR_BYTES
}

fn after_seconds(seconds: i64) -> Option<SystemTime> {
    match u64::try_from(seconds) {
        Ok(seconds @ 1..) => SystemTime::now().checked_add(Duration::from_secs(seconds)),
        _ => Some(SystemTime::UNIX_EPOCH),
    }
}

/// PHP and Java write `01-Jan-1970`, which is none of HTTP's own forms.
fn date(text: &str) -> Option<SystemTime> {
    let parse = httpdate::parse_http_date;
    parse(text).or_else(|_| parse(&text.replace('-', " "))).ok()
}

/// A jar for each owner, with when it was last used.
#[derive(Default)]
pub struct CookieJars(Mutex<HashMap<String, (CookieJar, Instant)>>);

impl CookieJars {
    /// The owner's jar. A `new` one may take the place of the one that has been unused longest.
    pub fn of(&self, owner: &str, new: impl FnOnce() -> CookieJar) -> CookieJar {
        let mut all = self.0.lock();
        if let Some((jar, used)) = all.get_mut(owner) {
            *used = Instant::now();
            return jar.clone();
        }
        if all.len() >= MAX_JARS
            && let Some(oldest) = all.iter().min_by_key(|(_, (_, used))| *used)
        {
            let oldest = oldest.0.clone();
            all.remove(&oldest);
        }
        let jar = new();
        all.insert(owner.to_owned(), (jar.clone(), Instant::now()));
        jar
    }
}
