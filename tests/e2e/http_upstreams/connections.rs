//! HTTP/2, self-signed certificates, and the limit on descriptors.

use std::process::Command;
use std::sync::{Arc, Mutex};

use h2::Reason;

use super::server::{answer, is_call, plain};
use super::*;

#[derive(Default)]
struct Http2State {
    /// The streams of the next calls are reset for these reasons, last first.
    resets: Vec<Reason>,
    calls: usize,
}

/// A server that speaks nothing but HTTP/2. Its authority is written to `ca.pem`.
fn http2_only(d: &Deployment) -> (tunnel::Relay, Arc<Mutex<Http2State>>) {
    let (leaf, key, authority) = tunnel::certificate();
    d.write("ca.pem", authority);
    let acceptor = tunnel::acceptor(&leaf, &key, &["h2"]);
    let shared = Arc::new(Mutex::new(Http2State::default()));
    let state = Arc::clone(&shared);
    let relay = tunnel::relay(move |stream| {
        let accepting = acceptor.accept(stream);
        let state = Arc::clone(&state);
        async move {
            let mut connection = h2::server::handshake(accepting.await?).await.unwrap();
            while let Some(Ok((request, respond))) = connection.accept().await {
                tokio::spawn(serve_stream(request, respond, Arc::clone(&state)));
            }
            Ok((0, 0))
        }
    });
    (relay, shared)
}

async fn serve_stream(
    request: http::Request<h2::RecvStream>,
    mut respond: h2::server::SendResponse<bytes::Bytes>,
    state: Arc<Mutex<Http2State>>,
) {
    let (head, mut stream) = request.into_parts();
    assert_eq!((head.uri.host(), head.headers.get("host")), (Some("localhost"), None));
    let mut body = Vec::new();
    while let Some(Ok(chunk)) = stream.data().await {
        body.extend(chunk);
    }
    let target = head.uri.path().to_owned();
    let request = Received { method: head.method.to_string(), target, headers: [].into(), body };
    if is_call(&request) {
        let mut state = state.lock().unwrap();
        state.calls += 1;
        if let Some(reason) = state.resets.pop() {
            return respond.send_reset(reason);
        }
    }
    let answer = answer(&request).unwrap_or(json!({ "path": request.target }));
    let response = http::Response::builder().header("content-type", "application/json");
    let mut sending = respond.send_response(response.body(()).unwrap(), false).unwrap();
    sending.send_data(answer.to_string().into(), true).unwrap();
}

#[test]
fn over_http2_a_write_is_sent_again_only_if_its_stream_was_refused() {
    let d = Deployment::new();
    let (server, state) = http2_only(&d);
    let url = format!("https://localhost:{}", server.port);
    at(&d, &url, "mcp.ca_file = '../ca.pem'");
    d.api(
        &description(json!({ "/things": { "post": {} } })),
        &url,
        "openapi.ca_file = '../ca.pem'",
    );
    let gateway = d.serve();
    assert_eq!(
        text(&gateway.modern().call("api__post_things", json!({}))),
        r#"{"path":"/things"}"#
    );
    for (resets, expected, arrivals) in [
        (vec![], "ok", 1),
        (vec![Reason::REFUSED_STREAM], "ok", 2),
        (vec![Reason::INTERNAL_ERROR], "outcome_uncertain", 1),
        (vec![Reason::NO_ERROR], "outcome_uncertain", 1),
    ] {
        let arguments = json!({ "case": format!("{resets:?}") });
        *state.lock().unwrap() = Http2State { resets, calls: 0 };
        assert_eq!(outcome(&gateway.modern().call("a__write", arguments)), expected);
        assert_eq!(state.lock().unwrap().calls, arrivals);
    }
}

#[test]
fn a_server_that_asks_for_http1_gets_it() {
    let d = Deployment::new();
    let (leaf, key, authority) = tunnel::certificate();
    d.write("ca.pem", authority);
    let acceptor = tunnel::acceptor(&leaf, &key, &["h2", "http/1.1"]);
    let service = Service::new(plain);
    let behind = port_of(&service);
    let front = tunnel::relay(move |stream| {
        let accepting = acceptor.accept(stream);
        async move {
            let mut client = accepting.await?;
            if client.get_ref().1.alpn_protocol() != Some(b"h2") {
                let mut server = tokio::net::TcpStream::connect(("127.0.0.1", behind)).await?;
                return tokio::io::copy_bidirectional(&mut client, &mut server).await;
            }
            let mut connection = h2::server::handshake(client).await.unwrap();
            while let Some(Ok((_request, mut respond))) = connection.accept().await {
                respond.send_reset(Reason::HTTP_1_1_REQUIRED);
            }
            Ok((0, 0))
        }
    });
    at(&d, &format!("https://localhost:{}", front.port), "mcp.ca_file = '../ca.pem'");
    assert_eq!(text(&d.call("a__write", json!({}))), "done");
}

fn port_of(service: &Service) -> u16 {
    service.url.rsplit(':').next().unwrap().parse().unwrap()
}

/// Like the certificates of `openssl req -x509`, it calls itself an authority.
fn self_signed(subject: &str, names: &[&str], until: i32) -> (rcgen::Certificate, rcgen::KeyPair) {
    let names = Vec::from_iter(names.iter().map(|name| name.to_string()));
    let mut params = rcgen::CertificateParams::new(names).unwrap();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, subject);
    params.not_after = rcgen::date_time_ymd(until, 1, 1);
    let key = rcgen::KeyPair::generate().unwrap();
    (params.self_signed(&key).unwrap(), key)
}

#[test]
fn a_self_signed_certificate_in_ca_file_is_trusted_for_its_own_name_and_time() {
    let service = Service::new(plain);
    for (subject, names, until, is_listed, expected) in [
        ("anything", &["localhost"][..], 2999, true, "done"),
        ("localhost", &[], 2999, true, "done"),
        ("localhost", &["other"], 2999, true, "not valid for name"),
        ("other", &[], 2999, true, "not valid for name"),
        ("localhost", &["localhost"], 2001, true, "xpired"),
        ("localhost", &["localhost"], 2999, false, "belongs in `ca_file`"),
    ] {
        let d = Deployment::new();
        let (certificate, key) = self_signed(subject, names, until);
        let lookalike = self_signed(subject, names, until).0;
        d.write("ca.pem", if is_listed { &certificate } else { &lookalike }.pem());
        let front = tunnel::tls_with(&certificate, &key, port_of(&service));
        at(&d, &format!("https://localhost:{}", front.port), "mcp.ca_file = '../ca.pem'");
        let before = service.received().len();
        assert_contains(text(&d.call("a__read", json!({}))), expected);
        assert_eq!(service.received().len() > before, expected == "done");
    }
}

#[test]
fn a_low_soft_limit_on_descriptors_does_not_cap_connections() {
    let d = Deployment::new();
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -Sn 64 && exec "$0" serve"#]).arg(toolgate_binary());
    command.current_dir(d.root()).env_clear().envs(d.env.clone());
    let gateway = Gateway::start(command);
    let connect = |_| std::net::TcpStream::connect(&gateway.address).unwrap();
    let _held = Vec::from_iter((0..100).map(connect));
    assert_eq!(gateway.http("GET /health", &[], "").status, 200);
    assert!(!gateway.log().contains("open files"));
}
