//! The admin listener: the API, the console and `/metrics`. Every request for data needs an
//! operator's credential, and a role that reaches far enough. `openapi.json` describes the routes.

mod calls;
mod console;
mod metrics;
mod problem;
mod rulings;
mod tools;

use std::net::IpAddr;
use std::sync::Arc;

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use problem::{Answer, Problem, bad_request, not_found};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use toolgate_config::Role;
use toolgate_engine::Engine;
use toolgate_store::{Store, StoreError, Suspension, Target};

use crate::http::body::Bodies;
use crate::http::challenge;
use crate::http::door::{Door, Operator};
use crate::http::listener::Site;
use crate::http::reply::{self, Refusal, Response};

/// Each takes a thread, and operators must not crowd out calls.
const MAX_QUERIES: usize = 2;

pub struct Admin {
    engine: Arc<Engine>,
    store: Store,
    door: Arc<Door>,
    bodies: Bodies,
    queries: Semaphore,
}

impl Site for Admin {
    async fn answer(&self, request: Request<Incoming>, from: IpAddr) -> Response {
        let mut response = self.admit(request, from).await;
        response.headers_mut().extend(console::safety_headers());
        response
    }
}

impl Operator {
    fn name(&self) -> String {
        self.principal
            .as_ref()
            .map_or_else(|| "operator".to_owned(), |name| format!("operator:{name}"))
    }

    fn must_be(&self, role: Role) -> Result<(), Problem> {
        let refuse = || {
            Problem(
                StatusCode::FORBIDDEN,
                format!(
                    "This needs the role {}, and yours is {}",
                    role.as_str(),
                    self.role.as_str()
                ),
            )
        };
        (self.role >= role).then_some(()).ok_or_else(refuse)
    }
}

impl Admin {
    pub fn new(service: &crate::Service, door: Arc<Door>) -> Self {
        Self {
            engine: Arc::clone(&service.engine),
            store: service.store.clone(),
            door,
            bodies: Bodies::new(0),
            queries: Semaphore::new(MAX_QUERIES),
        }
    }

    async fn admit(&self, request: Request<Incoming>, from: IpAddr) -> Response {
        let config = Arc::clone(&self.engine.snapshot().config);
        let (path, is_get) =
            (request.uri().path(), matches!(*request.method(), Method::GET | Method::HEAD));
        if let Some(file) = console::file(path).filter(|_| is_get) {
            return file;
        } else if is_get && path == "/metrics" && metrics::is_local(&request, &config.gateway, from)
        {
            return self.metrics().await.unwrap_or_else(Into::into);
        } else if (request.method(), path) == (&Method::POST, "/api/sessions")
            && let Some(token) = self.door.redeem(request.headers()).await
        {
            return reply::json(StatusCode::OK, json!({ "token": token }).to_string());
        }
        let is_page = is_get && path == "/";
        let answered = match self.door.operator(&config.gateway, request.headers(), from).await {
            Ok(_) if is_page => Ok(console::page(StatusCode::OK)),
            Ok(operator) => self.serve(request, &operator).await,
            Err(denied) => {
                let (status, words, header) = challenge::explain(&denied, &config.gateway, None);
                // The page holds no data, and asks for a credential itself.
                let mut response = reply::closing(if is_page {
                    console::page(status)
                } else {
                    Problem(status, words).into()
                });
                response.headers_mut().extend(header);
                Ok(response)
            }
        };
        answered.unwrap_or_else(Into::into)
    }

    async fn serve(
        &self,
        request: Request<Incoming>,
        operator: &Operator,
    ) -> Result<Response, Problem> {
        if let Some(name) = &operator.principal {
            let all = self.store.stopped().await?.suspensions;
            if all.iter().any(|stop| stop.target == Target::Principal && stop.name == *name) {
                return Err(Problem(StatusCode::FORBIDDEN, "You are suspended".into()));
            }
        }
        if (request.method(), request.uri().path()) == (&Method::GET, "/metrics") {
            return self.metrics().await;
        }
        Ok(reply::json(StatusCode::OK, self.route(request, operator).await?))
    }

