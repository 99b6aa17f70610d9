//! `policy test`, `explain` and `replay`. All three judge by the same code as a live call, from the
//! files alone, and none starts an upstream.

mod explain;
mod replay;
mod test;

use toolgate_catalog::LockFile;
use toolgate_config::Config;

use super::Outcome;
use crate::args::{PolicyArgs, PolicyCommand};

pub fn policy(config: &Config, PolicyArgs { command, format, .. }: PolicyArgs) -> Outcome {
    let lock = LockFile::new(&config.gateway.lock).read()?;
    match command {
        PolicyCommand::Test { strict } => test::run(config, &lock, strict, format),
        PolicyCommand::Explain(args) => explain::run(config, &lock, args, format),
        PolicyCommand::Replay { strict } => replay::run(config, &lock, strict, format),
    }
}
