//! A running `toolgate serve`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Client, Deployment, HttpResponse, Process, Signal, signal, until};

pub struct Gateway {
    pub process: Process,
    /// `127.0.0.1:PORT`.
    pub address: String,
    /// What it printed on stdout.
    pub welcome: String,
    log: NamedTempFile,
}

impl Deployment {
    /// A gateway that may allocate no more than 512 MiB, thread stacks included.
    pub fn serve_capped(&self) -> Gateway {
        let mut command = Command::new("sh");
        command
            .args(["-c", "ulimit -S -d 524288 && exec \"$0\" serve"])
            .arg(super::toolgate_binary());
        command.current_dir(self.root()).env_clear().envs(self.env.clone());
        command.stdin(std::process::Stdio::null());
        Gateway::start(command)
    }

    pub fn serve(&self) -> Gateway {
        Gateway::start(self.command(&["serve"]))
    }
}

impl Gateway {
    pub fn start(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let stderr = File::options().append(true).open(log.path()).unwrap();
        let mut process = Process(command.stdout(Stdio::piped()).stderr(stderr).spawn().unwrap());
        let lines = BufReader::new(process.0.stdout.take().unwrap()).lines().map_while(Result::ok);
        let welcome = lines.take(5).collect::<Vec<_>>().join("\n");
        let address = welcome.split('/').nth(2).unwrap_or_default().to_owned();
        let gateway = Self { process, address, welcome, log };
        assert!(!gateway.address.is_empty(), "the gateway did not start:\n{}", gateway.log());
        gateway
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    pub fn admin_address(&self) -> &str {
        self.welcome.rsplit('/').nth(1).unwrap()
    }

    /// A request to the admin API.
    pub fn admin(&self, credential: &str, request: &str, body: &str) -> HttpResponse {
        HttpResponse::fetch(
            self.admin_address(),
            request,
            &[("authorization", &format!("Bearer {credential}"))],
            body,
        )
    }

    /// Scrapes it, and returns the value of the series that is written so.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let text = HttpResponse::fetch(self.admin_address(), "GET /metrics", &[], "").text();
        text.lines().find_map(|line| {
            line.strip_prefix("toolgate_")?.strip_prefix(series)?.strip_prefix(' ')?.parse().ok()
        })
    }

    /// The status that a list gets with this credential.
    pub fn status_with(&self, credential: &str) -> u16 {
        self.modern()
            .with_key(credential)
            .send("tools/list", serde_json::json!({}), &[])
            .response()
            .status
    }

    pub fn modern(&self) -> Client {
        Client::modern(&self.address)
    }

    pub fn legacy(&self) -> Client {
        Client::legacy(&self.address, "2025-11-25")
    }

    pub fn http(&self, request: &str, headers: &[(&str, &str)], body: &str) -> HttpResponse {
        HttpResponse::fetch(&self.address, request, headers, body)
    }

    pub fn readiness(&self) -> Value {
        self.http("GET /ready", &[], "").json()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, part: &str) {
        until(&format!("the log says {part:?}"), || self.log().contains(part));
    }

    pub fn terminate(&self) {
        signal(self.process.0.id(), Signal::TERM);
    }

    /// Stops it in the orderly way, and returns its whole log.
    #[track_caller]
    pub fn stop(mut self) -> String {
        self.terminate();
        assert_eq!(self.process.exit_code(), Some(0), "{}", self.log());
        self.log()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the gateway's log:\n{}", self.log());
        }
    }
}
