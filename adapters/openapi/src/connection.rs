//! A service as the engine sees it. Listing reads the description, and a call is made from its
//! pinned plan, so a description that has changed cannot redirect a call. The description says only
//! which path values may keep their slashes, and which paths belong to other operations.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderValue;
use http::header::AUTHORIZATION;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use toolgate_adapter::{
    Connection, ConnectionEvent, ErrorKind, Offer, SendOutcome, ToolCall, UpstreamError,
    async_trait,
};
use toolgate_config::{GrantType, Spec};
use toolgate_core::{MASK, cpu_bound};
use toolgate_http::{CookieJar, CookieJars, SendError};
use toolgate_oauth::{ClientTokens, Personalizer};
use toolgate_wire::trace;

use crate::OpenApiAdapter;
use crate::auth::{self, AccessToken, Authorizers, Carried};
use crate::client::{Exchange, HttpClient, Reach};
use crate::conformance::Conformance;
use crate::convert::{Conversion, convert};
use crate::description::DocumentHashes;
use crate::load::with_source;
use crate::plan::RequestPlan;
use crate::request::routes::Routes;
use crate::request::{HttpRequest, template};
use crate::response::ResponseHandler;

/// How often the main file is looked at. Other files, and URLs, are read again at each `relist`.
const POLL: Duration = Duration::from_secs(1);
const MAX_NAMED_SERVERS: usize = 8;
const MASKED_PLAN: &str =
    "a configured credential is also a word in this operation's description; choose another";

pub struct OpenApiConnection {
    settings: OpenApiAdapter,
    client: HttpClient,
    /// By principal and origin.
    cookies: CookieJars,
    tokens: ClientTokens,
    authorizers: Authorizers,
    personalizer: Personalizer,
    last_listing: Mutex<Arc<LastListing>>,
    /// The main file as it was when it was last read.
    seen: Mutex<Option<FileVersion>>,
}

/// What is kept from the last listing.
#[derive(Default)]
struct LastListing {
    conformance: Conformance,
    routes: Routes,
    hashes: DocumentHashes,
    servers: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct FileVersion {
    modified: SystemTime,
    bytes: u64,
}

impl OpenApiConnection {
    pub fn new(settings: OpenApiAdapter) -> Self {
        Self {
            client: HttpClient::new(settings.api.ca_file.clone()),
            cookies: CookieJars::default(),
            tokens: ClientTokens::new(settings.api.ca_file.clone()),
            personalizer: Personalizer::new(&settings.api.principals),
            authorizers: Authorizers::new(&settings.namespace, settings.accounts.clone()),
            last_listing: Mutex::default(),
            seen: Mutex::default(),
            settings,
        }
    }

    /// `None` if the description is not in a file, or that cannot be read.
    async fn file_version(&self) -> Option<FileVersion> {
        let Spec::File(path) = &self.settings.api.spec else { return None };
        let path = path.clone();
        let metadata = spawn_blocking(move || path.metadata()).await.ok()?.ok()?;
        Some(FileVersion { modified: metadata.modified().ok()?, bytes: metadata.len() })
    }

    /// The request for a call, with the tokens that it carries.
    async fn prepare(
        &self,
        call: &ToolCall<'_>,
        routes: &Routes,
    ) -> Result<(HttpRequest, Carried), UpstreamError> {
        let api = &self.settings.api;
        let mut plan = pinned_plan(call)?;
        routes.mark_spanning(call.name, &mut plan);
        let base = template::base(api, plan.server.as_ref()).map_err(rejected)?;
        let arguments = call.arguments.unwrap_or("{}");
        let request =
            cpu_bound(arguments.len(), || HttpRequest::build(api, &plan, &base, routes, arguments));
        let mut request = request.map_err(UpstreamError::arguments)?;
        if let Some(name) = &api.idempotency_header
            && let Some(key) = call.key
        {
            request.headers.extend(HeaderValue::from_str(key).ok().map(|key| (name.clone(), key)));
        }
        if let Some(context) = &call.passthrough.context
            && !request.headers.contains_key(trace::PARENT)
        {
            request.headers.extend(context.headers());
        }

        let token = auth::apply(&mut request, api, &plan.security, &base, &self.tokens).await?;
        let mut bearer = token.map(AccessToken::Client);
        let own = self.personalizer.for_call(call.delegation)?;
        if let Some(own) = &own {
            request.headers.extend(own.headers.clone());
        }
        // A canary has no token to exchange.
        if let Some(settings) = &api.oauth
            && (call.delegation.is_some() || settings.grant == GrantType::Login)
        {
            let caller = if settings.is_personal() { call.delegation } else { None };
            let authorized = Box::pin(self.authorizers.token(api, settings, &base, caller)).await?;
            request.headers.insert(AUTHORIZATION, authorized.token.header.clone());
            bearer = Some(AccessToken::Authorized(authorized));
        }
        Ok((request, Carried { bearer, own }))
    }
}

fn pinned_plan(call: &ToolCall<'_>) -> Result<RequestPlan, UpstreamError> {
    let pinned = call.request.unwrap_or_default();
    if pinned.contains(MASK) {
        return Err(rejected(MASKED_PLAN));
    }
    serde_json::from_str(pinned)
        .map_err(|error| rejected(format!("its pin cannot be read: {error}")))
}

fn rejected(why: impl ToString) -> UpstreamError {
    UpstreamError::new(ErrorKind::Rejected, why.to_string())
}

#[async_trait]
impl Connection for OpenApiConnection {
    fn describe(&self) -> String {
        match &*self.untried_servers().join(", ") {
            "" => "OpenAPI".into(),
            servers => format!("OpenAPI at {servers}"),
        }
    }

