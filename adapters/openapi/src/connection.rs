//! A service as the engine sees it. Listing reads the description; a call needs only its pinned plan.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderValue;
use http::header::AUTHORIZATION;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use toolgate_adapter::{
    Connection, ErrorKind, Event, Offer, SendOutcome, ToolCall, UpstreamError, async_trait,
};
use toolgate_config::Spec;
use toolgate_core::{MASK, cpu_bound};
use toolgate_http::SendError;
use toolgate_oauth::{Authorizer, Token};
use toolgate_wire::trace;

use crate::OpenApiAdapter;

use crate::auth::{self, Carried, Exchanges, Tokens};
use crate::client::Client;
use crate::conformance::Conformance;
use crate::convert::{Conversion, convert};
use crate::description::Stamps;
use crate::load::with_source;
use crate::plan::Plan;
use crate::request::{Request, template};
use crate::response::Reading;

/// How often the main file is looked at. Other files, and URLs, are read again at each `relist`.
const POLL: Duration = Duration::from_secs(1);

type Exchanged = (Arc<Authorizer>, Arc<Token>);

pub struct Service {
    settings: OpenApiAdapter,
    client: Client,
    tokens: Tokens,
    exchanges: Exchanges,
    listed: Mutex<Arc<Listed>>,
    /// The main file's time and size when it was last read.
    seen: Mutex<Option<(SystemTime, u64)>>,
}

#[derive(Default)]
struct Listed {
    conformance: Conformance,
    stamps: Stamps,
    servers: Vec<String>,
}

impl Service {
    pub fn new(settings: OpenApiAdapter) -> Self {
        let (client, (listed, seen)) =
            (Client::new(settings.api.ca_file.clone()), Default::default());
        Self { settings, client, tokens: Tokens::new(), exchanges: Exchanges::new(), listed, seen }
    }

    async fn look_at_file(&self) -> Option<(SystemTime, u64)> {
        let Spec::File(path) = &self.settings.api.spec else { return None };
        let path = path.clone();
        let about = spawn_blocking(move || path.metadata()).await.ok()?.ok()?;
        Some((about.modified().ok()?, about.len()))
    }

    async fn prepare(
        &self,
        call: &ToolCall<'_>,
    ) -> Result<(Request, Option<Carried>, Option<Exchanged>), UpstreamError> {
        let (api, arguments) = (&self.settings.api, call.arguments.unwrap_or("{}"));
        let rejected =
            |why: &dyn std::fmt::Display| UpstreamError::new(ErrorKind::Rejected, why.to_string());
        let pinned = call.request.unwrap_or_default();
        if pinned.contains(MASK) {
            return Err(rejected(
                &"a configured credential is also a word in this operation's description; choose another",
            ));
        }
        let plan: Plan = serde_json::from_str(pinned)
            .map_err(|error| rejected(&format!("its pin cannot be read: {error}")))?;
        let base = template::base(api, plan.server.as_ref()).map_err(|why| rejected(&why))?;
        let mut request =
            cpu_bound(arguments.len(), || Request::build(api, &plan, &base, arguments))
                .map_err(UpstreamError::arguments)?;
        if let Some((name, key)) = api.idempotency_header.as_ref().zip(call.key) {
            request.headers.extend(HeaderValue::from_str(key).ok().map(|key| (name.clone(), key)));
        }
        if let Some(context) = call
            .passthrough
            .context
            .as_ref()
            .filter(|_| !request.headers.contains_key(trace::PARENT))
        {
            request.headers.extend(context.headers());
        }
        let carried =
            auth::apply(&mut request, api, &plan.security, &base, &self.tokens, &self.client)
                .await?;
        call.delegation.iter().for_each(|own| request.headers.extend(own.headers.clone()));
        let Some((settings, caller)) = api.exchange.as_ref().zip(call.delegation) else {
            return Ok((request, carried, None));
        };
        let (authorizer, token) = self.exchanges.token(api, settings, &base, caller).await?;
        request.headers.insert(AUTHORIZATION, token.header.clone());
        Ok((request, None, Some((authorizer, token))))
    }
}

