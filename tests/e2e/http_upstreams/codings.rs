//! Content codings are undone, though they were not asked for.

use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};

use super::server::{answer, calls, is_call, message, plain, result};
use super::*;

/// Ends an encoder's stream, and returns all that it has written.
type Finish<E> = fn(E) -> std::io::Result<Vec<u8>>;

const CODINGS: [&str; 6] = ["gzip", "deflate", "DEFLATE", "br", "zstd", "gzip, zstd"];
/// 4 MiB of `a`.
const BROTLI_BOMB: &[u8] = &[155, 255, 255, 63, 248, 37, 194, 226, 177, 64, 32, 247, 254, 7];

/// `DEFLATE` stands for deflate without zlib's wrapping. Unless it `ends`, the output is only
/// flushed.
fn encode(codings: &str, bytes: &[u8], ends: bool) -> Vec<u8> {
    fn through<E: Write>(
        mut encoder: E,
        bytes: &[u8],
        so_far: fn(&E) -> &Vec<u8>,
        finish: Option<Finish<E>>,
    ) -> Vec<u8> {
        encoder.write_all(bytes).unwrap();
        encoder.flush().unwrap();
        match finish {
            Some(finish) => finish(encoder).unwrap(),
            None => so_far(&encoder).clone(),
        }
    }
    let level = Compression::fast();
    codings.split(", ").fold(bytes.to_vec(), |bytes, coding| match coding {
        "gzip" => through(
            GzEncoder::new(Vec::new(), level),
            &bytes,
            GzEncoder::get_ref,
            ends.then_some(GzEncoder::finish),
        ),
        "deflate" => through(
            ZlibEncoder::new(Vec::new(), level),
            &bytes,
            ZlibEncoder::get_ref,
            ends.then_some(ZlibEncoder::finish),
        ),
        "DEFLATE" => through(
            DeflateEncoder::new(Vec::new(), level),
            &bytes,
            DeflateEncoder::get_ref,
            ends.then_some(DeflateEncoder::finish),
        ),
        "zstd" => through(
            zstd::Encoder::new(Vec::new(), 1).unwrap(),
            &bytes,
            zstd::Encoder::get_ref,
            ends.then_some(zstd::Encoder::finish),
        ),
        _ => stored_brotli(&bytes, ends),
    })
}

/// Brotli's blocks of uncompressed bytes (RFC 7932, section 9.2). The first also gives the window.
fn stored_brotli(bytes: &[u8], ends: bool) -> Vec<u8> {
    let mut all = Vec::new();
    for (index, block) in bytes.chunks(1 << 16).enumerate() {
        let header = (((block.len() - 1) << 3) | (1 << 19)) << usize::from(index == 0);
        all.extend(&header.to_le_bytes()[..3]);
        all.extend(block);
    }
    all.extend(ends.then_some(3));
    all
}

fn long_text() -> String {
    (0..30_000).map(|n| format!("{n} ")).collect()
}

#[test]
fn every_coding_is_undone_and_a_stream_need_not_end_first() {
    let service = Service::new(|request| {
        let arguments = &message(request)["params"]["arguments"];
        let coding = arguments["coding"].as_str().unwrap_or("gzip");
        let Some(mut answer) = answer(request) else { return plain(request) };
        if is_call(request) {
            answer =
                result(request, json!({ "content": [{ "type": "text", "text": long_text() }] }));
        }
        let reply = if arguments["stream"] == true {
            let event = encode(coding, format!("data: {answer}\n\n").as_bytes(), false);
            Reply::new(200, "text/event-stream", event).left_open()
        } else {
            Reply::new(200, "application/json", encode(coding, answer.to_string().as_bytes(), true))
        };
        reply.with("content-encoding", coding)
    });
    let d = Deployment::new();
    d.policy("[[output]]\nid = 'whole'\nmax_tokens = 1000000");
    at(&d, &service.url, "");
    let gateway = d.serve();
    for coding in CODINGS {
        for stream in [false, true] {
            let response =
                gateway.modern().call("a__write", json!({ "coding": coding, "stream": stream }));
            assert!(text(&response) == long_text(), "{coding} {stream}: {:.300}", text(&response));
        }
    }
    assert_eq!(calls(&service).len(), 2 * CODINGS.len());
}

#[test]
fn the_limit_is_on_the_decoded_size_and_a_broken_body_sends_no_write_again() {
    let service = Service::new(|request| {
        let arguments = &message(request)["params"]["arguments"];
        let Some(coding) = arguments["coding"].as_str() else { return plain(request) };
        let body = match arguments["media"].as_str() {
            Some(_) if coding == "br" => BROTLI_BOMB.to_vec(),
            Some(_) => encode(coding, &vec![b'a'; 1 << 20], true),
            None => encode(coding, answer(request).unwrap().to_string().as_bytes(), false),
        };
        let media = arguments["media"].as_str().unwrap_or("application/json");
        Reply::new(200, media, body).with("content-encoding", coding)
    });
    let d = Deployment::new();
    at(&d, &service.url, "mcp.max_message = '64KiB'\nbreaker.failures = 100");
    let gateway = d.serve();
    for coding in CODINGS {
        for media in ["application/json", "text/event-stream"] {
            let response =
                gateway.modern().call("a__read", json!({ "coding": coding, "media": media }));
            assert_eq!(outcome(&response), "output_too_large", "{coding}");
        }
        let response = gateway.modern().call("a__write", json!({ "coding": coding }));
        assert_eq!(outcome(&response), "outcome_uncertain", "{coding}");
        assert_contains(text(&response), "cannot be decompressed");
    }
    assert_eq!(calls(&service).len(), 3 * CODINGS.len());
}

#[test]
fn a_service_and_its_description_may_use_any_coding() {
    let spec = description(json!({ "/{coding}": { "get": {}, "head": {} } })).to_string();
    let service = Service::new(move |request| {
        let (coding, body) = match &request.target[1..] {
            "spec" => ("br", &*spec),
            coding => (coding, "packed"),
        };
        Reply::new(200, "text/plain", encode(coding, body.as_bytes(), true))
            .with("content-encoding", coding)
    });
    let d = Deployment::new();
    d.namespace("api", format!("{TRUSTED}\nopenapi.spec = '{}/spec'", service.url));
    let gateway = d.serve();
    for coding in ["DEFLATE", "br", "zstd"] {
        let call = |tool| gateway.modern().call(tool, json!({ "coding": coding }));
        assert_eq!(text(&call("api__get_coding")), "packed");
        assert_eq!(text(&call("api__head_coding")), "HTTP 200 OK");
    }
}
