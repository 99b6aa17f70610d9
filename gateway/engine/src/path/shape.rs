//! Makes an upstream's result fit to hand over. All that needs no change stays as it came.

use toolgate_policy::{Behaviour, Effect};
use toolgate_wire::digest::sha256;
use toolgate_wire::result::{ResultError, ToolResult};
use toolgate_wire::text::excerpt;

use super::dispatch::Answer;
use super::{Call, crunch};
use crate::failure::{Code, Failure, Stage, sentence};

/// How much of a tool's own error the ledger keeps.
const MAX_ERROR_BYTES: usize = 1000;

#[derive(Debug)]
pub(crate) struct Shaped {
    pub result: String,
    /// The tool's own words, if it reported an error.
    pub error: Option<String>,
}

pub(super) fn shape(
    call: &mut Call<'_>,
    Answer { result, behaviour }: Answer,
) -> Result<Shaped, Failure> {
    crunch(result.len(), || {
        let result = call.engine.secrets.redact_json(result);
        call.entry.detail.result_bytes = Some(result.len());
        call.entry.detail.result_hash = Some(sha256(result.as_bytes()));
        let parsed = ToolResult::parse(&result).map_err(|error| unusable(&error, behaviour))?;
        let error =
            parsed.is_error().then(|| excerpt(&parsed.text(), MAX_ERROR_BYTES).into_owned());
        Ok(Shaped { error, result: parsed.adapted(call.era).unwrap_or(result) })
    })
}

fn unusable(error: &ResultError, behaviour: Behaviour) -> Failure {
    let what = format!("The upstream's answer cannot be used: {}", sentence(error));
    match behaviour.effect {
        Effect::Read => Stage::Shape.fails(Code::OutputInvalid, what),
        Effect::Write | Effect::Destructive => Stage::Shape.is_uncertain(&what, behaviour),
    }
}
