//! `policy test`, `explain` and `replay`.

mod explain;
mod replay;
mod subject;
mod test;

use toolgate_catalog::LockFile;
use toolgate_config::Config;

pub(super) use self::subject::{describe_groups, find_subject};
use super::CommandResult;
use crate::args::{PolicyArgs, PolicyCommand};

pub fn policy(config: &Config, PolicyArgs { command, format, .. }: PolicyArgs) -> CommandResult {
    let lock = LockFile::new(&config.gateway.lock);
    match command {
        PolicyCommand::Test { strict } => test::run(config, &lock.read()?, strict, format),
        PolicyCommand::Explain(args) => explain::run(config, args, format),
        PolicyCommand::Replay { since, strict } => {
            replay::run(config, &lock.read()?, since, strict, format)
        }
    }
}
