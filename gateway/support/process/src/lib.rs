//! A child in a process group of its own. Launchers such as `npx` start the real server as a
//! grandchild, so it is the group that has to end.

mod environment;
pub mod reaper;
pub mod sandbox;

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::{sleep, timeout};
use toolgate_adapter::UpstreamError;
use toolgate_config::Program;

/// The wait after closing stdin, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);

pub struct Child {
    process: tokio::process::Child,
    group: ProcessGroup,
    _scratch: Option<tempfile::TempDir>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChildKind {
    /// A server, which ends by itself when its stdin does.
    Server,
    Command,
}

pub struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

impl Child {
    pub async fn spawn(program: &Program, kind: ChildKind) -> Result<(Self, Pipes), UpstreamError> {
        let program = program.clone();
        let spawn =
            move || Self::spawn_blocking(&program, kind).map_err(|error| explain(&program, &error));
        let stopping = |_| UpstreamError::unavailable("the gateway is shutting down");
        tokio::task::spawn_blocking(spawn).await.map_err(stopping)?
    }

    fn spawn_blocking(program: &Program, kind: ChildKind) -> io::Result<(Self, Pipes)> {
        reaper::prepare().map_err(|error| {
            io::Error::other(format!(
                "the gateway cannot start the process that ends its children: {error}"
            ))
        })?;
        let (mut command, scratch) = match &program.sandbox {
            Some(sandbox) => {
                let (command, scratch) = sandbox::command(program, sandbox)?;
                (command, Some(scratch))
            }
            None => (Command::new(&program.path), None),
        };
        command.args(&program.args).current_dir(&program.cwd).kill_on_drop(true);
        let chosen = program.sandbox.as_ref().and_then(|sandbox| sandbox.inherit_env.as_deref());
        command.env_clear().envs(environment::inherited(chosen));
        if let Some(scratch) = &scratch {
            command.env("TMPDIR", scratch.path());
        }
        command.envs(program.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.process_group(0);
        let mut process = command.spawn()?;
        let group = ProcessGroup(process.id());
        if let Some(id) = group.0 {
            reaper::watch(id, kind);
        }
        match (process.stdin.take(), process.stdout.take(), process.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => {
                Ok((Self { process, group, _scratch: scratch }, Pipes { stdin, stdout, stderr }))
            }
            _ => Err(io::Error::other("it has no pipes")),
        }
    }

    pub async fn exit(&mut self) -> Option<ExitStatus> {
        self.process.wait().await.ok()
    }

    /// Ends a child whose stdin has been closed: waits, sends SIGTERM, waits, sends SIGKILL.
    pub async fn end(mut self) {
        let _ = timeout(GRACE, self.exit()).await;
        self.terminate().await;
    }

    /// Sends SIGTERM, waits, sends SIGKILL.
    pub async fn terminate(mut self) {
        self.group.signal(Signal::Terminate);
        let all_gone = async {
            self.exit().await;
            while self.group.signal(Signal::Probe) {
                sleep(Duration::from_millis(20)).await;
            }
        };
        let _ = timeout(GRACE, all_gone).await;
        drop(self.group);
        let _ = timeout(GRACE, self.process.kill()).await;
    }
}

#[derive(Clone, Copy)]
enum Signal {
    Probe,
    Terminate,
    Kill,
}

/// Kills what is left of the group when it is dropped.
struct ProcessGroup(Option<u32>);

impl ProcessGroup {
    /// Says whether the group still has members. An empty one is forgotten, as its id is free.
    fn signal(&mut self, signal: Signal) -> bool {
        if let Some(id) = self.0.take_if(|id| !signal_group(*id, signal)) {
            reaper::forget(id);
        }
        self.0.is_some()
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::Kill);
        self.0.into_iter().for_each(reaper::forget);
    }
}

/// Sends the signal, and says whether the group has members.
fn signal_group(id: u32, signal: Signal) -> bool {
    use rustix::process::{self, Pid, kill_process_group};
    // To the system, group 1 means every process.
    let Some(group) = i32::try_from(id).ok().filter(|id| *id > 1).and_then(Pid::from_raw) else {
        return false;
    };
    match signal {
        Signal::Probe => process::test_kill_process_group(group).is_ok(),
        Signal::Terminate => kill_process_group(group, process::Signal::TERM).is_ok(),
        Signal::Kill => kill_process_group(group, process::Signal::KILL).is_ok(),
    }
}

fn explain(program: &Program, error: &io::Error) -> UpstreamError {
    let name = program.path.to_string_lossy();
    if !program.cwd.is_dir() {
        let cwd = program.cwd.display();
        return UpstreamError::unavailable(format!("its `cwd` is not a folder: {cwd}"));
    }
    if error.kind() != io::ErrorKind::NotFound {
        return UpstreamError::unavailable(format!("cannot run `{name}`: {error}"));
    }
    UpstreamError::unavailable(format!("the program `{name}` was not found; {}", how_to_get(&name)))
}

/// Advice for a program that was not found.
pub fn how_to_get(name: &str) -> &'static str {
    match name {
        "npx" | "npm" | "node" => "install Node.js, which provides it",
        "uvx" | "uv" => "install uv, which provides it",
        name if name.contains(' ') => "write each word as a string of its own",
        _ => "install it, or give its full path",
    }
}
