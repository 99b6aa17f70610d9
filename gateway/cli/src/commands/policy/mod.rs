//! `policy test`, `explain`, `replay`, `suggest` and `access`.

mod access;
mod explain;
mod replay;
mod subject;
mod suggest;
mod test;

use std::sync::Arc;

use toolgate_catalog::LockFile;
use toolgate_config::Config;

pub use self::access::AccessArgs;
pub(super) use self::subject::{describe_groups, find_subject};
pub use self::suggest::SuggestArgs;
use super::CommandResult;
use crate::args::{PolicyArgs, PolicyCommand};
use crate::error::Error;

const SUGGEST_ADDS: &str = "a draft is made for policies/, so `policy suggest` takes no \
    --policies; to write it to a folder, use --out";

pub fn policy(config: &Arc<Config>, args: PolicyArgs) -> CommandResult {
    let PolicyArgs { policies, command, format } = args;
    let lock = LockFile::new(&config.gateway.lock);
    match command {
        PolicyCommand::Access(args) => access::run(config, &lock.read()?, args, format),
        PolicyCommand::Suggest(_) if policies.is_some() => Err(Error::Usage(SUGGEST_ADDS.into())),
        PolicyCommand::Suggest(args) => suggest::run(config, &lock.read()?, &args, format),
        PolicyCommand::Test { strict } => test::run(config, &lock.read()?, strict, format),
        PolicyCommand::Explain(args) => explain::run(config, args, format),
        PolicyCommand::Replay { since, strict } => {
            replay::run(config, &lock.read()?, since, strict, format)
        }
    }
}
