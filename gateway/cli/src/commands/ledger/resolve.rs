//! `ledger resolve`.

use std::io::Write;

use serde_json::json;
use toolgate_config::{Config, Purpose};
use toolgate_ops::calls::{self, VerifiedOutcome};

use super::args::{OutcomeName, ResolveArgs};
use super::open_for_call;
use crate::error::Error;

pub async fn run(out: &mut impl Write, config: &Config, args: ResolveArgs) -> Result<(), Error> {
    let ResolveArgs { id, outcome, note, operator, format } = args;
    let outcome = match outcome {
        OutcomeName::Succeeded => VerifiedOutcome::Succeeded,
        OutcomeName::Failed => VerifiedOutcome::Failed,
    };
    if note.is_some() {
        // Only gateway.toml has been read so far, and a note may quote a namespace's secret.
        let whole = toolgate_config::load(&config.gateway.file, Purpose::Check).config;
        config.secrets.absorb(&whole.secrets);
    }
    let ledger = open_for_call(config, &id).await?;
    let operator = operator.identity();
    let settled = calls::resolve(config, &ledger, &id, outcome, note.as_deref(), &operator).await?;
    let state = outcome.state().as_str();
    for id in settled {
        if format.json {
            writeln!(out, "{}", json!({ "id": id, "state": state }))?;
        } else {
            writeln!(out, "{id} is now recorded as {state}.")?;
        }
    }
    Ok(())
}
