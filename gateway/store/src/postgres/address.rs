//! Where PostgreSQL is, and how the way there is secured.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::config::{Config, Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connection::describe;
use crate::certificates::read_authorities;
use crate::error::{Result, StoreError};

pub struct Address {
    pub config: Config,
    pub tls: Option<MakeRustlsConnect>,
}

impl Address {
    /// TLS is always verified, and is never dropped because a server declines it. So of `sslmode`
    /// only `disable` differs from the rest, and a server on this machine needs none unless it is
    /// asked for. It reads the certificates, so it blocks.
    pub fn parse(url: &str, ca_file: Option<&Path>) -> Result<Self> {
        let unusable = |why: String| StoreError::Setting { key: "postgres", why };
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let option = |name| query.split('&').find_map(|pair| pair.strip_prefix(name));
        // The driver knows neither `sslrootcert` nor all of the modes.
        let others: Vec<_> = query
            .split('&')
            .filter(|pair| !pair.starts_with("sslmode=") && !pair.starts_with("sslrootcert="))
            .collect();
        let mut config: Config = format!("{base}?{}", others.join("&"))
            .parse()
            .map_err(|error| unusable(describe(&error)))?;
        if config.get_hosts().len() > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        let is_secured = match option("sslmode=") {
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            None | Some("allow" | "prefer") => !config.get_hosts().iter().all(is_local),
            Some(_) => {
                return Err(unusable("its `sslmode` must be `verify-full` or `disable`".into()));
            }
        };
        config
            .ssl_mode(if is_secured { SslMode::Require } else { SslMode::Disable })
            .application_name(option("application_name=").unwrap_or("toolgate"))
            .keepalives_idle(Duration::from_secs(10))
            .tcp_user_timeout(Duration::from_secs(15));
        let named_in_url = option("sslrootcert=").filter(|file| *file != "system").map(Path::new);
        let tls = if is_secured { Some(connector(ca_file.or(named_in_url))?) } else { None };
        Ok(Self { config, tls })
    }
}

fn is_local(host: &Host) -> bool {
    let Host::Tcp(name) = host else { return true };
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn connector(ca_file: Option<&Path>) -> Result<MakeRustlsConnect> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match ca_file {
        Some(file) => CertificateDer::pem_slice_iter(&read_authorities(file)?).flatten().collect(),
        None => rustls_native_certs::load_native_certs().certs,
    });
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| StoreError::Postgres(format!("cannot be reached over TLS: {error}")))?;
    Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_machine_is_reached_over_tls_unless_that_is_turned_off() {
        let cases = [
            ("postgres://db.example/x", true),
            ("postgres://db.example/x?sslmode=prefer", true),
            ("postgres://localhost,db.example/x", true),
            ("postgres://db.example/x?connect_timeout=3&sslmode=disable", false),
            ("postgres://ann@127.0.0.1:5433/x", false),
            ("postgres:///x?host=/run/postgresql", false),
            ("postgres://localhost/x?sslmode=verify-full&sslrootcert=system", true),
        ];
        for (url, is_secured) in cases {
            let Address { config, tls } = Address::parse(url, None).unwrap();
            assert_eq!(
                (tls.is_some(), config.get_ssl_mode() == SslMode::Require),
                (is_secured, is_secured),
                "{url}"
            );
        }
    }
}
