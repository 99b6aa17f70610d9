//! The requests that a server sends to a client in the middle of the client's own request:
//! elicitation, sampling and roots.

use crate::ClientCapabilities;
use crate::json::{Object, ObjectWriter};
use crate::result::{INPUT_REQUIRED, RESULT_TYPE};

/// One entry of `inputRequests`.
#[derive(Debug, Clone)]
pub struct Input {
    /// The entry's key, which is also that of its answer in `inputResponses`.
    pub key: String,
    pub method: String,
    /// The request's params, as JSON text.
    pub params: String,
}

impl Input {
    /// Reads the `inputRequests` of a result or a task.
    pub fn all_in(result: &Object<'_>) -> Vec<Self> {
        let read = |(key, json): (&str, &str)| {
            let request = Object::parse(json).unwrap_or_default();
            Self {
                key: key.to_owned(),
                method: request.string("method").unwrap_or_default().into_owned(),
                params: request.present("params").unwrap_or("{}").to_owned(),
            }
        };
        result.object("inputRequests").unwrap_or_default().members().map(read).collect()
    }

    /// What a client needs in order to answer all of `inputs`. `None` if no client can.
    pub fn needs(inputs: &[Self]) -> Option<ClientCapabilities> {
        inputs.iter().try_fold(ClientCapabilities::NONE, |all, one| {
            Some(all | ClientCapabilities::needed_for(&one.method, &one.params)?)
        })
    }

    /// `inputs` as an `inputRequests` object.
    pub fn to_json<'a>(inputs: impl IntoIterator<Item = &'a Self>) -> String {
        let mut requests = ObjectWriter::default();
        for Self { key, method, params } in inputs {
            let request =
                ObjectWriter::default().string("method", method).raw("params", params).finish();
            requests.raw(key, &request);
        }
        requests.finish()
    }
}

/// The result that makes a modern client answer `inputs`, and then repeat its request with `state`.
pub fn input_required<'a>(inputs: impl IntoIterator<Item = &'a Input>, state: &str) -> String {
    let mut result = ObjectWriter::default();
    result
        .string(RESULT_TYPE, INPUT_REQUIRED)
        .raw("inputRequests", &Input::to_json(inputs))
        .string("requestState", state)
        .finish()
}
