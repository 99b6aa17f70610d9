//! Listening beyond loopback, and TLS.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;

use crate::support::*;

#[test]
fn an_address_beyond_loopback_needs_authentication_even_after_a_reload() {
    let d = Deployment::new();
    for open in
        ["listen = '0.0.0.0:0'", "listen = '127.0.0.1:0'\npublic_url = 'https://example.com'"]
    {
        d.write("gateway.toml", open);
        assert_contains(&d.run(&["serve"]).exits(1).stderr, "callers are not authenticated");
    }
    for without_keys in ["listen = '0.0.0.0:0'", "listen = '127.0.0.1:0'"] {
        d.write("gateway.toml", format!("listen = '0.0.0.0:0'\n{ANN_AND_BOB}"));
        let mut gateway = d.serve();
        gateway.address = gateway.address.replace("0.0.0.0", "127.0.0.1");
        gateway.wait_for_log("in the clear");
        let list = |headers: &[(&str, &str)]| {
            gateway
                .modern()
                .with_key("ann-key")
                .send("tools/list", json!({}), headers)
                .response()
                .status
        };
        assert_eq!(
            [list(&[("host", "gateway.internal")]), list(&[("origin", "https://example.com")])],
            [200, 403]
        );
        assert_eq!(gateway.readiness(), json!({ "status": "ready" }));
        let operator = format!("Bearer {}", d.read(".toolgate/admin.token").trim());
        assert!(
            gateway.http("GET /ready", &[("authorization", &operator)], "").json()["namespaces"]
                .is_array()
        );

        d.write("gateway.toml", without_keys);
        gateway.wait_for_log("reloaded the configuration");
        assert_eq!(
            [list(&[]), gateway.modern().send("tools/list", json!({}), &[]).response().status],
            [401, 401]
        );
    }
}

fn issue(d: &Deployment) -> CertificateDer<'static> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    d.write("cert.pem", format!("\u{feff}{}", made.cert.pem().replace('\n', "\r\n")));
    d.write("key.pem", made.signing_key.serialize_pem());
    made.cert.der().clone()
}

/// `None` unless the server has this certificate.
fn get(address: &str, certificate: &CertificateDer<'static>, path: &str) -> Option<String> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(Arc::new(
        rustls::crypto::aws_lc_rs::default_provider(),
    ))
    .with_safe_default_protocol_versions()
    .unwrap();
    let client = rustls::ClientConnection::new(
        Arc::new(config.with_root_certificates(roots).with_no_client_auth()),
        "localhost".try_into().unwrap(),
    );
    let (mut stream, mut response) = (
        rustls::StreamOwned::new(client.unwrap(), TcpStream::connect(address).unwrap()),
        String::new(),
    );
    write!(stream, "GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").ok()?;
    stream.read_to_string(&mut response).ok().map(|_| response)
}

#[test]
fn both_listeners_speak_tls_and_take_up_a_renewed_certificate() {
    let d = Deployment::new();
    d.configure("[tls]\ncert = 'cert.pem'\nkey = 'key.pem'");
    assert_contains(&d.run(&["serve"]).exits(1).stderr, "cert.pem for `[tls]`");
    let first = issue(&d);
    let gateway = d.serve();
    assert_contains(&gateway.welcome, "serving https://");
    assert_contains(&get(&gateway.address, &first, "/health").unwrap(), "200 OK");
    assert_contains(
        &get(gateway.welcome.rsplit('/').nth(1).unwrap(), &first, "/api/me").unwrap(),
        "401 Unauthorized",
    );

    d.write("key.pem", rcgen::KeyPair::generate().unwrap().serialize_pem());
    gateway.wait_for_log("does not go with the certificate");
    assert!(get(&gateway.address, &first, "/health").is_some());
    let second = issue(&d);
    until("the new one is served", || get(&gateway.address, &second, "/health").is_some());
    assert!(get(&gateway.address, &first, "/health").is_none());
}
