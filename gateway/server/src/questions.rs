//! The questions that the gateway has put to legacy clients, whose answers arrive as messages of
//! their own. Each belongs to a held call, which bounds their number.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use toolgate_engine::Prompter;
use toolgate_wire::elicitation::{self, Answer};
use toolgate_wire::rpc;
use ulid::Ulid;

use crate::outlet::{Outbound, Outlet};

/// The session that was asked, and the request's id as JSON text. No other session can answer.
type Key = (Ulid, String);

#[derive(Clone, Default)]
pub struct Questions(Arc<Mutex<HashMap<Key, oneshot::Sender<Answer>>>>);

impl Questions {
    pub fn prompter(&self, session: Ulid, outlet: &Outlet) -> Prompter {
        let (questions, outlet) = (self.clone(), outlet.clone());
        Prompter::Live(Arc::new(move |params| {
            let key = (session, format!("\"toolgate-{}\"", Ulid::generate()));
            Box::pin(Open { questions: questions.clone(), outlet: outlet.clone(), key }.ask(params))
        }))
    }

    pub fn answer(&self, session: Ulid, id: String, answer: Answer) {
        if let Some(asker) = self.0.lock().remove(&(session, id)) {
            let _ = asker.send(answer);
        }
    }
}

struct Open {
    questions: Questions,
    outlet: Outlet,
    key: Key,
}

impl Open {
    async fn ask(self, params: String) -> Answer {
        let (asker, answer) = oneshot::channel();
        self.questions.0.lock().insert(self.key.clone(), asker);
        let request = rpc::request(&self.key.1, elicitation::METHOD, &params);
        let _ = self.outlet.send(Outbound::Interim(request)).await;
        answer.await.unwrap_or(Answer::None)
    }
}

impl Drop for Open {
    /// Takes an unanswered question off the user's screen.
    fn drop(&mut self) {
        if self.questions.0.lock().remove(&self.key).is_some() {
            let params = format!(r#"{{"requestId":{}}}"#, self.key.1);
            let _ = self
                .outlet
                .try_send(Outbound::Interim(rpc::notification("notifications/cancelled", &params)));
        }
    }
}
