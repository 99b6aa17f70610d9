//! The questions that have been put to legacy clients, whose answers arrive as messages of their
//! own. Each belongs to a running call, which bounds their number.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use toolgate_engine::{Asker, Prompter};
use toolgate_wire::elicitation::{self, Answer};
use toolgate_wire::input::Input;
use toolgate_wire::json::{Object, ObjectWriter};
use toolgate_wire::rpc::{self, GATEWAY_ERROR, RpcError};
use ulid::Ulid;

use crate::outgoing::{self, Outbound, Outlet};

/// The session that was asked, and the request's id as JSON text. No other session can answer.
type Key = (Ulid, String);
type Response = Result<String, RpcError>;

#[derive(Clone)]
pub struct Questions {
    open: Arc<Mutex<HashMap<Key, oneshot::Sender<Response>>>>,
    postmark: Arc<str>,
}

impl Questions {
    pub fn new(postmark: Arc<str>) -> Self {
        Self { open: Arc::default(), postmark }
    }

    /// For the gateway's own question.
    pub fn prompter(&self, session: Ulid, outlet: &Outlet) -> Prompter {
        let (questions, outlet) = (self.clone(), outlet.clone());
        Prompter::Live(Arc::new(move |params| {
            let open = questions.open(session, &outlet);
            Box::pin(async move {
                open.ask(elicitation::METHOD, &params)
                    .await
                    .map_or(Answer::None, |result| Answer::read(&result))
            })
        }))
    }

    /// For an upstream's, which are put one after another.
    pub fn asker(&self, session: Ulid, outlet: &Outlet) -> Asker {
        let (questions, outlet) = (self.clone(), outlet.clone());
        Arc::new(move |inputs| {
            let (questions, outlet) = (questions.clone(), outlet.clone());
            Ok(Box::pin(async move {
                let mut answers = Vec::new();
                for input in inputs {
                    answers.push(
                        questions
                            .open(session, &outlet)
                            .ask(&input.method, &legacy_params(&input))
                            .await?,
                    );
                }
                Ok(answers)
            }))
        })
    }

    pub fn answer(&self, session: Ulid, id: String, response: Response) {
        if let Some(asker) = self.open.lock().remove(&(session, id)) {
            let _ = asker.send(response);
        }
    }

    fn open(&self, session: Ulid, outlet: &Outlet) -> Open {
        let key = (session, format!("\"toolgate-{}{}\"", Ulid::generate(), self.postmark));
        Open { questions: self.clone(), outlet: outlet.clone(), key }
    }
}

/// Only the legacy era has an id for a page to visit, and needs it.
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

struct Open {
    questions: Questions,
    outlet: Outlet,
    key: Key,
}

impl Open {
    async fn ask(self, method: &str, params: &str) -> Response {
        let gone = || RpcError::new(GATEWAY_ERROR, "The client has gone");
        let (asker, answer) = oneshot::channel();
        self.questions.open.lock().insert(self.key.clone(), asker);
        self.outlet
            .send(Outbound::Interim(rpc::request(&self.key.1, method, params)))
            .await
            .map_err(|_| gone())?;
        answer.await.map_err(|_| gone())?
    }
}

impl Drop for Open {
    /// Takes an unanswered question off the user's screen.
    fn drop(&mut self) {
        if self.questions.open.lock().remove(&self.key).is_some() {
            outgoing::notify(
                &self.outlet,
                "notifications/cancelled",
                &format!(r#"{{"requestId":{}}}"#, self.key.1),
            );
        }
    }
}
