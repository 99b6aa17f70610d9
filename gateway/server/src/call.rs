//! Turns a client's request into a call of the engine.
//!
//! While a call runs, its upstream may report progress, log, or ask the user a question, and the
//! gateway may ask for approval. How those reach the client depends on its era. A legacy client is
//! asked on the request's own stream (see [`crate::questions`]). A modern client is asked by
//! ending its request, so its call has to outlive that request (see [`crate::parked`]).

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use toolgate_engine::{CallRequest, Caller, Origin, Prompter, Relay, Reply};
use toolgate_wire::call::{BadCall, CallParams, CallParamsError};
use toolgate_wire::request::RequestMeta;
use toolgate_wire::rpc::RpcError;
use toolgate_wire::trace::Hop;
use toolgate_wire::{ClientCapabilities, Version};

use crate::Service;
use crate::outgoing::{ClientSender, Notifier};
use crate::parked::{ParkableCall, ResumeKey};
use crate::service::RequestContext;
use crate::session::Session;

/// A call that is ready to be awaited.
pub(crate) enum PreparedCall {
    /// It ends within this request.
    Direct(Box<CallRequest>),
    /// It may stop at a question, and outlive this request.
    Parkable(Box<(ParkableCall, Notifier)>),
}

impl Service {
    /// Returns the response, or `None` if the caller has cancelled.
    pub(crate) async fn run_call(
        &self,
        call: PreparedCall,
        cancel: &CancellationToken,
    ) -> Option<Result<String, RpcError>> {
        match call {
            PreparedCall::Direct(request) => response(self.engine.call(*request).await.reply),
            PreparedCall::Parkable(parkable) => {
                Box::pin(self.run_until_reply_or_question(parkable.0, parkable.1, cancel)).await
            }
        }
    }

    /// This is kept out of [`run_call`](Self::run_call), whose future would carry all its locals.
    pub(crate) fn prepare_call(
        &self,
        mut params: Result<CallParams, Box<BadCall>>,
        context: RequestContext,
        stated: RequestMeta,
        to_client: &ClientSender,
        cancel: &CancellationToken,
    ) -> PreparedCall {
        let era = context.era();
        let RequestContext {
            requester, session, scope, default_run, named_run, hop, memory, ..
        } = context;
        let version = match &session {
            Some(session) => Some(session.version),
            None => stated.version.as_deref().and_then(Version::parse),
        };
        params.as_mut().unwrap_or_else(|bad| &mut bad.params).hop = Some(Hop { version, ..hop });
        let relay = self.relay_for(session.as_ref(), &stated, to_client);
        let prompter = match &session {
            _ if !relay.abilities.has(ClientCapabilities::FORMS) => Prompter::None,
            Some(session) => self.questions.prompter(session.id, to_client),
            None => Prompter::ByRetry,
        };
        let notifier = Notifier {
            to_client: to_client.clone(),
            progress_token: params.as_ref().ok().and_then(|params| params.progress_token.clone()),
            // A legacy server logs until it is told not to, and a modern one only when it is asked.
            wants_logs: session.is_some() || relay.log_level.is_some(),
            memory: memory.clone(),
        };

        let can_answer = relay.abilities.has_any(ClientCapabilities::QUESTIONS);
        let may_park = |params: &CallParams| session.is_none() && params.method.may_ask();
        let mut resume_key = None;
        let params = match params {
            Ok(params) if may_park(&params) && params.resumes() => {
                match self.parked.resume(&ResumeKey::of(&requester, &params), &params) {
                    Some(call) => return PreparedCall::Parkable(Box::new((call, notifier))),
                    None => {
                        Err(Box::new(BadCall { params, defect: CallParamsError::UnknownState }))
                    }
                }
            }
            Ok(params) if may_park(&params) && can_answer => {
                resume_key = Some(ResumeKey::of(&requester, &params));
                Ok(params)
            }
            params => params,
        };

        let caller = Caller {
            era,
            principal: requester.principal,
            endpoint: requester.endpoint,
            client: session.map_or(stated.client, |session| session.client),
            named_run,
            session_run: match default_run {
                Some(run) => Some(run.to_string()),
                None => scope.map(|scope| scope.to_string()),
            },
        };
        let mut request = CallRequest {
            caller,
            params,
            origin: Origin::Client,
            cancel: cancel.clone(),
            progress: None,
            prompter,
            relay,
            memory: Some(memory),
        };
        if let Some(key) = resume_key {
            let call = ParkableCall::start(Arc::clone(&self.engine), request, key, &notifier);
            return PreparedCall::Parkable(Box::new((call, notifier)));
        }
        notify_directly(&mut request, notifier);
        PreparedCall::Direct(Box::new(request))
    }

    /// What the client can do for an upstream. A legacy client has said so once for its session,
    /// and a modern one says so in each request.
    fn relay_for(
        &self,
        session: Option<&Session>,
        stated: &RequestMeta,
        to_client: &ClientSender,
    ) -> Relay {
        let Some(session) = session else {
            return Relay {
                abilities: stated.abilities,
                log_level: stated.log_level,
                ..Relay::default()
            };
        };
        let can_answer = session.abilities.has_any(ClientCapabilities::QUESTIONS);
        Relay {
            abilities: session.abilities,
            log_level: self.session_states.log_level(session.id),
            ask: can_answer.then(|| self.questions.asker(session.id, to_client)),
            ..Relay::default()
        }
    }
}

/// Sends the call's progress and log messages to the one request that waits for it.
fn notify_directly(request: &mut CallRequest, notifier: Notifier) {
    let notifier = Arc::new(notifier);
    if notifier.progress_token.is_some() {
        let notifier = Arc::clone(&notifier);
        request.progress = Some(Arc::new(move |params| notifier.report_progress(params)));
    }
    if notifier.wants_logs {
        request.relay.log = Some(Arc::new(move |params| notifier.log(params)));
    }
}

/// A call that was cancelled has no response.
pub fn response(reply: Reply) -> Option<Result<String, RpcError>> {
    match reply {
        Reply::Result(result) => Some(Ok(result)),
        Reply::Error(error) => Some(Err(error)),
        Reply::None => None,
    }
}
