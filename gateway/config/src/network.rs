//! Where the gateway listens, and how it is reached.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use ipnet::IpNet;
use url::Url;

use crate::field::Field;
use crate::table::Table;
use crate::{Diagnostic, Place, Principals, Severity};

#[derive(Debug)]
pub struct Network {
    pub listen: SocketAddr,
    /// What clients put before `/mcp`.
    pub public_url: Option<Url>,
    /// Their `X-Forwarded-For` is believed.
    pub proxies: Vec<IpNet>,
    pub tls: Option<Tls>,
    /// The key that opens the gateway to other machines, if any does.
    exposed_by: Option<(&'static str, Place)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8700).into(),
            public_url: None,
            proxies: Vec::new(),
            tls: None,
            exposed_by: None,
        }
    }
}

impl Network {
    pub(crate) fn read(table: &mut Table<'_>) -> Self {
        let (listen, public) = (table.take("listen"), table.take("public_url"));
        let mut network = Self {
            listen: listen.and_then(read_address).unwrap_or(Self::default().listen),
            public_url: public.and_then(read_public_url),
            proxies: table.take("proxies").map(|field| field.each(read_range)).unwrap_or_default(),
            tls: table.take("tls").and_then(Field::table).and_then(read_tls),
            exposed_by: None,
        };
        if let Some(field) = listen.filter(|_| !network.listen.ip().is_loopback()) {
            network.exposed_by = Some(("`listen` is not a loopback address", field.place()));
            if table.get("tls").is_none()
                && network.public_url.as_ref().is_none_or(|url| url.scheme() != "https")
            {
                let problem =
                    Diagnostic::warning("keys and calls will cross the network in the clear")
                        .at(&field.place());
                field.reader.report(
                    problem.help("add `[tls]`, or name a proxy's https address in `public_url`"),
                );
            }
        } else if let Some(field) = public {
            network.exposed_by = Some(("`public_url` is set", field.place()));
        }
        network
    }

    pub(crate) fn unguarded(
        &self,
        principals: &Principals,
        severity: Severity,
    ) -> Option<Diagnostic> {
        let (why, place) = self.exposed_by.as_ref().filter(|_| principals.is_open())?;
        let problem =
            Diagnostic::new(severity, format!("{why}, and callers are not authenticated"))
                .at(place);
        Some(problem.help("make a key with `toolgate keys add NAME`, or add `[auth]`"))
    }

    /// The public URL, with no slash at its end.
    pub fn base(&self) -> Option<&str> {
        self.public_url.as_ref().map(|url| url.as_str().trim_end_matches('/'))
    }
}

pub(crate) fn read_address(field: Field<'_>) -> Option<SocketAddr> {
    let text = if field.value().is_str() { field.word()? } else { String::new() };
    let address = text.to_lowercase().replace("localhost:", "127.0.0.1:").parse().ok();
    address.or_else(|| {
        field.reject("is not an address and a port", r#"write it like "127.0.0.1:8700""#)
    })
}

fn read_public_url(field: Field<'_>) -> Option<Url> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.query().is_none()
            && url.fragment().is_none()
            && url.username().is_empty()
    };
    let url = Url::parse(&field.word()?)
        .ok()
        .filter(|url| is_plain(url) && !url.path().trim_end_matches('/').ends_with("/mcp"));
    url.or_else(|| {
        field.reject(
            "is not the address before `/mcp`",
            r#"write it like "https://example.com/tools""#,
        )
    })
}

fn read_range(field: Field<'_>) -> Option<IpNet> {
    let text = field.word()?;
    let range = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    range.or_else(|| field.reject("is not an address or a range", r#"write it like "10.0.0.0/8""#))
}

fn read_tls(mut table: Table<'_>) -> Option<Tls> {
    let [cert, key] = ["cert", "key"].map(|key| table.require(key).and_then(Field::path));
    table.finish(&[]);
    table.reader.keep_secret_file(key.clone()?);
    Some(Tls { cert: cert?, key: key? })
}
