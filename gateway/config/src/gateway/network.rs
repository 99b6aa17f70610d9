//! Where the gateway listens, and how it is reached.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use ipnet::IpNet;
use serde_json::Value;
use url::Url;

use crate::reader::types::{List, string_schema};
use crate::reader::{DefaultValue, Field, Keys, Required, ValueType, defaults, keys};
use crate::{Diagnostic, Place, Principals, Severity};

keys! {
    pub struct NetworkKeys<'a> {
        /// The address and port to serve on. Any but loopback needs authentication.
        listen: SocketAddr = (Ipv4Addr::LOCALHOST, 8700).into(),
        /// What clients put before /mcp, as behind a proxy.
        public_url: PublicUrl,
        /// Addresses or ranges whose X-Forwarded-For is believed.
        proxies: List<IpNet>,
        tls: TlsKeys<'a>,
    }
}

keys! {
    /// TLS on both listeners.
    pub struct TlsKeys<'a> {
        /// The certificate chain, in PEM form.
        cert: Required<PathBuf>,
        /// The certificate's private key, in PEM form.
        key: Required<PathBuf>,
    }
}

#[derive(Debug)]
pub struct Network {
    pub listen: SocketAddr,
    /// What clients put before `/mcp`.
    pub public_url: Option<Url>,
    /// The proxies whose `X-Forwarded-For` is believed.
    pub proxies: Vec<IpNet>,
    pub tls: Option<Tls>,
    public_access: Option<PublicAccess>,
}

/// The setting that opens the gateway to other machines.
#[derive(Debug)]
struct PublicAccess {
    reason: &'static str,
    place: Place,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl Default for Network {
    fn default() -> Self {
        defaults(|table| Self::read(&table.keys()))
    }
}

impl Network {
    pub(crate) fn read(keys: &NetworkKeys<'_>) -> Self {
        let mut network = Self {
            listen: keys.listen.read(),
            public_url: keys.public_url.read(),
            proxies: keys.proxies.read().unwrap_or_default(),
            tls: keys.tls.read().and_then(Tls::read),
            public_access: None,
        };
        if let Some(field) = keys.listen.key.field()
            && !network.listen.ip().is_loopback()
        {
            let reason = "`listen` is not a loopback address";
            network.public_access = Some(PublicAccess { reason, place: field.place() });
            let has_https_proxy =
                network.public_url.as_ref().is_some_and(|url| url.scheme() == "https");
            if !keys.tls.is_given() && !has_https_proxy {
                let warning =
                    Diagnostic::warning("keys and calls will cross the network in the clear")
                        .help("add `[tls]`, or name a proxy's https address in `public_url`");
                field.reader.report(warning.at(&field.place()));
            }
        } else if let Some(field) = keys.public_url.field() {
            let reason = "`public_url` is set";
            network.public_access = Some(PublicAccess { reason, place: field.place() });
        }
        network
    }

    /// The problem with a gateway that other machines can call without a credential.
    pub(crate) fn check_authentication(
        &self,
        principals: &Principals,
        severity: Severity,
    ) -> Option<Diagnostic> {
        if !principals.is_open() {
            return None;
        }
        let PublicAccess { reason, place } = self.public_access.as_ref()?;
        let message = format!("{reason}, and callers are not authenticated");
        let help = "make a key with `toolgate keys add NAME`, or add `[auth]`";
        Some(Diagnostic::new(severity, message).at(place).help(help))
    }

    /// The public URL, with no slash at its end.
    pub fn base(&self) -> Option<&str> {
        self.public_url.as_ref().map(|url| url.as_str().trim_end_matches('/'))
    }
}

impl Tls {
    fn read(keys: TlsKeys<'_>) -> Option<Self> {
        let cert = keys.cert.read();
        let key = keys.key.read();
        keys.check_keys();
        let key = key?;
        keys.table.reader.keep_secret_file(key.clone());
        Some(Self { cert: cert?, key })
    }
}

/// An IP address, or `localhost`, with a port.
impl ValueType<'_> for SocketAddr {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        // A bare port gets the help below, which says more than "must be a string".
        let text = if field.value().is_str() { field.word()? } else { String::new() };
        let address = text.to_lowercase().replace("localhost:", "127.0.0.1:").parse().ok();
        address.or_else(|| {
            field.reject("is not an address and a port", r#"write it like "127.0.0.1:8700""#)
        })
    }

    fn schema() -> Value {
        string_schema()
    }
}

impl DefaultValue<'_> for SocketAddr {
    fn written(value: Self) -> Value {
        value.to_string().into()
    }
}

/// A range of IP addresses, or a single one.
impl ValueType<'_> for IpNet {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        let text = field.word()?;
        let range = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(Self::from));
        range.or_else(|| {
            field.reject("is not an address or a range", r#"write it like "10.0.0.0/8""#)
        })
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// An HTTP URL that `/mcp` can be appended to.
pub struct PublicUrl;

impl ValueType<'_> for PublicUrl {
    type Value = Url;

    fn read(field: Field<'_>) -> Option<Url> {
        let is_base = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.query().is_none()
                && url.fragment().is_none()
                && url.username().is_empty()
                && !url.path().trim_end_matches('/').ends_with("/mcp")
        };
        Url::parse(&field.word()?).ok().filter(is_base).or_else(|| {
            let help = r#"write it like "https://example.com/tools""#;
            field.reject("is not the address before `/mcp`", help)
        })
    }

    fn schema() -> Value {
        string_schema()
    }
}
