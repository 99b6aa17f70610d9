//! One MCP client. A call counts only if its reply carries that call's own text.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::http::{Conn, Message};
use crate::pipe::Pipe;
use crate::{LEGACY, META_VERSION, MODERN, Result};

const TIMEOUT: Duration = Duration::from_secs(60);
const INFO: &str = r#"{"name":"mcpbench","version":"0.1.0"}"#;

pub struct Target {
    pub way: Way,
    pub era: String,
    pub tool: String,
    /// Each reply must be this long.
    pub bytes: Option<usize>,
    /// In place of each call, a list that must have at least this many tools.
    pub list: Option<usize>,
}

pub enum Way {
    Http { address: SocketAddr, path: String, headers: String },
    Pipe(Arc<Pipe>),
}

impl Way {
    pub fn http<'a>(url: &str, headers: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let parts = url.strip_prefix("http://").and_then(|url| url.split_once('/'));
        let (address, path) = parts
            .and_then(|(address, path)| Some((address.parse().ok()?, format!("/{path}"))))
            .ok_or("a URL must be http://IP:PORT/PATH")?;
        Ok(Self::Http {
            address,
            path,
            headers: headers.into_iter().flat_map(|line| [line, "\r\n"]).collect(),
        })
    }
}

#[derive(PartialEq)]
pub enum Reply {
    Echoed,
    /// The gateway said that it has no room.
    PushedBack,
}

pub struct Client {
    target: Arc<Target>,
    /// Makes this client's texts differ from other clients' and other runs'.
    prefix: String,
    /// None after an error or `Connection: close`; the next request reconnects.
    conn: Option<Conn>,
    /// The headers that carry the session and the protocol version.
    session: String,
    /// The `_meta` member that opens the params of a stateless request.
    meta: String,
    id: u64,
    out: Vec<u8>,
    reply: Message,
}

impl Client {
    /// Does the era's handshake.
    pub async fn open(target: Arc<Target>, number: usize) -> Result<Self> {
        let mut client = Self {
            target,
            prefix: format!("bench-p{}-c{number}", std::process::id()),
            conn: None,
            session: String::new(),
            meta: String::new(),
            // Clients on one pipe share its ids.
            id: (number as u64) << 32,
            out: Vec::new(),
            reply: Message::default(),
        };
        if client.target.era == MODERN {
            client.session = format!("mcp-protocol-version: {MODERN}\r\n");
            client.meta = format!(
                r#""_meta":{{"{META_VERSION}":"{MODERN}","io.modelcontextprotocol/clientInfo":{INFO},"io.modelcontextprotocol/clientCapabilities":{{}}}}"#
            );
            client.request("server/discover", "").await?;
        } else {
            let params =
                format!(r#""protocolVersion":"{LEGACY}","capabilities":{{}},"clientInfo":{INFO}"#);
            let result = client.request("initialize", &params).await?;
            let version = result["protocolVersion"].as_str().ok_or("no protocolVersion")?;
            client.session = format!("mcp-protocol-version: {version}\r\n");
            if let Some(id) = client.reply.header("mcp-session-id") {
                client.session += &format!("mcp-session-id: {id}\r\n");
            }
            let initialized = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
            client.exchange("POST", "", initialized).await?;
        }
        Ok(client)
    }

    pub async fn list(&mut self) -> Result<usize> {
        Ok(self.request("tools/list", "").await?["tools"].as_array().map_or(0, Vec::len))
    }

    /// The next request opens another.
    pub fn drop_connection(&mut self) {
        self.conn = None;
    }

    /// The stream on which the server announces changes.
    pub async fn listen(mut self) -> Result<Conn> {
        if self.meta.is_empty() {
            self.prepare("GET", "", "")?;
        } else {
            let params = format!(r#"{},"notifications":{{"toolsListChanged":true}}"#, self.meta);
            let body = format!(
                r#"{{"jsonrpc":"2.0","id":0,"method":"subscriptions/listen","params":{{{params}}}}}"#
            );
            self.prepare("POST", "mcp-method: subscriptions/listen\r\n", &body)?;
        }
        let mut conn = self.conn.take().ok_or("no connection")?;
        conn.write(&self.out).await?;
        timeout(TIMEOUT, conn.read_head(&mut self.reply)).await??;
        if self.is_stream() { Ok(conn) } else { Err(self.unexpected("no stream")) }
    }

    pub async fn close(mut self) {
        if self.session.contains("mcp-session-id") {
            // A server is free to refuse this.
            let _ = self.exchange("DELETE", "", "").await;
        }
    }

    pub async fn call(&mut self) -> Result<Reply> {
        if let Some(expected) = self.target.list {
            let listed = self.list().await?;
            return if listed >= expected {
                Ok(Reply::Echoed)
            } else {
                Err(format!("{listed} tools are listed").into())
            };
        }
        let text = format!("{}-n{}.", self.prefix, self.id);
        let (tool, bytes) = (Value::from(self.target.tool.as_str()), self.target.bytes);
        let size = bytes.map_or(String::new(), |n| format!(r#","bytes":{n}"#));
        let params = format!(r#""name":{tool},"arguments":{{"text":"{text}"{size}}}"#);
        let result = self.request("tools/call", &params).await?;
        let length = bytes.unwrap_or(0).max(text.len());
        match result["content"][0]["text"].as_str() {
            Some(got)
                if got.starts_with(&text) && got.len() == length && result["isError"] != true =>
            {
                Ok(Reply::Echoed)
            }
            Some(got) if got.starts_with("rate_limited:") => Ok(Reply::PushedBack),
            _ => Err(self.unexpected("not this call's echo")),
        }
    }

    /// Sends a request whose params have the given members, and returns its result.
    async fn request(&mut self, method: &str, params: &str) -> Result<Value> {
        self.id += 1;
        let (id, meta) = (self.id, &self.meta);
        let comma = if meta.is_empty() || params.is_empty() { "" } else { "," };
        let body = format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{meta}{comma}{params}}}}}"#
        );
        let routing = match method {
            _ if meta.is_empty() => String::new(),
            "tools/call" => format!("mcp-method: {method}\r\nmcp-name: {}\r\n", self.target.tool),
            _ => format!("mcp-method: {method}\r\n"),
        };
        self.exchange("POST", &routing, &body).await?;
        let ours = |json: &[u8]| {
            let mut message: Value = serde_json::from_slice(json).ok()?;
            let good = message["id"] == id && message.get("error").is_none();
            message.get_mut("result").filter(|_| good).map(Value::take)
        };
        let result = if self.is_stream() {
            sse_data(str::from_utf8(&self.reply.body)?).find_map(|data| ours(data.as_bytes()))
        } else {
            ours(&self.reply.body)
        };
        result.ok_or_else(|| self.unexpected(&format!("no result for {method}")))
    }

