//! TLS with the system's roots and, if given, those in a `ca_file`.
//!
//! Loading the system's roots parses some hundred certificates, which is too much for each
//! one-shot request. They are cached, but only for a minute, so that a gateway that stays up
//! follows changes to the system's store. A `ca_file` is small, and is read each time.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, TrustAnchor};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;
use toolgate_adapter::UpstreamError;

const SYSTEM_ROOTS_LIFETIME: Duration = Duration::from_secs(60);

static SYSTEM: Mutex<Option<SystemTrust>> = Mutex::new(None);

#[derive(Clone)]
struct SystemTrust {
    roots: Arc<RootCertStore>,
    connector: TlsConnector,
    loaded_at: Instant,
}

#[derive(Debug, thiserror::Error)]
enum CaFileError {
    #[error(transparent)]
    Read(#[from] std::io::Error),
    #[error(transparent)]
    Pem(#[from] rustls::pki_types::pem::Error),
    #[error("it holds no certificate in PEM form")]
    Empty,
}

/// May read files, so it blocks.
pub fn connector(ca_file: Option<&Path>) -> Result<TlsConnector, UpstreamError> {
    match ca_file {
        None => Ok(system()?.connector),
        Some(_) => connector_trusting(Arc::new(roots(ca_file)?)),
    }
}

/// The authorities that this crate would trust, for a client that is not built on it. Blocks.
pub fn trust_anchors(ca_file: Option<&Path>) -> Result<Vec<TrustAnchor<'static>>, UpstreamError> {
    Ok(roots(ca_file)?.roots)
}

fn roots(ca_file: Option<&Path>) -> Result<RootCertStore, UpstreamError> {
    let mut roots = RootCertStore::clone(&system()?.roots);
    if let Some(path) = ca_file {
        add_ca_file(&mut roots, path).map_err(|why| {
            UpstreamError::unavailable(format!("cannot use `ca_file` {}: {why}", path.display()))
        })?;
    }
    Ok(roots)
}

fn add_ca_file(roots: &mut RootCertStore, path: &Path) -> Result<(), CaFileError> {
    let bytes = std::fs::read(path)?;
    // Around its certificates, a bundle may have comments in any encoding.
    let text = toolgate_wire::text::decode(&bytes);
    let pem = text.as_deref().map_or(&*bytes, str::as_bytes);
    let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>()?;
    let (added, _ignored) = roots.add_parsable_certificates(certificates);
    if added == 0 { Err(CaFileError::Empty) } else { Ok(()) }
}

fn system() -> Result<SystemTrust, UpstreamError> {
    let mut cached = SYSTEM.lock();
    if let Some(trust) = &*cached
        && trust.loaded_at.elapsed() < SYSTEM_ROOTS_LIFETIME
    {
        return Ok(trust.clone());
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let roots = Arc::new(roots);
    let connector = connector_trusting(Arc::clone(&roots))?;
    Ok(cached.insert(SystemTrust { roots, connector, loaded_at: Instant::now() }).clone())
}

fn connector_trusting(roots: Arc<RootCertStore>) -> Result<TlsConnector, UpstreamError> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| UpstreamError::unavailable(format!("cannot set up TLS: {error}")))?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
