//! Holds a child to its sandbox profile.
//!
//! The limits must be set between fork and exec, which safe Rust cannot do. So the gateway runs its
//! own binary with [`HELPER`], and that confines itself and then becomes the program.

#[cfg(target_os = "linux")]
mod grants;
#[cfg(target_os = "linux")]
mod linux;

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::process::Command;
use toolgate_adapter::{ErrorKind, UpstreamError};
use toolgate_config::{Program, Sandbox};

#[cfg(target_os = "linux")]
pub use linux::confine;

/// The first argument that makes the binary call [`confine`].
pub const HELPER: &str = "__confine";

/// What the helper is told to hold the program to.
#[derive(Serialize, Deserialize)]
struct Confinement {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    closed: Vec<PathBuf>,
    network: bool,
    memory: Option<usize>,
    processes: Option<usize>,
    best_effort: bool,
}

/// A part of a sandbox that this machine cannot enforce.
struct Gap {
    part: &'static str,
    reason: &'static str,
}

#[derive(Debug, thiserror::Error)]
enum SandboxError {
    #[error(
        "opens {}, which does not exist; \
         create it, or mend the path, which starts from its file's folder",
        .0.display()
    )]
    MissingPath(PathBuf),
    #[error("cannot be enforced: {0}; `best_effort = true` starts it all the same")]
    Unenforceable(String),
}

/// The parts of `sandbox` that this machine cannot enforce. Any is an error, unless the sandbox is
/// best-effort.
pub async fn unenforced(sandbox: Option<&Sandbox>) -> Result<Vec<&'static str>, UpstreamError> {
    let Some(sandbox) = sandbox.cloned() else { return Ok(Vec::new()) };
    let checking = tokio::task::spawn_blocking(move || {
        check(&sandbox).map_err(|why| {
            UpstreamError::new(ErrorKind::Absent, format!("its sandbox `{}` {why}", sandbox.name))
        })
    });
    checking.await.map_err(|_| UpstreamError::unavailable("the gateway is shutting down"))?
}

fn check(sandbox: &Sandbox) -> Result<Vec<&'static str>, SandboxError> {
    if let Some(path) = sandbox.read.iter().chain(&sandbox.write).find(|path| !path.exists()) {
        return Err(SandboxError::MissingPath(path.clone()));
    }
    let gaps = gaps(sandbox);
    if !gaps.is_empty() && !sandbox.best_effort {
        let reasons = Vec::from_iter(gaps.iter().map(|gap| gap.reason));
        return Err(SandboxError::Unenforceable(reasons.join(", and ")));
    }
    Ok(gaps.iter().map(|gap| gap.part).collect())
}

#[cfg(target_os = "linux")]
use linux::gaps;

#[cfg(not(target_os = "linux"))]
fn gaps(_: &Sandbox) -> Vec<Gap> {
    vec![Gap { part: "all", reason: "only Linux has a sandbox" }]
}

#[cfg(not(target_os = "linux"))]
pub fn confine(_: impl Iterator<Item = std::ffi::OsString>) -> String {
    "only Linux has a sandbox".into()
}

/// The command that starts `program`, but for its arguments, and a temporary folder of its own.
pub(crate) fn command(program: &Program, sandbox: &Sandbox) -> io::Result<(Command, TempDir)> {
    let scratch = tempfile::Builder::new().prefix("toolgate-").tempdir()?;
    if cfg!(not(target_os = "linux")) {
        return Ok((Command::new(&program.path), scratch));
    }
    let confinement = Confinement {
        read: sandbox.read.clone(),
        write: sandbox.write.iter().cloned().chain([scratch.path().to_owned()]).collect(),
        closed: sandbox.closed().to_vec(),
        network: sandbox.network,
        memory: sandbox.memory,
        processes: sandbox.processes,
        best_effort: sandbox.best_effort,
    };
    // This path holds even after an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.arg(HELPER).arg(serde_json::to_string(&confinement)?).arg(&program.path);
    Ok((command, scratch))
}
