//! Takes a request to the engine, with whatever way back its sender offers.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use toolgate_engine::{CallRequest, Caller, Origin, Progress, Prompter, Relay, Reply};
use toolgate_wire::call::{BadCall, CallParams, Defect};
use toolgate_wire::request::Stated;
use toolgate_wire::rpc::RpcError;
use toolgate_wire::trace::Hop;
use toolgate_wire::{Abilities, Version};

use crate::Service;
use crate::outgoing::{self, Outlet};
use crate::parked::{Binding, Leg, Running};
use crate::service::Peer;

/// How a call will get its reply.
pub(crate) enum Course {
    Direct(Box<CallRequest>),
    /// It may stop at a question, and outlive this request.
    Parkable(Box<(Running, Leg)>),
}

impl Service {
    /// `None` if the caller has cancelled.
    pub(crate) async fn call(
        &self,
        course: Course,
        cancel: &CancellationToken,
    ) -> Option<Result<String, RpcError>> {
        match course {
            Course::Direct(request) => response(self.engine.call(*request).await.reply),
            Course::Parkable(both) => Box::pin(self.follow(both.0, both.1, cancel)).await,
        }
    }

    /// It is no part of [`call`](Self::call), whose future would carry all its locals.
    pub(crate) fn course(
        &self,
        mut params: Result<CallParams, Box<BadCall>>,
        peer: Peer,
        stated: Stated,
        outlet: &Outlet,
        cancel: &CancellationToken,
    ) -> Course {
        let (era, Peer { audience, session, scope, named_run, hop, .. }) = (peer.era(), peer);
        let version = session
            .as_ref()
            .map(|session| session.version)
            .or_else(|| Version::parse(stated.version.as_deref()?));
        params.as_mut().unwrap_or_else(|bad| &mut bad.params).hop = Some(Hop { version, ..hop });
        let mut relay = match &session {
            Some(session) => Relay {
                abilities: session.abilities,
                log_level: self.wishes.log_level(session.id),
                ..Relay::default()
            },
            None => Relay {
                abilities: stated.abilities,
                log_level: stated.log_level,
                ..Relay::default()
            },
        };
        let token = params.as_ref().ok().and_then(|params| params.progress_token.clone());
        // A legacy server logs until it is told not to, and a modern one only when it is asked.
        let wants_logs = session.is_some() || relay.log_level.is_some();
        let (has_forms, can_answer) =
            (relay.abilities.has(Abilities::FORMS), relay.abilities.has_any(Abilities::QUESTIONS));
        let prompter = match &session {
            Some(session) if has_forms => self.questions.prompter(session.id, outlet),
            None if has_forms => Prompter::ByRetry,
            _ => Prompter::None,
        };
        relay.ask = session
            .as_ref()
            .filter(|_| can_answer)
            .map(|session| self.questions.asker(session.id, outlet));

        let mut binding = None;
        let params = match params {
            Ok(params)
                if session.is_none()
                    && params.method.may_ask()
                    && (can_answer || params.resumes()) =>
            {
                let own = Binding::of(&audience, &params);
                if !params.resumes() {
                    binding = Some(own);
                    Ok(params)
                } else if let Some(running) = self.parked.resume(&own, &params) {
                    return Course::Parkable(Box::new((
                        running,
                        Leg::new(outlet, token, wants_logs),
                    )));
                } else {
                    Err(Box::new(BadCall { params, defect: Defect::UnknownState }))
                }
            }
            params => params,
        };
        let caller = Caller {
            era,
            principal: audience.principal,
            endpoint: audience.endpoint,
            client: session.map_or(stated.client, |session| session.client),
            named_run,
            session_run: scope.map(|scope| scope.to_string()),
        };
        let mut request = CallRequest {
            caller,
            params,
            origin: Origin::Client,
            cancel: cancel.clone(),
            progress: None,
            prompter,
            relay,
        };
        if let Some(binding) = binding {
            let leg = Leg::new(outlet, token, wants_logs);
            let running = Running::start(Arc::clone(&self.engine), request, binding, &leg);
            return Course::Parkable(Box::new((running, leg)));
        }
        request.progress = token.map(|token| {
            let outlet = outlet.clone();
            Arc::new(move |params: &str| outgoing::report_progress(&outlet, &token, params))
                as Progress
        });
        request.relay.log = wants_logs.then(|| {
            let outlet = outlet.clone();
            Arc::new(move |params: &str| outgoing::log(&outlet, params)) as Progress
        });
        Course::Direct(Box::new(request))
    }
}

pub fn response(reply: Reply) -> Option<Result<String, RpcError>> {
    match reply {
        Reply::Result(result) => Some(Ok(result)),
        Reply::Error(error) => Some(Err(error)),
        Reply::None => None,
    }
}