    async fn route(&self, request: Request<Incoming>, operator: &Operator) -> Answer {
        let (head, body) = request.into_parts();
        let decoded = |step| percent_encoding::percent_decode_str(step).decode_utf8_lossy();
        let steps = Vec::from_iter(
            head.uri.path().strip_prefix("/api/").unwrap_or_default().splitn(3, '/').map(decoded),
        );
        let query = head.uri.query().unwrap_or_default();
        match (&head.method, &Vec::from_iter(steps.iter().map(AsRef::as_ref))[..]) {
            (&Method::GET, ["me"]) => {
                Ok(json!({ "principal": operator.principal, "role": operator.role.as_str() })
                    .to_string())
            }
            (&Method::GET, ["openapi.json"]) => Ok(include_str!("openapi.json").into()),
            (&Method::POST, ["sessions"]) => {
                Err(bad_request("This takes only the ticket of a link from `toolgate console`"))
            }
            (&Method::DELETE, ["sessions"]) => {
                self.door.sign_out(&head.headers).await?;
                Ok("{}".into())
            }
            (&Method::GET, ["status"]) => self.status().await,
            (&Method::GET, ["overview"]) => self.overview(query).await,
            (&Method::GET, ["calls"]) => self.calls(query).await,
            (&Method::GET, ["calls", id]) => self.call(id).await,
            (&Method::POST, ["calls", id, "resolve"]) => {
                operator.must_be(Role::Approver)?;
                self.resolve(id, self.members(body, ["as", "note"]).await?, operator).await
            }
            (&Method::GET, ["tools"]) => self.tools().await,
            (&Method::POST, ["pins"]) => {
                operator.must_be(Role::Admin)?;
                self.pin(self.members(body, ["name", "hash"]).await?, operator.name()).await
            }
            (&Method::POST, ["explain"]) => {
                self.explain(
                    self.members(body, ["tool", "args", "principal", "client", "run"]).await?,
                )
                .await
            }
            (&Method::GET, ["approvals"]) => self.approvals().await,
            (&Method::POST, ["approvals", id, act @ ("approve" | "reject")]) => {
                operator.must_be(Role::Approver)?;
                let [reach] = self.members(body, ["for"]).await?;
                self.rule(id, *act == "approve", reach, operator).await
            }
            (&Method::GET, ["suspensions"]) => self.suspensions().await,
            (&Method::PUT | &Method::DELETE, ["suspensions", kind, name]) => {
                operator.must_be(Role::Admin)?;
                let (target, [reason]) =
                    (rulings::target(kind)?, self.members(body, ["reason"]).await?);
                let suspension =
                    Suspension { target, name: (*name).into(), by: operator.name(), reason };
                self.suspend(suspension, head.method == Method::DELETE).await
            }
            _ => Err(not_found("The admin API has no such route")),
        }
    }

    /// The only members that a body may have.
    async fn members<const N: usize>(
        &self,
        body: Incoming,
        keys: [&str; N],
    ) -> Result<[Option<String>; N], Problem> {
        let (body, _room) = self
            .bodies
            .read(body)
            .await
            .map_err(|Refusal(status, refusal)| Problem(status, refusal.error.message))?;
        let members: Option<serde_json::Map<_, _>> =
            serde_json::from_slice(if body.is_empty() { b"{}" } else { &body }).ok();
        let members = members.filter(|all| {
            all.iter().all(|(own, value)| keys.contains(&own.as_str()) && value.is_string())
        });
        let members = members.ok_or_else(|| {
            bad_request(format!(
                "The body must be empty, or a JSON object with only these strings: `{}`",
                keys.join("`, `")
            ))
        })?;
        Ok(keys.map(|key| members.get(key).and_then(Value::as_str).map(Into::into)))
    }

    /// For work that blocks.
    async fn aside(&self, work: impl FnOnce(&Engine) -> Answer + Send + 'static) -> Answer {
        let (_turn, engine) = (self.queries.acquire().await, Arc::clone(&self.engine));
        tokio::task::spawn_blocking(move || work(&engine)).await.map_err(|_| StoreError::Closed)?
    }
}
