//! The listeners' certificate, which is read again when its files change.
//!
//! A renewal writes the certificate and the key one after the other. So a pair that cannot be used
//! leaves the earlier one in place, and the listeners are never without one.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::task::spawn_blocking;
use tokio_rustls::TlsAcceptor;
use toolgate_config::{FileWatcher, Tls, read_text};
use toolgate_engine::Engine;

const POLL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("cannot use {} for `[tls]`: {problem}", .file.display())]
pub struct TlsError {
    file: PathBuf,
    problem: TlsProblem,
}

#[derive(Debug, thiserror::Error)]
enum TlsProblem {
    #[error("{0}")]
    Unreadable(io::Error),
    #[error("it holds no certificate in PEM form")]
    NoCertificate,
    #[error("it holds no unencrypted private key in PEM form")]
    NoKey,
    #[error("it does not go with the certificate ({0})")]
    WrongKey(rustls::Error),
}

impl TlsProblem {
    fn in_file(self, file: &Path) -> TlsError {
        TlsError { file: file.to_owned(), problem: self }
    }
}

pub struct Certificate(Mutex<InUse>);

struct InUse {
    acceptor: TlsAcceptor,
    /// What `acceptor` was made from.
    pem: Pem,
}

impl Certificate {
    /// Blocks.
    pub fn load(files: &Tls) -> Result<Arc<Self>, TlsError> {
        let pem = Pem::read(files)?;
        let acceptor = pem.acceptor(files)?;
        Ok(Arc::new(Self(Mutex::new(InUse { acceptor, pem }))))
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.0.lock().acceptor.clone()
    }

    /// Follows the files that the configuration in force names, until the runtime shuts down.
    pub(super) async fn follow(self: Arc<Self>, engine: Arc<Engine>) -> Option<()> {
        let configured = move || engine.snapshot().config.gateway.network.tls.clone();
        let mut watcher = FileWatcher::new({
            let configured = configured.clone();
            move || configured().into_iter().flat_map(|tls| [tls.cert, tls.key]).collect()
        });
        loop {
            watcher.changed(POLL).await.ok()?;
            let Some(files) = configured() else { continue };
            let certificate = Arc::clone(&self);
            if let Err(error) = spawn_blocking(move || certificate.renew(&files)).await.ok()? {
                tracing::warn!("the earlier certificate stays in use: {error}");
            }
        }
    }

    fn renew(&self, files: &Tls) -> Result<(), TlsError> {
        let pem = Pem::read(files)?;
        if pem != self.0.lock().pem {
            let acceptor = pem.acceptor(files)?;
            *self.0.lock() = InUse { acceptor, pem };
            tracing::info!("the certificate is renewed");
        }
        Ok(())
    }
}

/// The contents of the two files.
#[derive(PartialEq, Eq)]
struct Pem {
    cert: String,
    key: String,
}

impl Pem {
    fn read(files: &Tls) -> Result<Self, TlsError> {
        let read =
            |file| read_text(file).map_err(|error| TlsProblem::Unreadable(error).in_file(file));
        Ok(Self { cert: read(&files.cert)?, key: read(&files.key)? })
    }

    fn acceptor(&self, files: &Tls) -> Result<TlsAcceptor, TlsError> {
        let chain: Result<Vec<_>, _> =
            CertificateDer::pem_slice_iter(self.cert.as_bytes()).collect();
        let chain = match chain {
            Ok(chain) if !chain.is_empty() => chain,
            _ => return Err(TlsProblem::NoCertificate.in_file(&files.cert)),
        };
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())
            .map_err(|_| TlsProblem::NoKey.in_file(&files.key))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| TlsProblem::WrongKey(error).in_file(&files.key))?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}
