//! A PostgreSQL and a Redis with their default settings, on the core of the upstream and the load.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use super::OTHER_CORE;
use crate::Result;
use crate::process::{Process, free_port};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Store {
    pub process: Process,
    _folder: TempDir,
}

pub struct Stores {
    /// For `gateway.toml`.
    pub settings: String,
    pub processes: Vec<Store>,
}

impl Drop for Store {
    /// Unlike a kill, this lets PostgreSQL end its children and free its shared memory.
    fn drop(&mut self) {
        let _ = Command::new("kill").args(["-INT", &self.process.child.id().to_string()]).status();
        let _ = self.process.child.wait();
    }
}

impl Stores {
    pub fn start(programs: &Path, with_redis: bool) -> Result<Self> {
        let program = |name: &str| {
            std::fs::read_link(programs.join(name))
                .or_else(|_| std::path::absolute(programs.join(name)))
        };
        let postgres = postgres(&program("initdb")?, &program("postgres")?)?;
        let mut settings = format!(
            "store.postgres = 'postgres://toolgate@127.0.0.1:{}/postgres'\n",
            postgres.process.port
        );
        let mut processes = vec![postgres];
        if with_redis {
            let folder = folder()?;
            let process = Process::start_at(
                free_port()?,
                OTHER_CORE,
                &program("redis-server")?,
                |command, port| {
                    command
                        .args(["--bind", "127.0.0.1", "--port", &port.to_string()])
                        .current_dir(folder.path());
                    Ok(())
                },
            )?;
            settings += &format!("store.redis = 'redis://127.0.0.1:{}'", process.port);
            processes.push(Store { process, _folder: folder });
        }
        Ok(Self { settings, processes })
    }
}

/// /tmp may be in memory, where a sync costs nothing.
fn folder() -> Result<TempDir> {
    Ok(tempfile::tempdir_in("/var/tmp")?)
}

fn postgres(initdb: &Path, server: &Path) -> Result<Store> {
    let folder = folder()?;
    let user = (folder.path().metadata()?.uid() == 0).then_some(NOBODY);
    std::os::unix::fs::chown(folder.path(), user, None)?;
    let prepare = |command: &mut Command, options: &str| {
        command
            .args(options.split(' '))
            .current_dir(folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        user.into_iter().for_each(|user| _ = command.uid(user).gid(user));
    };
    let mut setup = Command::new(initdb);
    prepare(&mut setup, "-D data -U toolgate -A trust -E UTF8 --locale C");
    if !setup.status()?.success() {
        return Err("initdb failed".into());
    }
    let process = Process::start_at(free_port()?, OTHER_CORE, server, |command, port| {
        prepare(command, &format!("-D data -h 127.0.0.1 -p {port} --unix_socket_directories="));
        Ok(())
    })?;
    // It listens a moment before it lets anyone in.
    std::thread::sleep(Duration::from_secs(1));
    Ok(Store { process, _folder: folder })
}
