//! TLS and a proxy, to stand between the gateway and a scripted upstream.

use std::sync::{Arc, Mutex};

use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

/// Stops with its runtime.
pub struct Relay {
    pub port: u16,
    _runtime: Runtime,
}

pub fn relay<F>(handle: impl Fn(TcpStream) -> F + Send + 'static) -> Relay
where
    F: Future<Output = std::io::Result<(u64, u64)>> + Send + 'static,
{
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(handle(stream));
        }
    });
    Relay { port, _runtime: runtime }
}

/// For `localhost`: a certificate, its key, and its authority's certificate in PEM form.
pub fn certificate() -> (rcgen::Certificate, rcgen::KeyPair, String) {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
            .unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let leaf = rcgen::CertificateParams::new(["localhost".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    (leaf, key, authority.pem())
}

/// TLS as `localhost`, in front of `port`. Also returns its authority's certificate, in PEM form.
pub fn tls(port: u16) -> (Relay, String) {
    let (leaf, key, authority) = certificate();
    (tls_with(&leaf, &key, port), authority)
}

/// It speaks one of `protocols`, if any are given.
pub fn acceptor(
    leaf: &rcgen::Certificate,
    key: &rcgen::KeyPair,
    protocols: &[&str],
) -> tokio_rustls::TlsAcceptor {
    let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![leaf.der().clone()], key);
    let mut config = config.unwrap();
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
    Arc::new(config).into()
}

pub fn tls_with(leaf: &rcgen::Certificate, key: &rcgen::KeyPair, port: u16) -> Relay {
    let acceptor = acceptor(leaf, key, &[]);
    relay(move |stream| {
        let accepting = acceptor.accept(stream);
        async move {
            let mut client = accepting.await?;
            copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", port)).await?)
                .await
        }
    })
}

/// A proxy that leads only to `port`, whatever it is asked for. Also returns the head of each
/// connection's first request.
pub fn proxy(port: u16) -> (Relay, Arc<Mutex<Vec<String>>>) {
    let heads = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&heads);
    let relay = relay(move |mut client| {
        let seen = Arc::clone(&seen);
        async move {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                head.push(client.read_u8().await?.into());
            }
            seen.lock().unwrap().push(head.clone());
            let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
            if head.starts_with("CONNECT") {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            } else {
                server.write_all(head.as_bytes()).await?;
            }
            copy_bidirectional(&mut client, &mut server).await
        }
    });
    (relay, heads)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Damage {
    None,
    /// No connection lasts.
    Cut,
    /// Once: this many of the ledger's commits pass, and the next is made but its answer is lost
    /// with its connection. Other commits do not count, as upkeep makes them at times of its own.
    LostCommit(u8),
}

impl Damage {
    fn strikes_commit(&mut self) -> bool {
        let Self::LostCommit(more) = *self else { return false };
        *self = more.checked_sub(1).map_or(Self::None, Self::LostCommit);
        more == 0
    }
}

/// The way to the PostgreSQL at `port`, which a test can damage.
pub fn fragile(port: u16) -> (Relay, Arc<Mutex<Damage>>) {
    let damage = Arc::new(Mutex::new(Damage::None));
    let shared = Arc::clone(&damage);
    let relay = relay(move |mut client| {
        let damage = Arc::clone(&shared);
        async move {
            let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
            let (mut up, mut down, mut loses) = (vec![0; 1 << 16], vec![0; 1 << 16], false);
            let mut writes_ledger = false;
            while *damage.lock().unwrap() != Damage::Cut {
                tokio::select! {
                    read = client.read(&mut up) => {
                        let count @ 1.. = read? else { break };
                        let sent = &up[..count];
                        writes_ledger |= String::from_utf8_lossy(sent).contains("INSERT INTO entries");
                        let is_ledger_commit = writes_ledger && sent.ends_with(b"COMMIT\0");
                        loses = is_ledger_commit && damage.lock().unwrap().strikes_commit();
                        server.write_all(sent).await?;
                    }
                    read = server.read(&mut down) => match read? {
                        count @ 1.. if !loses => client.write_all(&down[..count]).await?,
                        _ => break,
                    },
                    () = tokio::time::sleep(std::time::Duration::from_millis(50)) => {}
                }
            }
            Ok((0, 0))
        }
    });
    (relay, damage)
}
