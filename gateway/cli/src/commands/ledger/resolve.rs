//! `ledger resolve`.

use std::io::Write;

use serde_json::json;
use toolgate_config::Config;
use toolgate_core::{CallState, Resolution};
use toolgate_store::Settlement;

use super::args::{Ended, ResolveArgs};
use super::find_call;
use crate::error::Error;

pub async fn run(
    out: &mut impl Write,
    config: &Config,
    ResolveArgs { id, outcome, note, operator, format }: ResolveArgs,
) -> Result<(), Error> {
    let (ledger, call) = find_call(config, &id).await?;
    let state = match outcome {
        Ended::Succeeded => CallState::Succeeded,
        Ended::Failed => CallState::Failed,
    };
    let resolution = Resolution::now(operator.name(), note);
    let settled =
        ledger.settle(Settlement { id: call.id.clone(), state, resolution, answer: None }).await?;
    if settled.is_empty() {
        let now = ledger.call(&call.id).await?.map_or(call.state, |call| call.state);
        return Err(Error::NotFound(format!(
            "the call {} is `{}`, and only an uncertain one can be resolved",
            call.id,
            now.as_str()
        )));
    }
    for id in settled {
        if format.json {
            writeln!(out, "{}", json!({ "id": id, "state": state.as_str() }))?;
        } else {
            writeln!(out, "{id} is now recorded as {}.", state.as_str())?;
        }
    }
    Ok(())
}
