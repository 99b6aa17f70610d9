//! `POST /agents/NAME/runs`: begins or resumes a run, and answers when it stops.

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;
use toolgate_agent::{Model, ModelError, RunError, RunRequest};
use toolgate_core::{Identity, cpu_heavy};
use toolgate_wire::call::{CallParamsError, is_run_name};
use toolgate_wire::json::Object;
use toolgate_wire::{headers, text};
use ulid::Ulid;

use super::body::BodyError;
use super::reply::{self, Response};
use super::{McpHandler, NOT_JSON};

#[derive(Debug, thiserror::Error)]
enum RunRouteError {
    #[error("{NOT_JSON}")]
    MediaType,
    #[error(transparent)]
    Body(#[from] BodyError),
    #[error("The body must be a JSON object with `input`, `execution_id` or both")]
    Members,
    #[error("execution_id: {}", CallParamsError::BadRun)]
    ExecutionId,
    #[error("The gateway is at its limit of running agents. Try again shortly")]
    TooManyRuns,
    #[error("The gateway is shutting down")]
    ShuttingDown,
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Run(#[from] RunError),
}

impl RunRouteError {
    fn status(&self) -> StatusCode {
        match self {
            Self::MediaType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::Body(error) => error.status(),
            Self::Members | Self::ExecutionId => StatusCode::BAD_REQUEST,
            Self::Run(RunError::UnknownAgent(_) | RunError::UnknownRun(_)) => StatusCode::NOT_FOUND,
            Self::Run(RunError::Forgotten(_) | RunError::Differs(_)) => StatusCode::CONFLICT,
            Self::Run(RunError::NotAdmitted) => StatusCode::FORBIDDEN,
            Self::TooManyRuns
            | Self::ShuttingDown
            | Self::Model(_)
            | Self::Run(RunError::Store(_)) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl McpHandler {
    pub(super) async fn handle_run(
        &self,
        request: Request<Incoming>,
        agent: String,
        principal: Identity,
    ) -> Response {
        if request.method() != Method::POST {
            return reply::method_not_allowed("POST");
        }
        match self.run_agent(request, agent, principal).await {
            Ok(result) => reply::json(StatusCode::OK, result),
            Err(error) => {
                let body = serde_json::json!({ "error": error.to_string() });
                reply::json(error.status(), body.to_string())
            }
        }
    }

    /// Returns the run's result as JSON.
    async fn run_agent(
        &self,
        request: Request<Incoming>,
        agent: String,
        principal: Identity,
    ) -> Result<String, RunRouteError> {
        if !headers::is_media_type(request.headers().get(CONTENT_TYPE), headers::JSON) {
            return Err(RunRouteError::MediaType);
        }
        let holder = self.service.engine.pool_holder(&principal);
        let body = self.bodies.read(request.into_body(), holder.clone()).await?;
        let RunBody { execution_id, input } = RunBody::parse(&body.bytes)?;
        // A run can be long, and must not keep its body's reservation.
        drop(body);
        let permit = self.run_permits.try_take(&holder, 1).ok_or(RunRouteError::TooManyRuns)?;
        let settings = self.service.engine.snapshot().config.gateway.model.clone();
        let run = RunRequest {
            id: execution_id,
            principal,
            agent: Some(agent),
            input,
            model: cpu_heavy(|| Model::new(settings))?,
            cancel: CancellationToken::new(),
            pause: self.service.draining.child_token(),
        };
        // A caller who leaves stops the run, but no call is cut short for that.
        let _on_disconnect = run.pause.clone().drop_guard();
        let service = Arc::clone(&self.service);
        let running = self.service.tasks.spawn(async move {
            let _permit = permit;
            toolgate_agent::run(&service.engine, &service.store, &run).await
        });
        let result = running.await.map_err(|_| RunRouteError::ShuttingDown)??;
        Ok(result.to_json())
    }
}

struct RunBody {
    /// A new id, if the body has none.
    execution_id: String,
    /// JSON text.
    input: Option<String>,
}

impl RunBody {
    fn parse(body: &[u8]) -> Result<Self, RunRouteError> {
        let text = text::decode(body).map_err(|_| RunRouteError::Members)?;
        let body = Object::parse(&text).map_err(|_| RunRouteError::Members)?;
        let is_empty = body.members().next().is_none();
        if is_empty || !body.members().all(|(key, _)| matches!(key, "input" | "execution_id")) {
            return Err(RunRouteError::Members);
        }
        let execution_id = match body.string("execution_id") {
            Some(id) if is_run_name(&id) => id.into(),
            _ if body.get("execution_id").is_some() => return Err(RunRouteError::ExecutionId),
            _ => Ulid::generate().to_string(),
        };
        Ok(Self { execution_id, input: body.get("input").map(Into::into) })
    }
}
