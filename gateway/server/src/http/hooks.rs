//! `POST /hooks/CLIENT`: a client's hook event, under its user's own credential.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method, Request, StatusCode};
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;
use toolgate_core::Identity;
use toolgate_hooks::{Answer, HookClient};
use toolgate_wire::trace::{Hop, TraceContext};
use toolgate_wire::{headers, text};

use super::body::BodyError;
use super::reply::{self, Response};
use super::{McpHandler, NOT_JSON};
use crate::hooks::{self, HOME_HEADER, HookEvent, PROJECT_HEADER};

#[derive(Debug, thiserror::Error)]
enum HookRouteError {
    #[error("Hooks are served at /hooks/claude-code, cline, codex, cursor and gemini")]
    NoClient,
    #[error("This principal is confined to its agents, which have no tools of their own")]
    Confined,
    #[error("{NOT_JSON}")]
    MediaType,
    #[error(transparent)]
    Body(#[from] BodyError),
    #[error("The event must be UTF-8")]
    Encoding,
    #[error("The gateway is shutting down")]
    ShuttingDown,
    /// The client's format has no words for this failure.
    #[error("{0}")]
    Unanswered(String),
}

impl HookRouteError {
    fn status(&self) -> StatusCode {
        match self {
            Self::NoClient => StatusCode::NOT_FOUND,
            Self::Confined => StatusCode::FORBIDDEN,
            Self::MediaType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::Body(error) => error.status(),
            Self::Encoding => StatusCode::BAD_REQUEST,
            Self::ShuttingDown | Self::Unanswered(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl McpHandler {
    pub(super) async fn handle_hook(
        &self,
        request: Request<Incoming>,
        client: &str,
        principal: Identity,
        from: IpAddr,
    ) -> Response {
        if request.method() != Method::POST {
            return reply::method_not_allowed("POST");
        }
        match self.answer_hook(request, client, principal, from).await {
            Ok(body) if body.is_empty() => reply::empty(StatusCode::OK),
            Ok(body) => reply::json(StatusCode::OK, body),
            Err(error) => {
                let body = serde_json::json!({ "error": error.to_string() });
                reply::json(error.status(), body.to_string())
            }
        }
    }

    async fn answer_hook(
        &self,
        request: Request<Incoming>,
        client: &str,
        principal: Identity,
        from: IpAddr,
    ) -> Result<String, HookRouteError> {
        let client: HookClient = client.parse().map_err(|_| HookRouteError::NoClient)?;
        let config = Arc::clone(&self.service.engine.snapshot().config);
        if !config.gateway.principals.may_act_as(&principal.name, None) {
            return Err(HookRouteError::Confined);
        }
        let (head, body) = request.into_parts();
        if !headers::is_media_type(head.headers.get(CONTENT_TYPE), headers::JSON) {
            return Err(HookRouteError::MediaType);
        }
        let body =
            self.bodies.read(body, config.gateway.principals.pool_holder(&principal)).await?;
        let event = HookEvent {
            client,
            text: text::decode(&body.bytes).map_err(|_| HookRouteError::Encoding)?.into_owned(),
            principal,
            home: folder_in(&head.headers, HOME_HEADER),
            project: folder_in(&head.headers, PROJECT_HEADER),
            hop: Hop {
                context: TraceContext::in_headers(&head.headers),
                address: Some(from),
                ..Hop::default()
            },
            cancel: CancellationToken::new(),
        };
        // A client that has stopped waiting must not have an approval spent on its call.
        let _on_disconnect = event.cancel.clone().drop_guard();
        let engine = Arc::clone(&self.service.engine);
        let answering = self.service.tasks.spawn(async move {
            let _counted = (body.reservation, body.memory);
            hooks::answer(&engine, event).await.answer
        });
        match answering.await.map_err(|_| HookRouteError::ShuttingDown)? {
            Answer { stdout, stderr, status: 1.. } if stdout.is_empty() => {
                Err(HookRouteError::Unanswered(stderr))
            }
            Answer { stdout, .. } => Ok(stdout),
        }
    }
}

fn folder_in(headers: &HeaderMap, name: &str) -> Option<PathBuf> {
    Some(std::str::from_utf8(headers.get(name)?.as_bytes()).ok()?.into())
}
