//! What a server puts to a client in the middle of a request.

use crate::Abilities;
use crate::json::{Object, ObjectWriter};
use crate::result::{INPUT_REQUIRED, RESULT_TYPE};

#[derive(Debug, Clone)]
pub struct Input {
    /// Names it among those that are put together.
    pub key: String,
    pub method: String,
    /// JSON text.
    pub params: String,
}

impl Input {
    /// Those of a result's or a task's `inputRequests`.
    pub fn all_in(result: &Object<'_>) -> Vec<Self> {
        let read = |(key, json): (&str, &str)| {
            let request = Object::parse(json).unwrap_or_default();
            let (method, params) = (
                request.string("method").unwrap_or_default(),
                request.present("params").unwrap_or("{}"),
            );
            Self { key: key.to_owned(), method: method.into_owned(), params: params.to_owned() }
        };
        result.object("inputRequests").unwrap_or_default().members().map(read).collect()
    }

    /// What a client needs in order to answer them all. `None` if no client can.
    pub fn needs(inputs: &[Self]) -> Option<Abilities> {
        inputs.iter().try_fold(Abilities::NONE, |all, one| {
            Some(all | Abilities::needed_for(&one.method, &one.params)?)
        })
    }

    /// As `inputRequests`.
    pub fn to_json<'a>(inputs: impl IntoIterator<Item = &'a Self>) -> String {
        let mut requests = ObjectWriter::default();
        for Self { key, method, params } in inputs {
            requests.raw(
                key,
                &ObjectWriter::default().string("method", method).raw("params", params).finish(),
            );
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
