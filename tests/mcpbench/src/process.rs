//! The servers of a measurement, each on the cores that it is given.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::Result;

pub struct Process {
    pub child: Child,
    pub port: u16,
}

pub fn pinned(core: &str, program: &Path) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", core]).arg(program);
    command
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

impl Process {
    pub fn start(
        core: &str,
        program: &Path,
        set_up: impl FnOnce(&mut Command, u16) -> Result<()>,
    ) -> Result<Self> {
        Self::start_at(free_port()?, core, program, set_up)
    }

    pub fn start_at(
        port: u16,
        core: &str,
        program: &Path,
        set_up: impl FnOnce(&mut Command, u16) -> Result<()>,
    ) -> Result<Self> {
        let mut command = pinned(core, program);
        set_up(command.stdout(Stdio::null()), port)?;
        let process = Self { child: command.spawn()?, port };
        for _ in 0..30_000 {
            if TcpStream::connect(("127.0.0.1", port)).is_ok() {
                return Ok(process);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Err(format!("{} did not start; is it installed?", program.display()).into())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
