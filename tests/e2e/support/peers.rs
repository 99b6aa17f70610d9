//! The real clients and servers that `tests/install` provides.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{Deployment, Process, project_root, toolgate_binary, until};

/// Says so past the test runner's capture of output, which would hide it.
pub fn announce_skip(why: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let _ = writeln!(std::io::stderr(), "\nSKIPPED {test}: {why}");
}

pub fn installed(path: &str) -> Option<PathBuf> {
    let found = Some(project_root().join(path)).filter(|path| path.exists());
    if found.is_none() {
        skip_unless_ci(&format!("{path} is missing; tests/run installs it"));
    }
    found
}

/// A folder of the corpus of real tool lists and API descriptions, which lies beside the project.
pub fn corpus(name: &str) -> Option<PathBuf> {
    let path = format!("../shared/corpus/{name}");
    let found = Some(project_root().join(&path)).filter(|folder| folder.exists());
    if found.is_none() {
        skip_unless_ci(&format!("{path} is missing"));
    }
    found
}

fn skip_unless_ci(why: &str) {
    let is_ci = std::env::var_os("CI").is_some_and(|ci| !ci.is_empty());
    assert!(!is_ci, "under CI a skip fails: {why}");
    announce_skip(why);
}

pub fn git_server() -> Option<PathBuf> {
    installed("tests/.cache/python/bin/mcp-server-git")
}

/// The Python SDK's server for the conformance suite, which speaks both eras.
pub fn serve_conformance_fixture(port: u16) -> Option<Process> {
    let mut server = Command::new(installed("tests/.cache/python/bin/python")?);
    server.env_clear().env("PYTHONPATH", installed("tests/.cache/conformance")?);
    server.args(["-m", "mcp_everything_server", "--port", &port.to_string()]);
    let server = Process(server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    until("the server listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    Some(server)
}

/// A program of PostgreSQL, Redis or nginx.
pub fn store_program(name: &str) -> Option<PathBuf> {
    let path = installed("tests/.cache/stores")?;
    // conda-forge's `bin/nginx` is a script that sets a prefix of its own. The program is in
    // `sbin`.
    let found = ["sbin", "bin"]
        .map(|folder| path.join(folder).join(name))
        .into_iter()
        .find(|file| file.exists());
    found.map(|file| {
        std::fs::read_link(&file).ok().filter(|target| target.is_absolute()).unwrap_or(file)
    })
}

pub fn gitea() -> Option<PathBuf> {
    installed("tests/.cache/gitea/bin/gitea")
}

/// The native binary at `path` in the npm package that has this name before its platform.
pub fn agent(package: &str, path: &str) -> Option<PathBuf> {
    let processor = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    installed(&format!("tests/.cache/agents/node_modules/{package}-linux-{processor}/{path}"))
}

pub fn cerbos() -> Option<PathBuf> {
    let processor = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    let name = format!("cerbos-linux-{processor}");
    installed(&format!("tests/.cache/cerbos/node_modules/@cerbos/{name}/{name}"))
}

/// `CHROMIUM`, or else the one on `PATH`.
pub fn chromium() -> Option<PathBuf> {
    let folders = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH")?));
    let on_path = ["chromium", "chromium-browser", "google-chrome"]
        .iter()
        .flat_map(|name| folders.iter().map(move |folder| folder.join(name)))
        .find(|file| file.exists());
    std::env::var_os("CHROMIUM").map(PathBuf::from).or(on_path).or_else(|| installed("chromium"))
}

pub struct Node {
    pub program: PathBuf,
    pub modules: PathBuf,
}

impl Node {
    pub fn find() -> Option<Self> {
        Some(Self {
            program: installed("tests/.cache/node/bin/node")?,
            modules: installed("tests/peers/node_modules")?,
        })
    }

    /// The script of `@modelcontextprotocol/server-NAME`.
    pub fn server(&self, name: &str) -> PathBuf {
        self.modules.join(format!("@modelcontextprotocol/server-{name}/dist/index.js"))
    }

    /// server-everything on loopback, with one of its HTTP transports.
    pub fn serve_everything(&self, transport: &str, port: u16) -> Process {
        let mut server = Command::new(&self.program);
        server.env_clear().arg("--import").arg(project_root().join("tests/peers/loopback.ts"));
        server.arg(self.server("everything")).arg(transport).env("PORT", port.to_string());
        let server = Process(server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        until("the server listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }

    /// Runs `tests/peers/client.ts` against `url`, or without one against `toolgate stdio`.
    pub fn drive(
        &self,
        client: &str,
        deployment: &Deployment,
        url: Option<String>,
        calls: Value,
    ) -> Value {
        let over_stdio =
            json!({ "command": toolgate_binary(), "args": ["stdio", "-c", deployment.root()] });
        let target = url.map_or(over_stdio, |url| json!({ "url": url }));
        let plan = json!({ "client": client, "target": target, "calls": calls });
        serde_json::from_slice(&self.run_script("client.ts", deployment, &plan)).unwrap()
    }

    /// Runs a script of `tests/peers` in the deployment's folder, and returns what it printed.
    #[track_caller]
    pub fn run_script(&self, name: &str, deployment: &Deployment, plan: &Value) -> Vec<u8> {
        let mut command = Command::new(&self.program);
        command.arg(project_root().join("tests/peers").join(name)).arg(plan.to_string());
        let output = command.current_dir(deployment.root()).output().unwrap();
        assert!(output.status.success(), "{plan}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }
}
