//! A real Gitea on loopback.

use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use base64::Engine;
use serde_json::Value;

use super::{HttpResponse, Process, until, unused_port};

/// Gitea refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Gitea {
    pub url: String,
    _process: Process,
    _home: tempfile::TempDir,
}

impl Gitea {
    /// That of every user.
    pub const PASSWORD: &str = "hush-hush-7";

    pub fn start(installed: &Path, users: &[&str]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let root = home.path();
        let port = unused_port();
        let program = root.join("gitea");
        let is_root = rustix::process::geteuid().is_root();
        // The project may lie where another user cannot read. A copy by this process could be
        // "busy".
        assert!(Command::new("cp").arg(installed).arg(&program).status().unwrap().success());
        std::fs::write(root.join("app.ini"), settings(root, port)).unwrap();
        if is_root {
            for path in [root.to_owned(), root.join("app.ini")] {
                chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
        std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
        let command = |words: &str| {
            let mut command = Command::new(&program);
            command.args(words.split(' ')).arg("--config").arg(root.join("app.ini"));
            command.current_dir(root).env_clear();
            command.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", root);
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        let create_user = |name: &&str| {
            format!(
                "admin user create --username {name} --password {} --email {name}@example.com \
                 --must-change-password=false",
                Self::PASSWORD
            )
        };
        for words in ["migrate".to_owned()].into_iter().chain(users.iter().map(create_user)) {
            let output = command(&words).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        let process = Process(command("web").stdout(Stdio::null()).spawn().unwrap());
        until("Gitea listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { url: format!("http://127.0.0.1:{port}"), _process: process, _home: home }
    }

    /// A request to its API that does not go through a gateway, such as `GET /api/v1/user`.
    pub fn api(&self, user: &str, request: &str, body: Value) -> Value {
        let pair = format!("{user}:{}", Self::PASSWORD);
        let basic = format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair));
        let address = self.url.trim_start_matches("http://");
        HttpResponse::fetch(address, request, &[("authorization", &basic)], &body.to_string())
            .json()
    }
}

/// Tokens are signed with a shared secret, as an RSA key takes seconds to make.
fn settings(root: &Path, port: u16) -> String {
    format!(
        "WORK_PATH = {root}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {root}/gitea.db
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
JWT_SIGNING_ALGORITHM = HS256
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
",
        root = root.display(),
    )
}
