//! Clients that send exactly the bytes that a test gives them.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, sync_channel};

use serde_json::{Value, json};

use super::{Deployment, GIVE_UP, Process};

pub fn modern_meta() -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": { "name": "modern", "version": "1" },
        "io.modelcontextprotocol/clientCapabilities": {},
    })
}

fn initialize_params(version: &str) -> Value {
    json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": { "name": "legacy", "version": "1" } })
}

fn request(id: Value, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

/// A request that has been sent. Dropping it closes its connection.
pub struct Pending(pub TcpStream);

pub struct HttpResponse {
    pub status: u16,
    pub headers: HashMap<String, String>,
    body: BufReader<TcpStream>,
}

impl Pending {
    /// Speaks HTTP/1.0, where a body simply ends with the connection. The first header of a name
    /// wins, and an empty value leaves it out.
    fn send(address: &str, request: &str, headers: &[(&str, &str)], body: &str) -> Self {
        let length = body.len().to_string();
        let usual =
            [("host", address), ("content-type", "application/json"), ("content-length", &length)];
        let mut all = [headers, &usual].concat();
        all.sort_by_key(|(name, _)| *name);
        all.dedup_by_key(|(name, _)| *name);
        all.retain(|(_, value)| !value.is_empty());
        let head: String = all.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(GIVE_UP)).unwrap();
        stream.write_all(format!("{request} HTTP/1.0\r\n{head}\r\n{body}").as_bytes()).unwrap();
        Self(stream)
    }

    pub fn response(self) -> HttpResponse {
        let mut body = BufReader::new(self.0);
        let mut lines = (&mut body).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let status = lines.next().expect("no response").split(' ').nth(1).unwrap().parse().unwrap();
        let header =
            |line: String| line.split_once(": ").map(|(k, v)| (k.to_owned(), v.to_owned()));
        HttpResponse { status, headers: lines.filter_map(header).collect(), body }
    }
}

impl HttpResponse {
    pub fn fetch(address: &str, request: &str, headers: &[(&str, &str)], body: &str) -> Self {
        Pending::send(address, request, headers, body).response()
    }

    /// `None` at the end of the stream.
    pub fn next_event(&mut self) -> Option<Value> {
        self.next_data().map(|data| serde_json::from_str(&data).unwrap())
    }

    fn next_data(&mut self) -> Option<String> {
        (&mut self.body)
            .lines()
            .find_map(|line| line.unwrap().strip_prefix("data: ").map(str::to_owned))
    }

    /// The body, or the last event of a stream.
    pub fn text(mut self) -> String {
        if self.headers.get("content-type").is_some_and(|kind| kind == "text/event-stream") {
            return std::iter::from_fn(|| self.next_data()).last().unwrap_or_default();
        }
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        text
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.text();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text:?}"))
    }
}

/// An HTTP client whose every request has the id 1.
#[derive(Clone)]
pub struct Client {
    pub address: String,
    pub session: Option<String>,
    version: String,
    path: String,
    headers: Vec<(&'static str, String)>,
    capabilities: Value,
}

impl Client {
    pub fn modern(address: &str) -> Self {
        let (version, path) = ("2026-07-28".into(), "/mcp".into());
        Self {
            address: address.into(),
            session: None,
            version,
            path,
            headers: Vec::new(),
            capabilities: json!({}),
        }
    }

    pub fn legacy(address: &str, version: &str) -> Self {
        Self::modern(address).initialized(version)
    }

    /// The same client, in a session of its own.
    pub fn initialized(mut self, version: &str) -> Self {
        let mut params = initialize_params(version);
        params["capabilities"] = self.capabilities.clone();
        self.version.clear();
        let response =
            self.http("POST", &[], &request(json!(0), "initialize", params).to_string()).response();
        self.session = Some(response.headers["mcp-session-id"].clone());
        self.version = response.json()["result"]["protocolVersion"].as_str().unwrap().to_owned();
        assert_eq!(self.notify("notifications/initialized", json!({})), 202);
        self
    }

    pub fn with_key(mut self, key: &str) -> Self {
        self.headers.insert(0, ("authorization", format!("Bearer {key}")));
        self
    }

    pub fn via(self, address: &str) -> Self {
        Self { address: address.into(), ..self }
    }

    pub fn at(self, path: &str) -> Self {
        Self { path: path.into(), ..self }
    }

    pub fn in_run(mut self, run: &str) -> Self {
        self.headers.insert(0, ("toolgate-run", run.into()));
        self
    }

    /// Declares that it can ask its user.
    pub fn eliciting(self) -> Self {
        self.declaring(json!({ "elicitation": {} }))
    }

    pub fn declaring(self, capabilities: Value) -> Self {
        Self { capabilities, ..self }
    }