    fn untried_servers(&self) -> Vec<String> {
        self.last_listing.lock().servers.clone()
    }

    async fn list(&self) -> Result<Offer, UpstreamError> {
        let OpenApiAdapter { api, start_timeout, secrets, .. } = &self.settings;
        let seen = self.file_version().await;
        *self.seen.lock() = seen;
        let converted = timeout(*start_timeout, with_source(api, &self.client, convert)).await;
        let converted = converted.map_err(|_| {
            UpstreamError::unavailable("its description was not read within `start_timeout`")
        })?;
        let Conversion { inspection, conformance, routes, hashes, servers } = converted
            .map_err(|error| UpstreamError::unavailable(secrets.redact(&error.to_string())))?;
        let servers = Vec::from_iter(servers.into_iter().take(MAX_NAMED_SERVERS));
        *self.last_listing.lock() = Arc::new(LastListing { conformance, routes, hashes, servers });
        Ok(inspection.offer)
    }

    async fn may_have_changed(&self) -> bool {
        let listed = Arc::clone(&self.last_listing.lock());
        let compare = with_source(&self.settings.api, &self.client, move |_, source| {
            Ok(listed.hashes.are_current(source))
        });
        !matches!(timeout(self.settings.start_timeout, compare).await, Ok(Ok(true)))
    }

    /// A write that is withdrawn runs on, since closing its connection would only lose the answer.
    async fn call(&self, call: ToolCall<'_>) -> SendOutcome {
        let listed = Arc::clone(&self.last_listing.lock());
        let (request, carried) = match self.prepare(&call, &listed.routes).await {
            Ok(prepared) => prepared,
            Err(error) => return SendOutcome::NotSent(error),
        };
        let method = request.method.clone();
        let home = request.url.clone();
        let owner = format!("{} {}", home.origin().ascii_serialization(), call.relay.principal);
        let exchange = Exchange {
            home: &home,
            reach: Reach::Public,
            is_read: call.is_read,
            takes_any_connection: call.is_read,
            max_bytes: self.settings.api.max_message_bytes,
            cookies: &self.cookies.of(&owner, CookieJar::default),
            memory: call.memory,
        };
        let response = match self.client.send(request, &call.gate, &exchange).await {
            Ok(response) => response,
            Err(SendError::NotSent(error)) => return SendOutcome::NotSent(error),
            Err(SendError::Unknown(error)) => return SendOutcome::Unknown(error),
        };
        let handler = ResponseHandler {
            tool: call.name,
            method: &method,
            is_read: call.is_read,
            conformance: &listed.conformance,
            secrets: &self.settings.secrets,
            tokens: &carried.secrets(),
            cookies: exchange.cookies,
        };
        if let Some(kind) = carried.refusal(&response.head).await {
            let failure = handler.failure(&response.head, response.body);
            return SendOutcome::Refused(UpstreamError { kind, ..failure });
        }
        let bytes = response.body.as_ref().map_or(0, Vec::len);
        // The result has the body twice: as text, and as structured content.
        call.memory.hold_result(2 * bytes).await;
        let body = response.body.as_deref().unwrap_or_default();
        let _room = call.memory.hold_briefly(Conformance::memory_for(body)).await;
        cpu_bound(bytes.saturating_add(listed.conformance.overhead()), || handler.outcome(response))
    }

    async fn next_event(&self) -> ConnectionEvent {
        if matches!(self.settings.api.spec, Spec::Url(_)) {
            return std::future::pending().await;
        }
        let mut before = *self.seen.lock();
        loop {
            sleep(POLL).await;
            let now = self.file_version().await;
            // A file that is being saved is left until it has stayed the same for a while.
            if now == before && now != *self.seen.lock() {
                return ConnectionEvent::Changed;
            }
            before = now;
        }
    }

    fn is_lost(&self) -> bool {
        false
    }

    async fn close(&self) {}
}
