//! Puts questions to legacy clients, and matches their answers to them.
//!
//! A question goes out as a JSON-RPC request on the stream of the call that asks. The answer
//! arrives as a message of its own, under the question's id. Each question belongs to a running
//! call, which bounds their number.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use toolgate_engine::{Asker, Prompter};
use toolgate_wire::elicitation::{self, UserAnswer};
use toolgate_wire::input::Input;
use toolgate_wire::json::{Object, ObjectWriter};
use toolgate_wire::rpc::{self, GATEWAY_ERROR, RpcError};
use ulid::Ulid;

use crate::outgoing::{self, ClientSender, OutgoingMessage};

#[derive(Clone, PartialEq, Eq, Hash)]
struct QuestionKey {
    /// The session that was asked. No other session can answer.
    session: Ulid,
    /// As JSON text.
    request_id: String,
}

type ClientResponse = Result<String, RpcError>;

#[derive(Clone)]
pub struct OpenQuestions {
    askers: Arc<Mutex<HashMap<QuestionKey, oneshot::Sender<ClientResponse>>>>,
    replica_suffix: Arc<str>,
}

impl OpenQuestions {
    pub fn new(replica_suffix: Arc<str>) -> Self {
        Self { askers: Arc::default(), replica_suffix }
    }

    /// Asks the gateway's own question: whether the user approves a call.
    pub fn prompter(&self, session: Ulid, to_client: &ClientSender) -> Prompter {
        let questions = self.clone();
        let to_client = to_client.clone();
        Prompter::Live(Arc::new(move |params| {
            let question = questions.open(session, &to_client);
            Box::pin(async move {
                let response = question.ask(elicitation::METHOD, &params).await;
                response.map_or(UserAnswer::None, |result| UserAnswer::read(&result))
            })
        }))
    }

    /// Asks an upstream's questions, one after another.
    pub fn asker(&self, session: Ulid, to_client: &ClientSender) -> Asker {
        let questions = self.clone();
        let to_client = to_client.clone();
        Arc::new(move |inputs| {
            let questions = questions.clone();
            let to_client = to_client.clone();
            Ok(Box::pin(async move {
                let mut answers = Vec::new();
                for input in inputs {
                    let question = questions.open(session, &to_client);
                    answers.push(question.ask(&input.method, &legacy_params(&input)).await?);
                }
                Ok(answers)
            }))
        })
    }

    pub fn answer(&self, session: Ulid, request_id: String, response: ClientResponse) {
        if let Some(asker) = self.askers.lock().remove(&QuestionKey { session, request_id }) {
            let _ = asker.send(response);
        }
    }

    fn open(&self, session: Ulid, to_client: &ClientSender) -> OpenQuestion {
        let request_id = format!("\"toolgate-{}{}\"", Ulid::generate(), self.replica_suffix);
        let key = QuestionKey { session, request_id };
        OpenQuestion { questions: self.clone(), to_client: to_client.clone(), key }
    }
}

/// A legacy question that sends the user to a URL needs an `elicitationId`. A modern one has none.
fn legacy_params(input: &Input) -> String {
    let params = Object::parse(&input.params).unwrap_or_default();
    if params.string("mode").as_deref() != Some("url") || params.get("elicitationId").is_some() {
        return input.params.clone();
    }
    ObjectWriter::default()
        .extend(params.members())
        .string("elicitationId", &Ulid::generate().to_string())
        .finish()
}

struct OpenQuestion {
    questions: OpenQuestions,
    to_client: ClientSender,
    key: QuestionKey,
}

impl OpenQuestion {
    async fn ask(self, method: &str, params: &str) -> ClientResponse {
        let gone = || RpcError::new(GATEWAY_ERROR, "The client has gone");
        let (asker, answer) = oneshot::channel();
        self.questions.askers.lock().insert(self.key.clone(), asker);
        let request = rpc::request(&self.key.request_id, method, params);
        self.to_client.send(OutgoingMessage::interim(request)).await.map_err(|_| gone())?;
        answer.await.map_err(|_| gone())?
    }
}

impl Drop for OpenQuestion {
    /// Takes an unanswered question off the user's screen.
    fn drop(&mut self) {
        if self.questions.askers.lock().remove(&self.key).is_some() {
            let params = format!(r#"{{"requestId":{}}}"#, self.key.request_id);
            outgoing::notify(&self.to_client, "notifications/cancelled", &params);
        }
    }
}
