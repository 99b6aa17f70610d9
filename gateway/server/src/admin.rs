//! The admin API. Every request needs an operator's credential, and a role that reaches far enough.

use std::net::IpAddr;
use std::sync::Arc;

use http::header::CACHE_CONTROL;
use http::{HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use serde_json::{Value, json};
use toolgate_config::Role;
use toolgate_engine::{Engine, SUSPENSION_DELAY};
use toolgate_store::{NotRuled, Reach, Ruling, StoreError, Suspension, Target};

use crate::http::body::Bodies;
use crate::http::challenge;
use crate::http::door::{Door, Operator};
use crate::http::listener::Site;
use crate::http::reply::{self, Refusal, Response};

/// Of one list of requests.
const MAX_LIST_BYTES: usize = 16 << 20;

pub struct Admin {
    engine: Arc<Engine>,
    door: Arc<Door>,
    bodies: Bodies,
}

struct Problem(StatusCode, String);

/// JSON text.
type Answer = Result<String, Problem>;

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl From<Problem> for Response {
    fn from(Problem(status, words): Problem) -> Self {
        reply::json(status, json!({ "error": words }).to_string())
    }
}

impl Site for Admin {
    async fn answer(&self, request: Request<Incoming>, from: IpAddr) -> Response {
        let config = Arc::clone(&self.engine.snapshot().config);
        let mut response = match self.door.operator(&config.gateway, request.headers(), from).await
        {
            Ok(operator) => self
                .route(request, &operator)
                .await
                .map_or_else(Into::into, |json| reply::json(StatusCode::OK, json)),
            Err(denied) => {
                let (status, words, header) = challenge::explain(&denied, &config.gateway, None);
                let mut response = reply::closing(Problem(status, words).into());
                response.headers_mut().extend(header);
                response
            }
        };
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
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
    pub fn new(engine: Arc<Engine>, door: Arc<Door>) -> Self {
        Self { engine, door, bodies: Bodies::new(0) }
    }

    async fn route(&self, request: Request<Incoming>, operator: &Operator) -> Answer {
        let (head, body) = request.into_parts();
        let (store, expire) =
            (self.engine.store(), self.engine.snapshot().config.gateway.approvals.expire);
        if let Some(name) = &operator.principal {
            let all = store.governance.read(|tables| tables.suspensions()).await?;
            if all.iter().any(|stop| stop.target == Target::Principal && stop.name == *name) {
                return Err(Problem(StatusCode::FORBIDDEN, "You are suspended".into()));
            }
        }
        let steps = Vec::from_iter(head.uri.path().splitn(5, '/').skip(1));
        match (&head.method, &steps[..]) {
            (&Method::GET, ["api", "me"]) => {
                Ok(json!({ "principal": operator.principal, "role": operator.role.as_str() })
                    .to_string())
            }
            (&Method::GET, ["api", "approvals"]) => self.approvals().await,
            (&Method::POST, ["api", "approvals", id, act @ ("approve" | "reject")]) => {
                operator.must_be(Role::Approver)?;
                let reach =
                    self.member(body, "for").await?.map(|text| Reach::parse(&text)).transpose();
                let reach = reach.map_err(|help| {
                    Problem(StatusCode::BAD_REQUEST, format!("`for` cannot be used; {help}"))
                })?;
                let ruling = if *act == "approve" {
                    Reach::ruling(reach, expire)
                } else {
                    (Ruling::Rejected, expire)
                };
                let ruled =
                    store.rule(id, ruling, operator.name(), operator.principal.clone()).await?;
                Ok(ruled.map_err(not_ruled)?.to_json().to_string())
            }
            (&Method::GET, ["api", "suspensions"]) => {
                let all = store.governance.read(|tables| tables.suspensions()).await?;
                Ok(json!({ "suspensions": Vec::from_iter(all.iter().map(Suspension::to_json)) })
                    .to_string())
            }
            (&Method::PUT | &Method::DELETE, ["api", "suspensions", kind, name]) => {
                operator.must_be(Role::Admin)?;
                let target = Target::ALL
                    .into_iter()
                    .find(|target| target.as_str().eq_ignore_ascii_case(kind))
                    .ok_or_else(|| {
                        not_found("Only a tool, a namespace or a principal can be suspended")
                    })?;
                let name =
                    percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned();
                let suspension = Suspension {
                    target,
                    name,
                    by: operator.name(),
                    reason: self.member(body, "reason").await?,
                };
                self.suspend(suspension, head.method == Method::DELETE).await
            }
            _ => Err(not_found("The admin API has no such route")),
        }
    }

    async fn approvals(&self) -> Answer {
        let listed = self.engine.store().governance.read(|tables| {
            let (mut all, mut bytes) = (Vec::new(), 0);
            tables.each_approval(false, |approval, arguments| {
                bytes += arguments.len() + 1024;
                all.extend((bytes <= MAX_LIST_BYTES).then(|| approval.to_json_with(arguments)));
            })?;
            Ok(format!(r#"{{"approvals":[{}],"more":{}}}"#, all.join(","), bytes > MAX_LIST_BYTES))
        });
        Ok(listed.await?)
    }

    async fn suspend(&self, suspension: Suspension, is_lifted: bool) -> Answer {
        let (snapshot, store, json) =
            (self.engine.snapshot(), self.engine.store(), suspension.to_json().to_string());
        let (principals, name) = (&snapshot.config.gateway.principals, &suspension.name);
        // A misspelt name would stop nothing, and look as if it had.
        let exists = match suspension.target {
            Target::Tool => snapshot.catalog.maker(name).is_some(),
            Target::Namespace => snapshot.config.namespace(name).is_some(),
            Target::Principal => principals.provider.is_some() || principals.named(name).is_some(),
        };
        match is_lifted {
            true => store
                .resume(suspension)
                .await?
                .then_some(())
                .ok_or_else(|| not_found("That is not suspended"))?,
            false if exists => store.suspend(suspension).await?,
            false => return Err(not_found("Nothing of that kind has this name")),
        }
        tokio::time::sleep(SUSPENSION_DELAY).await;
        Ok(json)
    }

    /// The one member that a body may have.
    async fn member(&self, body: Incoming, key: &str) -> Result<Option<String>, Problem> {
        let (body, _room) = self
            .bodies
            .read(body)
            .await
            .map_err(|Refusal(status, refusal)| Problem(status, refusal.error.message))?;
        let members: Option<serde_json::Map<_, _>> =
            serde_json::from_slice(if body.is_empty() { b"{}" } else { &body }).ok();
        let members =
            members.filter(|all| all.iter().all(|(own, value)| own == key && value.is_string()));
        let members = members.ok_or_else(|| {
            Problem(
                StatusCode::BAD_REQUEST,
                format!("The body must be empty, or a JSON object with only the string `{key}`"),
            )
        })?;
        Ok(members.get(key).and_then(Value::as_str).map(Into::into))
    }
}

fn not_found(words: &str) -> Problem {
    Problem(StatusCode::NOT_FOUND, words.into())
}

fn not_ruled(why: NotRuled) -> Problem {
    let status = match why {
        NotRuled::NoRequest(_) => StatusCode::NOT_FOUND,
        NotRuled::AlreadyDecided { .. } => StatusCode::CONFLICT,
        NotRuled::OwnRequest => StatusCode::FORBIDDEN,
    };
    Problem(status, why.to_string())
}