    pub fn request(&self, method: &str, params: Value) -> Value {
        self.send(method, params, &[]).response().json()
    }

    pub fn read(&self, uri: &str) -> Value {
        self.request("resources/read", json!({ "uri": uri }))
    }

    /// A legacy client's response to the gateway's request.
    pub fn answer(&self, question: &Value, result: Value) {
        let body = json!({ "jsonrpc": "2.0", "id": question["id"], "result": result }).to_string();
        assert_eq!(self.http("POST", &[], &body).response().status, 202);
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    pub fn http(&self, verb: &str, headers: &[(&str, &str)], body: &str) -> Pending {
        let session = self.session.as_deref().unwrap_or_default();
        let mut own = vec![("mcp-protocol-version", &*self.version), ("mcp-session-id", session)];
        own.extend(self.headers.iter().map(|(name, value)| (*name, value.as_str())));
        Pending::send(
            &self.address,
            &format!("{verb} {}", self.path),
            &[headers, &own].concat(),
            body,
        )
    }

    /// Adds what the era needs to the params and to the `headers`.
    pub fn send(&self, method: &str, mut params: Value, headers: &[(&str, &str)]) -> Pending {
        let name = ["name", "uri", "taskId"]
            .iter()
            .find_map(|key| params[key].as_str())
            .unwrap_or_default()
            .to_owned();
        let mut headers = headers.to_vec();
        if self.session.is_none() {
            for (key, value) in modern_meta().as_object().unwrap() {
                params["_meta"][key] = value.clone();
            }
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                self.capabilities.clone();
            headers.extend([("mcp-method", method), ("mcp-name", &name)]);
        }
        self.http("POST", &headers, &request(json!(1), method, params).to_string())
    }

    pub fn notify(&self, method: &str, params: Value) -> u16 {
        let body = json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string();
        self.http("POST", &[], &body).response().status
    }

    pub fn start_call(&self, tool: &str, arguments: Value) -> Pending {
        self.send("tools/call", json!({ "name": tool, "arguments": arguments }), &[])
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.start_call(tool, arguments).response().json()
    }

    pub fn start_keyed(&self, tool: &str, arguments: Value, key: &str) -> Pending {
        self.send("tools/call", json!({ "name": tool, "arguments": arguments, "_meta": { "toolgate/idempotency-key": key } }), &[])
    }

    pub fn call_keyed(&self, tool: &str, arguments: Value, key: &str) -> Value {
        self.start_keyed(tool, arguments, key).response().json()
    }

    /// A legacy call whose params are given as text.
    pub fn call_raw(&self, params: &str) -> HttpResponse {
        let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
        self.http("POST", &[], &body).response()
    }

    /// Without the gateway's own tool, which every list has.
    pub fn list(&self) -> Value {
        let mut tools =
            self.send("tools/list", json!({}), &[]).response().json()["result"]["tools"].take();
        tools
            .as_array_mut()
            .into_iter()
            .for_each(|tools| tools.retain(|tool| tool["name"] != super::READ_ARTIFACT));
        tools
    }
}

/// A running `toolgate stdio`.
pub struct StdioClient {
    pub process: Process,
    stdin: Option<ChildStdin>,
    lines: Receiver<String>,
}

impl Deployment {
    pub fn stdio(&self) -> StdioClient {
        self.stdio_with(&[])
    }

    pub fn stdio_with(&self, options: &[&str]) -> StdioClient {
        StdioClient::start(self.command(&[&["stdio"], options].concat()))
    }
}

impl StdioClient {
    pub fn start(mut command: Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (stdin, stdout) = (child.stdin.take(), BufReader::new(child.stdout.take().unwrap()));
        let (sender, lines) = sync_channel(1024);
        std::thread::spawn(move || {
            stdout.lines().map_while(Result::ok).all(|line| sender.send(line).is_ok())
        });
        Self { process: Process(child), stdin, lines }
    }

    pub fn write(&mut self, line: impl AsRef<[u8]>) {
        self.stdin.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub fn send(&mut self, id: impl Into<Value>, method: &str, params: Value) {
        self.write(request(id.into(), method, params).to_string());
    }

    #[track_caller]
    pub fn next_line(&mut self) -> String {
        self.lines.recv_timeout(GIVE_UP).expect("the gateway wrote nothing more")
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        serde_json::from_str(&self.next_line()).unwrap()
    }

    /// The next response, past any notifications.
    #[track_caller]
    pub fn response(&mut self) -> Value {
        std::iter::repeat_with(|| self.next())
            .find(|message| message.get("method").is_none())
            .unwrap()
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(1, method, params);
        self.response()
    }

    pub fn initialize(&mut self, version: &str) -> Value {
        self.request("initialize", initialize_params(version))
    }

    /// A legacy call.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }
}