    fn is_stream(&self) -> bool {
        self.reply.header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream"))
    }

    fn prepare(&mut self, verb: &str, routing: &str, body: &str) -> Result<SocketAddr> {
        let Way::Http { address, path, headers } = &self.target.way else {
            return Err("that needs HTTP".into());
        };
        self.out.clear();
        write!(
            self.out,
            "{verb} {path} HTTP/1.1\r\nhost: {address}\r\ncontent-type: application/json\r\n\
             accept: application/json, text/event-stream\r\ncontent-length: {}\r\n\
             {}{routing}{headers}\r\n{body}",
            body.len(),
            self.session
        )?;
        Ok(*address)
    }

    async fn exchange(&mut self, verb: &str, routing: &str, body: &str) -> Result<()> {
        if let Way::Pipe(pipe) = &self.target.way {
            let id = (!body.contains("notifications/")).then_some(self.id);
            self.reply.body = timeout(TIMEOUT, pipe.exchange(id, body)).await??;
            return Ok(());
        }
        let address = self.prepare(verb, routing, body)?;
        let round_trip = async {
            let mut conn = match self.conn.take() {
                Some(conn) => conn,
                None => Conn::new(TcpStream::connect(address).await?)?,
            };
            conn.write(&self.out).await?;
            conn.read(&mut self.reply).await?;
            self.conn = (!self.reply.closes()).then_some(conn);
            Result::Ok(())
        };
        timeout(TIMEOUT, round_trip).await??;
        if self.reply.word(1).starts_with('2') { Ok(()) } else { Err(self.unexpected("refused")) }
    }

    fn unexpected(&self, what: &str) -> Box<dyn std::error::Error + Send + Sync> {
        let body = String::from_utf8_lossy(&self.reply.body);
        format!("{what}: HTTP {} {body:.400}", self.reply.word(1)).into()
    }
}

/// The data of each complete event in a Server-Sent Events stream.
fn sse_data(stream: &str) -> impl Iterator<Item = String> {
    let mut data = String::new();
    stream.lines().filter_map(move |line| {
        if let Some(more) = line.strip_prefix("data:") {
            data.extend([more, "\n"]);
        }
        line.is_empty().then(|| std::mem::take(&mut data))
    })
}
