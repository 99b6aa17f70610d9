//! As much of a browser as the gateway's pages need: it keeps cookies, follows redirects and
//! submits forms. It connects to loopback only, and speaks plain HTTP even for an `https` address.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use regex::Regex;
use url::{Position, Url, form_urlencoded};

use super::GIVE_UP;

#[derive(Clone, Default)]
pub struct Browser {
    /// Whom the mock provider signs on.
    user: String,
    /// As in a real browser, a host's ports share its cookies.
    pub cookies: Vec<Cookie>,
    /// The address to connect to for a URL's host and port.
    routes: HashMap<String, String>,
    stops: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Cookie {
    pub host: String,
    pub path: String,
    pub name: String,
    pub value: String,
    /// The whole `Set-Cookie`.
    pub line: String,
}

#[derive(Clone, Debug)]
pub struct Page {
    pub url: Url,
    pub status: u16,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
}

/// A form as it would be sent.
#[derive(Clone, Debug)]
pub struct Form {
    pub action: Url,
    pub fields: Vec<(String, String)>,
}

impl Browser {
    pub fn of(user: &str) -> Self {
        Self { user: user.into(), ..Self::default() }
    }

    /// From now on, requests for `authority`, such as `example.com`, go to `address`.
    pub fn route(&mut self, authority: &str, address: &str) {
        self.routes.insert(authority.into(), address.into());
    }

    /// A redirect to an address that has `part` before its query is returned, and not followed.
    /// So is one that leads off this machine.
    pub fn stopping_at(mut self, part: &str) -> Self {
        self.stops.push(part.into());
        self
    }

    /// Gets `url`, and follows redirects.
    pub fn open(&mut self, url: &str) -> Page {
        let first = self.send("GET", url, &[], "");
        self.follow(first)
    }

    /// Sends the page's form that has `part` in its HTML, and follows redirects.
    #[track_caller]
    pub fn submit(&mut self, page: &Page, part: &str, typed: &[(&str, &str)]) -> Page {
        let mut form = page.form(part);
        typed.iter().for_each(|(name, value)| form.set(name, value));
        self.post(&form, &page.url.origin().ascii_serialization())
    }

    /// Sends a form as a page of `origin` would, and follows redirects.
    pub fn post(&mut self, form: &Form, origin: &str) -> Page {
        let mut body = form_urlencoded::Serializer::new(String::new());
        let body = body.extend_pairs(&form.fields).finish();
        let headers = [("content-type", "application/x-www-form-urlencoded"), ("origin", origin)];
        let first = self.send("POST", form.action.as_str(), &headers, &body);
        self.follow(first)
    }

    /// One request, with the cookies that belong to it.
    pub fn send(&mut self, method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Page {
        let url = Url::parse(url).unwrap();
        let address = self.address_of(&url).unwrap_or_else(|| panic!("{url} is not on loopback"));
        let is_due = |cookie: &&Cookie| {
            Some(&*cookie.host) == url.host_str() && url.path().starts_with(&cookie.path)
        };
        let due = self.cookies.iter().filter(is_due);
        let cookies = Vec::from_iter(due.map(|own| format!("{}={}", own.name, own.value)));
        let cookies = cookies.join("; ");
        let length = body.len().to_string();
        let usual = [
            ("host", url.authority()),
            ("x-user", &self.user),
            ("cookie", &cookies),
            ("content-length", &length),
        ];
        let target = &url[Position::BeforePath..Position::AfterQuery];
        let mut request = format!("{method} {target} HTTP/1.0\r\n");
        for (name, value) in usual.iter().chain(headers).filter(|(_, value)| !value.is_empty()) {
            request += &format!("{name}: {value}\r\n");
        }
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(GIVE_UP)).unwrap();
        stream.write_all(format!("{request}\r\n{body}").as_bytes()).unwrap();
        // The mocks keep a connection open until the other side has closed it.
        let mut bytes = Vec::new();
        while !is_whole(&bytes) {
            let mut chunk = [0; 16 << 10];
            match stream.read(&mut chunk).unwrap() {
                0 => break,
                count => bytes.extend(&chunk[..count]),
            }
        }
        self.receive(url, &String::from_utf8_lossy(&bytes))
    }

    fn receive(&mut self, url: Url, response: &str) -> Page {
        let (head, body) = response.split_once("\r\n\r\n").expect("no response");
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        let mut headers = HashMap::new();
        for (name, value) in head.lines().skip(1).filter_map(|line| line.split_once(':')) {
            if name.eq_ignore_ascii_case("set-cookie") {
                self.keep_cookie(&url, value.trim());
            }
            headers.insert(name.to_lowercase(), value.trim().to_owned());
        }
        Page { url, status, headers, body: body.into() }
    }