#[async_trait]
impl Connection for Service {
    fn describe(&self) -> String {
        match &*self.untried_servers().join(", ") {
            "" => "OpenAPI".into(),
            servers => format!("OpenAPI at {servers}"),
        }
    }

    fn untried_servers(&self) -> Vec<String> {
        self.listed.lock().servers.clone()
    }

    async fn list(&self) -> Result<Offer, UpstreamError> {
        let OpenApiAdapter { api, start_timeout, secrets } = &self.settings;
        let seen = self.look_at_file().await;
        *self.seen.lock() = seen;
        let converted = timeout(*start_timeout, with_source(api, &self.client, convert)).await;
        let converted = converted.map_err(|_| {
            UpstreamError::unavailable("its description was not read within `start_timeout`")
        })?;
        let Conversion { inspection, conformance, stamps, servers } = converted
            .map_err(|error| UpstreamError::unavailable(secrets.redact(&error.to_string())))?;
        let servers = Vec::from_iter(servers.into_iter().take(8));
        *self.listed.lock() = Arc::new(Listed { conformance, stamps, servers });
        Ok(inspection.offer)
    }

    async fn may_have_changed(&self) -> bool {
        let listed = Arc::clone(&self.listed.lock());
        let compare = with_source(&self.settings.api, &self.client, move |_, source| {
            Ok(listed.stamps.are_current(source))
        });
        !matches!(timeout(self.settings.start_timeout, compare).await, Ok(Ok(true)))
    }

    /// A write that is withdrawn runs on, since closing its connection would only lose the answer.
    async fn call(&self, call: ToolCall<'_>) -> SendOutcome {
        let (request, carried, exchanged) = match self.prepare(&call).await {
            Ok(prepared) => prepared,
            Err(error) => return SendOutcome::NotSent(error),
        };
        let method = request.method.clone();
        let response = match self
            .client
            .send(request, &call.gate, call.is_read, self.settings.api.max_message_bytes)
            .await
        {
            Ok(response) => response,
            Err(SendError::NotSent(error)) => return SendOutcome::NotSent(error),
            Err(SendError::Unknown(error)) => return SendOutcome::Unknown(error),
        };
        let listed = Arc::clone(&self.listed.lock());
        let reading = Reading {
            tool: call.name,
            method: &method,
            is_read: call.is_read,
            conformance: &listed.conformance,
            secrets: &self.settings.secrets,
            token: carried
                .as_ref()
                .map(|carried| &carried.token.secret)
                .or(exchanged.as_ref().map(|(_, token)| &token.secret)),
        };
        let stale =
            carried.as_ref().filter(|carried| response.head.status == 401 && !carried.is_fresh);
        let is_stale = match &exchanged {
            Some((authorizer, token)) => {
                authorizer.report(token, response.head.status, &response.head.headers).await
            }
            None => stale.inspect(|carried| carried.token.reject()).is_some(),
        };
        if is_stale {
            return SendOutcome::Refused(UpstreamError {
                kind: ErrorKind::Stale,
                ..reading.failure(&response.head, response.body)
            });
        }
        let bytes = response
            .body
            .as_ref()
            .map_or(0, Vec::len)
            .saturating_add(listed.conformance.overhead());
        cpu_bound(bytes, || reading.outcome(response))
    }

    async fn next_event(&self) -> Event {
        if matches!(self.settings.api.spec, Spec::Url(_)) {
            return std::future::pending().await;
        }
        let mut before = *self.seen.lock();
        loop {
            sleep(POLL).await;
            let now = self.look_at_file().await;
            // A file that is being saved is left until it has stayed the same for a while.
            if now == before && now != *self.seen.lock() {
                return Event::Changed;
            }
            before = now;
        }
    }

    fn is_lost(&self) -> bool {
        false
    }

    async fn close(&self) {}
}
