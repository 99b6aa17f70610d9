//! The listeners' certificate, which is read again when its files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;
use toolgate_config::{Tls, read_text};
use toolgate_engine::Engine;

const POLL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("cannot use {} for `[tls]`: {why}", .file.display())]
pub struct TlsError {
    file: PathBuf,
    why: String,
}

/// With the texts that it was made from.
pub struct Certificate(Mutex<(TlsAcceptor, [String; 2])>);

impl Certificate {
    /// Blocks.
    pub fn load(settings: &Tls) -> Result<Arc<Self>, TlsError> {
        let texts = read(settings)?;
        Ok(Arc::new(Self(Mutex::new((acceptor(settings, &texts)?, texts)))))
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.0.lock().0.clone()
    }

    /// A renewal writes the two files one after the other, so a pair that does not fit leaves the old one in use.
    pub(super) async fn follow(self: Arc<Self>, engine: Arc<Engine>) -> Option<()> {
        loop {
            tokio::time::sleep(POLL).await;
            let (Some(settings), own) =
                (engine.snapshot().config.gateway.network.tls.clone(), Arc::clone(&self))
            else {
                continue;
            };
            tokio::task::spawn_blocking(move || own.renew(&settings)).await.ok()?;
        }
    }

    fn renew(&self, settings: &Tls) {
        let Some(texts) = read(settings).ok().filter(|texts| *texts != self.0.lock().1) else {
            return;
        };
        match acceptor(settings, &texts) {
            Ok(acceptor) => {
                self.0.lock().0 = acceptor;
                tracing::info!("the certificate is renewed");
            }
            Err(error) => tracing::warn!("the earlier certificate stays in use: {error}"),
        }
        self.0.lock().1 = texts;
    }
}

fn unusable(file: &Path, why: impl ToString) -> TlsError {
    TlsError { file: file.to_owned(), why: why.to_string() }
}

fn read(Tls { cert, key }: &Tls) -> Result<[String; 2], TlsError> {
    let text = |file: &Path| read_text(file).map_err(|error| unusable(file, error));
    Ok([text(cert)?, text(key)?])
}

fn acceptor(files: &Tls, [cert, key]: &[String; 2]) -> Result<TlsAcceptor, TlsError> {
    let chain = CertificateDer::pem_slice_iter(cert.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|chain| !chain.is_empty());
    let chain =
        chain.ok_or_else(|| unusable(&files.cert, "it holds no certificate in PEM form"))?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| unusable(&files.key, "it holds no unencrypted private key in PEM form"))?;
    let builder = ServerConfig::builder_with_provider(Arc::new(
        rustls::crypto::aws_lc_rs::default_provider(),
    ))
    .with_safe_default_protocol_versions();
    let config =
        builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let mut config = config.map_err(|error| {
        unusable(&files.key, format!("it does not go with the certificate ({error})"))
    })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