    fn keep_cookie(&mut self, url: &Url, line: &str) {
        let mut pairs = line.split(';').filter_map(|pair| pair.trim().split_once('='));
        let (name, value) = pairs.next().unwrap();
        let attributes = HashMap::<_, _>::from_iter(pairs.map(|(k, v)| (k.to_lowercase(), v)));
        let host = url.host_str().unwrap().to_owned();
        let path = attributes.get("path").unwrap_or(&"/").to_string();
        self.cookies.retain(|own| !(own.host == host && own.path == path && own.name == name));
        if !value.is_empty() && attributes.get("max-age") != Some(&"0") {
            let [name, value, line] = [name, value, line].map(String::from);
            self.cookies.push(Cookie { host, path, name, value, line });
        }
    }

    fn follow(&mut self, mut page: Page) -> Page {
        for _ in 0..20 {
            if !(300..400).contains(&page.status) {
                return page;
            }
            let next = page.location();
            let is_stop = self.stops.iter().any(|part| next[..Position::AfterPath].contains(part));
            if is_stop || self.address_of(&next).is_none() {
                return page;
            }
            page = self.send("GET", next.as_str(), &[], "");
        }
        panic!("too many redirects, the last from {}", page.url);
    }

    fn address_of(&self, url: &Url) -> Option<String> {
        let is_loopback =
            url.scheme() == "http" && matches!(url.host_str(), Some("127.0.0.1" | "localhost"));
        let direct = url.port().filter(|_| is_loopback).map(|port| format!("127.0.0.1:{port}"));
        self.routes.get(url.authority()).cloned().or(direct)
    }
}

impl Page {
    /// Where it redirects to.
    #[track_caller]
    pub fn location(&self) -> Url {
        let location = self.headers.get("location");
        self.url.join(location.unwrap_or_else(|| panic!("no redirect: {}", self.text()))).unwrap()
    }

    /// What a person reads.
    pub fn text(&self) -> String {
        let tags = Regex::new(r"(?s)<style.*?</style>|<[^>]*>").unwrap();
        let text = unescape(&tags.replace_all(&self.body, " "));
        Vec::from_iter(text.split_whitespace()).join(" ")
    }

    /// The form that has `part` in its HTML, with the button that has it, or else its first.
    #[track_caller]
    pub fn form(&self, part: &str) -> Form {
        let forms = self.body.split("<form").skip(1);
        let mut forms = forms.map(|rest| rest.split("</form>").next().unwrap());
        let html = forms.find(|html| html.contains(part));
        let html = html.unwrap_or_else(|| panic!("no form with {part:?} in: {}", self.text()));
        let buttons = Vec::from_iter(html.split("<button").skip(1));
        let named =
            buttons.iter().find(|own| own.split("</button>").next().unwrap().contains(part));
        let controls = html.split("<input").skip(1).chain(named.or(buttons.first()).copied());
        let field =
            |tag| Some((attribute(tag, "name")?, attribute(tag, "value").unwrap_or_default()));
        let action = self.url.join(&attribute(html, "action").unwrap_or_default()).unwrap();
        Form { action, fields: controls.filter_map(field).collect() }
    }

    #[track_caller]
    pub fn assert(&self, status: u16, part: &str) {
        let text = self.text();
        let is_as_expected = self.status == status && text.contains(part);
        assert!(is_as_expected, "expected {status} {part:?}, got {} {text}", self.status);
    }
}

impl Form {
    pub fn set(&mut self, name: &str, value: &str) {
        self.fields.retain(|(own, _)| own != name);
        self.fields.push((name.into(), value.into()));
    }
}

fn is_whole(response: &[u8]) -> bool {
    let Some(end) = response.windows(4).position(|bytes| bytes == b"\r\n\r\n") else {
        return false;
    };
    let head = String::from_utf8_lossy(&response[..end]).to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    length.is_some_and(|length| response.len() >= end + 4 + length.parse::<usize>().unwrap())
}

/// An attribute of the tag that `html` begins inside.
fn attribute(html: &str, name: &str) -> Option<String> {
    let (_, rest) = html.split('>').next()?.split_once(&format!(" {name}=\""))?;
    rest.split('"').next().map(unescape)
}

fn unescape(html: &str) -> String {
    let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'"), ("&amp;", "&")];
    entities.iter().fold(html.to_owned(), |text, (entity, plain)| text.replace(entity, plain))
}
