//! Ends the gateway's children when it dies without a chance to, as by SIGKILL.
//!
//! The reaper is the gateway's own binary, run once with [`ARGUMENT`]. Each line on its stdin lists
//! a process group that has begun or ended. However the gateway ends, the kernel closes that pipe,
//! and the reaper then signals the groups that are left.

use std::collections::HashMap;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use parking_lot::Mutex;

use crate::{ChildKind, Signal, signal_group};

pub const ARGUMENT: &str = "__reap";
/// Between the end of a server's stdin and SIGTERM, and between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(500);

static WATCHED: Mutex<Option<Watched>> = Mutex::new(None);

#[derive(Default)]
struct Watched {
    reaper: Option<Child>,
    /// The groups that are running, to tell a new reaper of should the first have been killed.
    groups: HashMap<u32, ChildKind>,
}

impl Watched {
    fn tell(&mut self, line: &str) -> io::Result<()> {
        let pipe = self.reaper.as_mut().and_then(|reaper| reaper.stdin.as_mut());
        pipe.ok_or(io::ErrorKind::BrokenPipe)?.write_all(line.as_bytes())
    }

    fn start_reaper(&mut self) -> io::Result<()> {
        if let Some(mut dead) = self.reaper.take() {
            let _ = dead.try_wait();
        }
        // This path holds even after an upgrade has replaced the file.
        let program = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        let mut command = Command::new(program);
        command
            .arg(ARGUMENT)
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // A signal to the gateway's whole group must not take the reaper along.
        command.process_group(0);
        self.reaper = Some(command.spawn()?);
        let lines: String =
            self.groups.iter().map(|(group, kind)| beginning(*group, *kind)).collect();
        self.tell(&lines)
    }
}

fn beginning(group: u32, kind: ChildKind) -> String {
    format!("{} {group}\n", if kind == ChildKind::Server { "server" } else { "command" })
}

/// Makes sure that there is a reaper, before a child is started that might need it. Blocks.
pub(crate) fn prepare() -> io::Result<()> {
    let mut watched = WATCHED.lock();
    let watched = watched.get_or_insert_default();
    watched.tell("\n").or_else(|_| watched.start_reaper())
}

pub(crate) fn watch(group: u32, kind: ChildKind) {
    if let Some(watched) = WATCHED.lock().as_mut() {
        watched.groups.insert(group, kind);
        // If the reaper has just been killed, the next one is told.
        let _ = watched.tell(&beginning(group, kind));
    }
}

/// Notes that a group has ended, as its id may now be given to another.
pub(crate) fn forget(group: u32) {
    if let Some(watched) = WATCHED.lock().as_mut() {
        watched.groups.remove(&group);
        let _ = watched.tell(&format!("ended {group}\n"));
    }
}

/// The reaper's `main`.
pub fn run() {
    let mut groups = HashMap::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        let Some((word, group)) = line.split_once(' ') else { continue };
        let Ok(group) = group.parse::<u32>() else { continue };
        match word {
            "server" => groups.insert(group, ChildKind::Server),
            "command" => groups.insert(group, ChildKind::Command),
            _ => groups.remove(&group),
        };
    }
    // A server has seen its stdin end, and gets a moment to save its state.
    let steps = [
        (Signal::Terminate, Signal::Probe),
        (Signal::Kill, Signal::Terminate),
        (Signal::Kill, Signal::Probe),
        (Signal::Kill, Signal::Kill),
    ];
    for (for_commands, for_servers) in steps {
        groups.retain(|group, kind| {
            signal_group(
                *group,
                if *kind == ChildKind::Server { for_servers } else { for_commands },
            )
        });
        if groups.is_empty() {
            return;
        }
        std::thread::sleep(GRACE);
    }
}
