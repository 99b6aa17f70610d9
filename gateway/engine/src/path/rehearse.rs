//! Takes a call through the stages that judge it, and stops before anything is spent or recorded.
//!
//! These are the stages of a real call, so the answer is the one that it would get. What only the
//! call itself can find out is left out: checks, the caller's account, rates, and the upstream.

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolgate_catalog::{Catalog, Endpoint};
use toolgate_core::{ClientCall, Code, Identity};
use toolgate_policy::ClientTool;
use toolgate_store::{Approval, StoreError};
use toolgate_wire::Era;
use toolgate_wire::call::CallParams;
use ulid::Ulid;

use super::authorize::{Authorized, Rewrites, authorize};
use super::identify::{Identified, identify, identify_hooked};
use super::repeats::check_not_in_doubt;
use super::resolve::resolve;
use super::validate::validate;
use super::{approve, limit};
use crate::call::{Call, CallRequest, Caller, Draft, HookTerms, Origin, Stop};
use crate::engine::Engine;

/// A call to try.
pub struct Rehearsal {
    pub principal: Identity,
    /// As `NAME/VERSION`.
    pub client: Option<String>,
    /// Without one, it is the first call of a new run.
    pub run: Option<String>,
    /// Its canonical name, or the one that it is listed under.
    pub tool: String,
    /// JSON text.
    pub arguments: String,
    /// Where the client is taken to work, if the tool is one of its own.
    pub place: ClientCall,
}

#[derive(Debug)]
pub enum RehearsedAnswer {
    Passes,
    /// It needs approval, and nobody has ruled on it.
    Asks,
    /// It needs approval, and this ruling answers it.
    Ruled(Box<Approval>),
    Refused {
        code: Option<Code>,
        message: String,
    },
}

impl Engine {
    pub async fn rehearse(&self, rehearsal: Rehearsal) -> Result<RehearsedAnswer, StoreError> {
        let Identified { mut call, mut draft, .. } = self.identify_rehearsal(rehearsal).await;
        call.is_rehearsal = true;
        let authorized = loop {
            match Box::pin(judge(&call, &mut draft)).await {
                Ok(authorized) => break authorized,
                Err(Stop::Reconsider) => draft.start_over(&call),
                Err(Stop::Failed(failure)) => {
                    let message = draft.redact_words(&call, &failure.message);
                    return Ok(RehearsedAnswer::Refused { code: failure.code, message });
                }
            }
        };
        if !authorized.needs_approval() {
            return Ok(RehearsedAnswer::Passes);
        }
        Ok(match self.store.approval_for(&approve::describe(&call, &authorized)).await? {
            Some(found) if found.ruling.is_some() => RehearsedAnswer::Ruled(Box::new(found)),
            _ => RehearsedAnswer::Asks,
        })
    }

    async fn identify_rehearsal(&self, rehearsal: Rehearsal) -> Identified<'_> {
        let Rehearsal { principal, client, run, tool, arguments, place } = rehearsal;
        let run = run.unwrap_or_else(|| Ulid::generate().to_string());
        let caller = Caller {
            principal,
            client,
            era: Era::Modern,
            endpoint: Endpoint::default(),
            named_run: Some(run.clone()),
            session_run: None,
        };
        let is_clients_own = ClientTool::own_name(&tool).is_some();
        let name = listed_name(&self.snapshot().catalog, tool);
        let params = CallParams { name, arguments: Some(arguments), ..CallParams::default() };
        let request =
            CallRequest::unattended(caller, params, Origin::Client, CancellationToken::new());
        if !is_clients_own {
            return identify(self, request).await;
        }
        let terms = HookTerms {
            record: place,
            client_asks: false,
            hold_until: Instant::now(),
            is_continuation: false,
        };
        identify_hooked(self, request, run, terms, None)
    }
}

async fn judge(call: &Call<'_>, draft: &mut Draft) -> Result<Authorized, Stop> {
    let resolved = resolve(call, draft).await?;
    let valid = validate(call, draft, resolved, None)?;
    let authorized = authorize(call, draft, valid, &mut Rewrites::default()).await?;
    check_not_in_doubt(call, authorized.outbound()).await?;
    limit::look_ahead(call, draft, &authorized).await?;
    Ok(authorized)
}

/// The name by which a client would call the tool that policies call `name`.
fn listed_name(catalog: &Catalog, name: String) -> String {
    let served = catalog.canonical(&name).map(|tool| &tool.name);
    let withheld = catalog.withheld().iter().find(|item| item.canonical_name == name);
    served.or(withheld.map(|item| &item.name)).cloned().unwrap_or(name)
}
