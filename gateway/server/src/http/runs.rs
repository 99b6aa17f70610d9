//! `POST /agents/NAME/runs`: begins or resumes a run, and answers when it stops.

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;
use toolgate_agent::{Job, Model, NotRun};
use toolgate_core::{Identity, cpu_heavy};
use toolgate_wire::call::{Defect, is_run_name};
use toolgate_wire::headers;
use toolgate_wire::json::Object;
use ulid::Ulid;

use super::McpHandler;
use super::reply::{self, Response};

type Problem = (StatusCode, String);

impl McpHandler {
    pub(super) async fn run(
        &self,
        request: Request<Incoming>,
        agent: String,
        principal: Identity,
    ) -> Response {
        if request.method() != Method::POST {
            return reply::method_not_allowed("POST");
        }
        match self.drive(request, agent, principal).await {
            Ok(answer) => reply::json(StatusCode::OK, answer),
            Err((status, why)) => {
                reply::json(status, serde_json::json!({ "error": why }).to_string())
            }
        }
    }

    async fn drive(
        &self,
        request: Request<Incoming>,
        agent: String,
        principal: Identity,
    ) -> Result<String, Problem> {
        let (service, busy) = (&self.service, |why: String| (StatusCode::SERVICE_UNAVAILABLE, why));
        if !headers::is_media_type(request.headers().get(CONTENT_TYPE), headers::JSON) {
            return Err((
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "Content-Type must be application/json".into(),
            ));
        }
        let body = self
            .bodies
            .read(request.into_body())
            .await
            .map_err(|error| (error.status(), error.to_string()))?;
        let (id, input) = read_body(&body.bytes).map_err(|why| (StatusCode::BAD_REQUEST, why))?;
        drop(body);
        let place = Arc::clone(&self.runs).try_acquire_owned().map_err(|_| {
            busy("The gateway is at its limit of running agents. Try again shortly".into())
        })?;
        let settings = service.engine.snapshot().config.gateway.model.clone();
        let model = cpu_heavy(|| Model::new(settings)).map_err(|error| busy(error.to_string()))?;
        let job = Job {
            id,
            principal,
            agent: Some(agent),
            input,
            model,
            cancel: CancellationToken::new(),
            pause: service.draining.child_token(),
        };
        // A caller who leaves stops it, but no call is cut short for that.
        let _on_disconnect = job.pause.clone().drop_guard();
        let owner = Arc::clone(service);
        let running = service.tasks.spawn(async move {
            let _place = place;
            toolgate_agent::run(&owner.engine, &owner.store, &job).await
        });
        let answer = running.await.map_err(|_| busy("The gateway is shutting down".into()))?;
        answer.map(|answer| answer.to_json()).map_err(|error| {
            let status = match error {
                NotRun::UnknownAgent(_) | NotRun::UnknownRun(_) => StatusCode::NOT_FOUND,
                NotRun::Forgotten(_) | NotRun::Differs(_) => StatusCode::CONFLICT,
                NotRun::NotAdmitted => StatusCode::FORBIDDEN,
                NotRun::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
            };
            (status, error.to_string())
        })
    }
}

fn read_body(body: &[u8]) -> Result<(String, Option<String>), String> {
    let members = str::from_utf8(body)
        .ok()
        .and_then(|text| Object::parse(text.trim_start_matches('\u{feff}')).ok());
    let members = members.filter(|all| {
        all.members().next().is_some()
            && all.members().all(|(key, _)| matches!(key, "input" | "execution_id"))
    });
    let members =
        members.ok_or("The body must be a JSON object with `input`, `execution_id` or both")?;
    let id = match members.get("execution_id") {
        Some(_) => members
            .string("execution_id")
            .filter(|id| is_run_name(id))
            .ok_or_else(|| format!("execution_id: {}", Defect::BadRun))?
            .into(),
        None => Ulid::generate().to_string(),
    };
    Ok((id, members.get("input").map(Into::into)))
}
