//! An HTTP service that answers as a test says, and keeps what it receives.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::Deployment;

#[derive(Debug, Clone)]
pub struct Received {
    pub method: String,
    /// As it was written.
    pub target: String,
    /// The values of a repeated header are joined by a line break.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Received {
    pub fn read(reader: &mut BufReader<TcpStream>) -> Option<Received> {
        let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let mut headers = HashMap::<String, String>::new();
        for line in lines {
            let (name, value) = line.split_once(':')?;
            let value = value.trim();
            headers
                .entry(name.to_lowercase())
                .and_modify(|all| *all += &format!("\n{value}"))
                .or_insert(value.into());
        }
        let mut body =
            vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).ok()?;
        let mut words = first.split(' ').map(String::from);
        Some(Received { method: words.next()?, target: words.next()?, headers, body })
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
    is_left_open: bool,
}

impl Reply {
    pub fn new(status: u16, media: &str, body: impl Into<Vec<u8>>) -> Self {
        let reply = Self { status, headers: String::new(), body: body.into(), is_left_open: false };
        if media.is_empty() { reply } else { reply.with("content-type", media) }
    }

    pub fn json(status: u16, body: impl ToString) -> Self {
        Self::new(status, "application/json", body.to_string())
    }

    /// Its body never ends, like a stream that the server keeps open.
    pub fn left_open(self) -> Self {
        Self { is_left_open: true, ..self }
    }

    pub fn redirect(status: u16, to: &str) -> Self {
        Self::new(status, "", "").with("location", to)
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

pub struct Service {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Service {
    /// Answers `{}` to everything.
    pub fn agreeing() -> Self {
        Self::new(|_| Reply::json(200, "{}"))
    }

    pub fn new(answer: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Self {
        Self::at("127.0.0.1", answer)
    }

    pub fn at(address: &str, answer: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let service = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            received: Arc::default(),
        };
        let (answer, received) = (Arc::new(answer), Arc::clone(&service.received));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map_while(Result::ok) {
                let (answer, received) = (Arc::clone(&answer), Arc::clone(&received));
                std::thread::spawn(move || {
                    let mut reader = BufReader::new(stream.try_clone().unwrap());
                    while let Some(request) = Received::read(&mut reader) {
                        received.lock().unwrap().push(request.clone());
                        let Reply { status, headers, body, is_left_open } = answer(&request);
                        let head = format!(
                            "HTTP/1.1 {status} \r\ncontent-length: {}\r\n{headers}\r\n",
                            body.len() + usize::from(is_left_open)
                        );
                        let body = if request.method == "HEAD" { &[] } else { &body[..] };
                        let _ = stream.write_all(&[head.as_bytes(), body].concat());
                    }
                });
            }
        });
        service
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn last(&self) -> Received {
        self.received().pop().expect("the service has received nothing")
    }
}

/// A description of OpenAPI 3.0 with these paths.
pub fn description(paths: Value) -> Value {
    json!({ "openapi": "3.0.3", "info": { "title": "Test", "version": "1" }, "paths": paths })
}

impl Deployment {
    /// The trusted namespace `api`. `settings` stand at the top of its file.
    pub fn api(&self, description: &Value, base_url: &str, settings: &str) {
        self.write("specs/api.json", description.to_string());
        let base = if base_url.is_empty() {
            String::new()
        } else {
            format!("openapi.base_url = '{base_url}'")
        };
        self.namespace(
            "api",
            format!("trust = 'trusted'\nopenapi.spec = '../specs/api.json'\n{base}\n{settings}"),
        );
    }
}
