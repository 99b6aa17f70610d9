//! The end of a doubt: a person's word, or the upstream's late answer. It is a further entry.

use toolgate_core::{CallState, Compensation, Resolution};

use super::append::Appender;
use super::repeats;
use crate::error::Outcome;

#[derive(Debug)]
pub struct Settlement {
    pub id: String,
    /// `Succeeded` or `Failed`.
    pub state: CallState,
    pub resolution: Resolution,
    pub answer: Option<LateAnswer>,
}

#[derive(Debug)]
pub struct LateAnswer {
    /// JSON text.
    pub result: String,
    pub compensation: Option<Compensation>,
}

/// Returns the calls that it settled. An answer counts even after a person has spoken.
pub fn apply(appender: &mut Appender<'_>, settlement: &Settlement) -> Outcome<Vec<String>> {
    let Settlement { id: own, state, resolution, answer } = settlement;
    let mut ids = repeats::lift(appender.db, own)?;
    if ids.is_empty() && answer.is_some() {
        ids.push(own.clone());
    }
    for id in &ids {
        let Some(mut call) = appender.find(id)? else {
            continue;
        };
        (call.state, call.detail.resolution) = (*state, Some(resolution.clone()));
        call.code = (*state == CallState::Failed && answer.is_some())
            .then_some(toolgate_core::Code::ToolError);
        if let Some(LateAnswer { result, compensation }) = answer {
            call.detail.result_bytes = Some(result.len());
            call.detail.result_hash = Some(toolgate_wire::digest::sha256(result.as_bytes()));
            call.detail.compensation = compensation.clone().filter(|_| id == own);
            call.result = Some(result.clone());
        }
        appender.append(&call, call.step.unwrap_or_default())?;
    }
    Ok(ids)
}
