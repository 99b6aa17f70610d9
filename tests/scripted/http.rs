//! Just enough HTTP/1.1, with a thread for each connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::Folder;
use crate::protocol::{Reply, handle};

pub fn serve(folder: &Folder, port: u16) {
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    println!("{}", listener.local_addr().unwrap().port());
    for (number, stream) in listener.incoming().map_while(Result::ok).enumerate() {
        let folder = folder.clone();
        std::thread::spawn(move || converse(&folder, &stream, number));
    }
}

fn converse(folder: &Folder, stream: &TcpStream, connection: usize) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let mut lines =
            (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let Some(request) = lines.next() else { return Ok(()) };
        let header =
            |line: String| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.to_owned()));
        let headers: Value = lines.filter_map(header).collect();
        let mut body =
            vec![0; headers["content-length"].as_str().map_or(0, |n| n.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let body = String::from_utf8(body).unwrap();

        // A session lasts as long as the process.
        let is_stale = headers["mcp-session-id"].as_str().is_some_and(|id| id != session());
        let key = if is_stale { "turned_away" } else { "message" };
        folder.record(
            json!({ key: body, "request": request, "headers": headers, "connection": connection }),
        );
        if !is_stale && request.starts_with("GET") {
            let mut stream = stream;
            stream.write_all(
                b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n",
            )?;
            folder.hold_subscription(|message| write!(stream, "data: {message}\n\n").is_ok());
            return Ok(());
        }
        if is_stale || body.is_empty() {
            respond(stream, if is_stale { 404 } else { 200 }, "", "")?;
            continue;
        }
        if body.contains(r#""wait""#) {
            watch_for_hang_up(folder, stream)?;
        }
        answer(folder, stream, &body)?;
    }
}

fn answer(folder: &Folder, mut stream: &TcpStream, body: &str) -> io::Result<()> {
    let opens_session = body.contains(r#""initialize""#);
    let session =
        if opens_session { format!("mcp-session-id: {}\r\n", session()) } else { String::new() };
    let mut is_streaming = false;
    let mut event = |data: &str| {
        if !std::mem::replace(&mut is_streaming, true) {
            let kind = "content-type: text/event-stream\r\ntransfer-encoding: chunked";
            write!(stream, "HTTP/1.1 200 OK\r\n{session}{kind}\r\n\r\n")?;
        }
        let event = format!("event: message\r\ndata: {}\r\n\r\n", data.replace('\n', "\ndata: "));
        write!(stream, "{:x}\r\n{event}\r\n", event.len())
    };
    let mut has_sent = false;
    let reply = handle(folder, body, &mut |message| has_sent = event(&message.to_string()).is_ok());
    match reply {
        Reply::Message(reply) if has_sent || folder.script()["stream"] == true => event(&reply)?,
        Reply::Message(reply) => return respond(stream, 200, &session, &reply),
        Reply::Silence if has_sent => {}
        Reply::Silence => return respond(stream, 202, "", ""),
        Reply::Status(status, headers, body) => {
            return respond(stream, status, &format!("location: /moved\r\n{headers}"), &body);
        }
        Reply::HangUp => return stream.shutdown(std::net::Shutdown::Both),
    }
    stream.write_all(b"0\r\n\r\n")
}

fn respond(mut stream: &TcpStream, status: u16, headers: &str, body: &str) -> io::Result<()> {
    let kind = format!("content-type: application/json\r\ncontent-length: {}", body.len());
    stream.write_all(format!("HTTP/1.1 {status} \r\n{headers}{kind}\r\n\r\n{body}").as_bytes())
}

fn session() -> String {
    format!("session-{}", std::process::id())
}

/// A closed connection is how the modern era cancels.
fn watch_for_hang_up(folder: &Folder, stream: &TcpStream) -> io::Result<()> {
    let (folder, stream) = (folder.clone(), stream.try_clone()?);
    std::thread::spawn(move || {
        if !matches!(stream.peek(&mut [0]), Ok(1)) {
            folder.record(json!({ "event": "hung_up" }));
        }
    });
    Ok(())
}
