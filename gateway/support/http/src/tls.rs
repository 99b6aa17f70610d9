//! TLS with the system's roots and, if given, those in a `ca_file`.
//!
//! Loading the system's roots parses some hundred certificates, which is too much for each
//! one-shot request. They are cached, but only for a minute, so that a gateway that stays up
//! follows changes to the system's store. A `ca_file` is small, and is read each time.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::client::WebPkiServerVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, TrustAnchor};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;
use toolgate_adapter::UpstreamError;

use crate::verifier::CaFileVerifier;

const SYSTEM_ROOTS_LIFETIME: Duration = Duration::from_secs(60);

static SYSTEM: Mutex<Option<SystemTrust>> = Mutex::new(None);

type Certificates = Vec<CertificateDer<'static>>;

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
    if ca_file.is_none() {
        return Ok(system()?.connector);
    }
    let (roots, listed) = roots(ca_file)?;
    connector_trusting(Arc::new(roots), listed)
}

/// The authorities that this crate would trust, for a client that is not built on it. Blocks.
pub fn trust_anchors(ca_file: Option<&Path>) -> Result<Vec<TrustAnchor<'static>>, UpstreamError> {
    Ok(roots(ca_file)?.0.roots)
}

/// All authorities, and the certificates of `ca_file` as they are written there.
fn roots(ca_file: Option<&Path>) -> Result<(RootCertStore, Certificates), UpstreamError> {
    let mut roots = RootCertStore::clone(&system()?.roots);
    let Some(path) = ca_file else { return Ok((roots, Vec::new())) };
    let listed = add_ca_file(&mut roots, path).map_err(|why| {
        UpstreamError::unavailable(format!("cannot use `ca_file` {}: {why}", path.display()))
    })?;
    Ok((roots, listed))
}

fn add_ca_file(roots: &mut RootCertStore, path: &Path) -> Result<Certificates, CaFileError> {
    let bytes = std::fs::read(path)?;
    // Around its certificates, a bundle may have comments in any encoding.
    let text = toolgate_wire::text::decode(&bytes);
    let pem = text.as_deref().map_or(&*bytes, str::as_bytes);
    let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>()?;
    let (added, _ignored) = roots.add_parsable_certificates(certificates.iter().cloned());
    if added == 0 { Err(CaFileError::Empty) } else { Ok(certificates) }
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
    let connector = connector_trusting(Arc::clone(&roots), Vec::new())?;
    Ok(cached.insert(SystemTrust { roots, connector, loaded_at: Instant::now() }).clone())
}

fn connector_trusting(
    roots: Arc<RootCertStore>,
    listed: Certificates,
) -> Result<TlsConnector, UpstreamError> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
        .with_safe_default_protocol_versions()
        .map_err(cannot_set_up)?;
    let builder = if listed.is_empty() {
        builder.with_root_certificates(roots)
    } else {
        let by_chain = WebPkiServerVerifier::builder_with_provider(roots, provider).build();
        let verifier = CaFileVerifier { by_chain: by_chain.map_err(cannot_set_up)?, listed };
        builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
    };
    Ok(Arc::new(builder.with_no_client_auth()).into())
}

fn cannot_set_up(error: impl std::fmt::Display) -> UpstreamError {
    UpstreamError::unavailable(format!("cannot set up TLS: {error}"))
}
