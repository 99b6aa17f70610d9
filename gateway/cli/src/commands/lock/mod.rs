//! `lock`, `lock --check`, `lock diff` and `lock approve`.

mod report;

use toolgate_catalog::{Lock, LockFile};
use toolgate_config::Config;
use toolgate_ops::pins::{self, PinReport, Review, Selection};

use super::{CommandResult, Verdict};
use crate::args::{LockArgs, LockCommand};
use crate::error::Error;
use crate::process::with_store;
use crate::survey::survey;

const ALL_PINNED: &str = "Every namespace has pins already. `toolgate lock diff` looks for drift.";
const ALL_MATCH: &str = "Every tool matches its pin.";
const NOTHING_TO_APPROVE: &str = "Nothing to approve: the pins match already.";

pub fn lock(config: &Config, LockArgs { check, format, command }: LockArgs) -> CommandResult {
    let lock = LockFile::new(&config.gateway.lock).read()?;
    match command {
        Some(_) if check => {
            Err(Error::Usage("`--check` does not go with `diff` or `approve`".into()))
        }
        None if check => {
            let mut review = pins::check(config, &lock, &survey(config, |_| true)?);
            if let Err(error) = remember(config, &mut review) {
                tracing::warn!("what was shown cannot be noted: {error}");
            }
            report::print(&review.report, ALL_MATCH, format)
        }
        None => report::print(&pin_new(config, &lock)?, ALL_PINNED, format),
        Some(LockCommand::Diff { names }) => {
            let selection = Selection::new(&names)?;
            let survey = survey(config, |namespace| selection.may_concern(config, namespace))?;
            let mut review = pins::diff(config, &lock, &survey, &selection)?;
            remember(config, &mut review)?;
            report::print(&review.report, ALL_MATCH, format)?;
            // Showing a difference is this command's job, and no failure.
            Ok(Verdict::good_if(review.report.is_complete()))
        }
        Some(LockCommand::Approve { names, operator }) => {
            let selection = Selection::new(&names)?;
            let survey = survey(config, |namespace| selection.may_concern(config, namespace))?;
            let operator = operator.identity();
            let report = with_store(config, async |store| {
                Ok(pins::approve_surveyed(config, store, &lock, &survey, &selection, &operator)
                    .await?)
            })?;
            report::print(&report, NOTHING_TO_APPROVE, format)
        }
    }
}

fn pin_new(config: &Config, lock: &Lock) -> Result<PinReport, Error> {
    let survey = survey(config, |namespace| !lock.namespaces.contains_key(&namespace.name))?;
    if survey.iter().all(|(_, listing)| listing.is_err()) {
        return Ok(PinReport::of_unreachable(&survey));
    }
    with_store(config, async |store| Ok(pins::pin_new(config, store, &survey).await?))
}

fn remember(config: &Config, review: &mut Review) -> Result<(), Error> {
    if !review.needs_store() {
        return Ok(());
    }
    with_store(config, async |store| Ok(review.remember(config, store).await?))
}
