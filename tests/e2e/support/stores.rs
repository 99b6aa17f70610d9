//! A real PostgreSQL, Redis and nginx, each on a loopback port and in a folder of its own.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::peers::store_program;
use super::{Process, Signal, signal, tunnel, until, unused_port};

const NOBODY: u32 = 65_534;

fn spawn(command: &mut Command) -> Process {
    Process(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
}

fn wait_for_port(port: u16) {
    until("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
}

/// PostgreSQL refuses to run as root.
fn unprivileged() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(NOBODY)
}

/// Writes `cert.pem`, `key.pem` and `ca.pem`.
fn certify(folder: &TempDir) -> String {
    let (certificate, key, authority) = tunnel::certificate();
    for (file, text) in [
        ("cert.pem", certificate.pem()),
        ("key.pem", key.serialize_pem()),
        ("ca.pem", authority.clone()),
    ] {
        let path = folder.path().join(file);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        std::os::unix::fs::chown(&path, unprivileged(), None).unwrap();
    }
    authority
}

pub struct Postgres {
    pub port: u16,
    /// Of its certificate, in PEM form.
    pub authority: String,
    server: Option<Process>,
    folder: TempDir,
}

impl Postgres {
    pub fn new() -> Option<Self> {
        store_program("postgres")?;
        let folder = TempDir::new().unwrap();
        std::os::unix::fs::chown(folder.path(), unprivileged(), None).unwrap();
        let mut postgres =
            Self { port: unused_port(), authority: certify(&folder), server: None, folder };
        let made = postgres
            .program("initdb")
            .args("--no-sync -D data -U toolgate -A trust -E UTF8 --locale C".split(' '))
            .output()
            .unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        postgres.start();
        Some(postgres)
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(store_program(name).unwrap());
        command.env_clear().current_dir(self.folder.path());
        if let Some(user) = unprivileged() {
            command.uid(user).gid(user);
        }
        command
    }

    pub fn url(&self) -> String {
        format!("postgres://toolgate@127.0.0.1:{}/postgres", self.port)
    }

    pub fn start(&mut self) {
        let options = "-D data -h 127.0.0.1 --unix_socket_directories= --shared_buffers=16MB --ssl=on --ssl_cert_file=../cert.pem --ssl_key_file=../key.pem";
        self.server = Some(spawn(
            self.program("postgres").args(options.split(' ')).args(["-p", &self.port.to_string()]),
        ));
        until("PostgreSQL is up", || self.try_sql("SELECT").is_ok());
    }

    /// With no checkpoint, as in a crash.
    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            signal(server.0.id(), Signal::QUIT);
            server.exit_code();
        }
    }

    #[track_caller]
    pub fn sql(&self, script: &str) -> String {
        self.try_sql(script).unwrap()
    }

    pub fn try_sql(&self, script: &str) -> Result<String, String> {
        let mut psql = self.program("psql");
        psql.args(["-qAtX", "-v", "ON_ERROR_STOP=1", &self.url()])
            .env("PGOPTIONS", "-c search_path=toolgate")
            .env("PGCLIENTENCODING", "UTF8");
        let mut psql = psql
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // It may have given up already.
        let _ = psql.stdin.take().unwrap().write_all(script.as_bytes());
        let (output, text) = (psql.wait_with_output().unwrap(), |bytes| {
            String::from_utf8_lossy(bytes).trim().to_owned()
        });
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

pub struct Redis {
    pub port: u16,
    pub tls_port: u16,
    pub authority: String,
    server: Option<Process>,
    folder: TempDir,
}

impl Redis {
    pub const PASSWORD: &str = "sesame-for-redis";

    pub fn new() -> Option<Self> {
        store_program("redis-server")?;
        let folder = TempDir::new().unwrap();
        let mut redis = Self {
            port: unused_port(),
            tls_port: unused_port(),
            authority: certify(&folder),
            server: None,
            folder,
        };
        redis.start();
        Some(redis)
    }

    pub fn url(&self) -> String {
        format!("redis://:{}@127.0.0.1:{}", Self::PASSWORD, self.port)
    }

    pub fn start(&mut self) {
        let options = format!(
            "--bind 127.0.0.1 --port {} --tls-port {} --requirepass {} --appendonly yes --tls-auth-clients no \
             --tls-cert-file cert.pem --tls-key-file key.pem --tls-ca-cert-file ca.pem",
            self.port,
            self.tls_port,
            Self::PASSWORD
        );
        self.server = Some(spawn(
            Command::new(store_program("redis-server").unwrap())
                .args(options.split(' '))
                .current_dir(self.folder.path()),
        ));
        wait_for_port(self.port);
    }

    pub fn stop(&mut self) {
        self.server = None;
    }

    /// Restarts it without its data.
    pub fn forget(&mut self) {
        self.stop();
        fs::remove_dir_all(self.folder.path().join("appendonlydir")).unwrap();
        self.start();
    }
}

/// nginx, taking turns among its upstreams. It sends a request again only if it could not connect.
pub struct Balancer {
    pub address: String,
    _server: Process,
    _folder: TempDir,
}

impl Balancer {
    pub fn before(addresses: &[&str]) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), unused_port());
        let servers = addresses
            .iter()
            .map(|address| format!("server {address} max_fails=0;"))
            .collect::<String>();
        let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        // Started by root, nginx looks up its default group, which conda-forge's build calls
        // `nobody` and Debian does not have. Anyone else's nginx ignores `user`.
        let settings = format!(
            r#"user root; daemon off; master_process off; pid pid; error_log errors; events {{}}
            http {{
                access_log off; {paths}
                upstream replicas {{ {servers} keepalive 8; }}
                server {{
                    listen 127.0.0.1:{port};
                    location / {{ proxy_pass http://replicas; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Host $http_host; }}
                }}
            }}"#
        );
        fs::write(folder.path().join("nginx.conf"), settings).unwrap();
        let server = spawn(
            Command::new(store_program("nginx").unwrap()).arg("-p").arg(folder.path()).args([
                "-c",
                "nginx.conf",
                "-e",
                "errors",
            ]),
        );
        wait_for_port(port);
        Self { address: format!("127.0.0.1:{port}"), _server: server, _folder: folder }
    }
}
