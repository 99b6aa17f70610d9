//! Holds an inspected result to its budget, and stores it whole where that is wanted.

use std::sync::Arc;

use toolgate_config::Capture;
use toolgate_core::{Code, Stage, cpu_bound, cpu_heavy};
use toolgate_output::{Document, Redactor, scrub_json, shorten, with_alteration_notice};
use toolgate_policy::{Budget, Overflow};
use toolgate_store::Artifact;
use toolgate_wire::Method;
use toolgate_wire::digest::sha256;

use super::{Shaper, Source, links, offload, withheld};
use crate::call::Failure;

/// How a result stands to its budget.
pub enum Measured {
    /// With the result plus a notice, if it has stand-ins that the model must be told of.
    Fits {
        with_notice: Option<String>,
    },
    Over(Budget),
}

impl Measured {
    pub fn is_spilled(&self) -> bool {
        matches!(self, Self::Over(budget) if budget.overflow == Overflow::Spill)
    }
}

impl Shaper<'_> {
    /// The budget of the call's own rules and, if a fallback answered, of that one's too. Where
    /// those set none, it is the default of the caller's endpoint.
    pub fn budget(&self) -> Budget {
        let own = self.outbound.resolved().shaping().budget;
        let chosen = match self.source {
            Source::Fallback { budget } => own.tightest(budget),
            Source::Upstream { .. } | Source::Replay | Source::Client => own,
        };
        let endpoint = &self.call.endpoint;
        if endpoint.is_driven {
            chosen.for_own_agent()
        } else if endpoint.namespace.is_none() && chosen == Budget::UNLIMITED {
            Budget::LARGEST
        } else {
            // A namespace that is served alone has no default. To read on, the model would need a
            // tool that the server lacks, and that its user has never allowed.
            chosen
        }
    }

    /// `None` for a fallback, whose budget is applied once, by the call that it stands in for, and
    /// for a client's own tool.
    pub fn budget_to_apply(&self) -> Option<Budget> {
        let is_exempt = self.call.fallback.is_some() || self.call.hook.is_some();
        (!is_exempt && !self.is_app_page()).then(|| self.budget())
    }

    /// The page of a pinned tool's MCP App is for the host to show, and no use in part.
    fn is_app_page(&self) -> bool {
        let resources = &self.outbound.resolved().pass().catalog.resources;
        let uri = links::requested_uri(self.outbound);
        uri.is_some_and(|uri| resources.is_app(self.tool().namespace, &uri))
    }

    pub async fn measure(
        &self,
        result: &Arc<String>,
        budget: Option<Budget>,
    ) -> Result<Measured, Failure> {
        let Some(budget) = budget else { return Ok(Measured::Fits { with_notice: None }) };
        if !budget.fits_by_length(result.len()) {
            let result = Arc::clone(result);
            if offload(move || Document::is_over(&result, &budget)).await? {
                return Ok(Measured::Over(budget));
            }
        }
        if self.call.method == Method::Complete {
            return Ok(Measured::Fits { with_notice: None });
        }
        let with_notice = cpu_bound(result.len(), || with_alteration_notice(result));
        // The notice is the gateway's own doing, so it is no reason to withhold a result.
        if let Some(noticed) = &with_notice
            && budget.overflow != Overflow::Deny
            && !budget.fits_by_length(noticed.len())
            && cpu_heavy(|| Document::is_over(noticed, &budget))
        {
            return Ok(Measured::Over(budget));
        }
        Ok(Measured::Fits { with_notice })
    }

    /// Stores the result as an artifact: for the caller if it is spilled, or else for the ledger
    /// if the capture level says so.
    pub async fn keep_if_needed(&mut self, result: &Arc<String>, is_for_caller: bool) {
        if is_for_caller || self.draft.capture_level(self.call) == Capture::Full {
            Box::pin(self.keep(result, is_for_caller)).await;
        }
    }

    async fn keep(&mut self, result: &Arc<String>, is_for_caller: bool) {
        let resolved = self.outbound.resolved();
        let entry = &mut self.draft.entry;
        let mut contents = Arc::clone(result);
        let mut hash = entry.detail.result_hash.clone().unwrap_or_default();
        // A caller reads on in exactly what it was answered. The ledger's copy is scrubbed like it.
        if !is_for_caller && let Some(scrubbed) = cpu_bound(result.len(), || scrub_json(result)) {
            hash = sha256(scrubbed.as_bytes());
            contents = Arc::new(scrubbed);
        }
        let id = Artifact::id_of(&hash);
        let task_tool = resolved.task_tool().map(|tool| &tool.canonical_name);
        let artifact = Artifact {
            id: id.clone(),
            principal: is_for_caller.then(|| entry.principal.clone()),
            tool: entry.detail.answered_by.as_ref().or(task_tool).unwrap_or(&entry.tool).clone(),
        };
        let settings = resolved.pass().config.gateway.artifacts;
        let store = self.call.store();
        match store.put_artifact(artifact, contents, settings.lifetime, settings.quota).await {
            Ok(()) => entry.detail.artifact = Some(id),
            Err(cause) => {
                let call_id = &entry.id;
                tracing::warn!(call_id, run = entry.run, "the result cannot be kept: {cause}");
            }
        }
    }

    /// The result as far as its budget lets the caller have it.
    pub async fn fit(
        &mut self,
        result: Arc<String>,
        measured: Measured,
        is_error: bool,
    ) -> Result<String, Failure> {
        let budget = match measured {
            Measured::Over(budget) => budget,
            Measured::Fits { with_notice } => {
                return Ok(with_notice.unwrap_or_else(|| Arc::unwrap_or_clone(result)));
            }
        };
        let shown = Box::pin(self.overflow(result, budget, is_error)).await;
        self.draft.entry.detail.shown_bytes = Some(shown.as_ref().map_or(0, String::len));
        shown
    }

    async fn overflow(
        &mut self,
        result: Arc<String>,
        budget: Budget,
        is_error: bool,
    ) -> Result<String, Failure> {
        let detail = &mut self.draft.entry.detail;
        let artifact = match (budget.overflow, &detail.artifact) {
            (Overflow::Deny, _) => {
                detail.overflow = Some(Overflow::Deny);
                return Err(self.too_large(result.len(), is_error));
            }
            (Overflow::Spill, Some(id)) => Some(id.clone()),
            // A result that could not be stored is truncated, which is better than failing the
            // call.
            (Overflow::Spill | Overflow::Truncate, _) => None,
        };
        detail.overflow =
            Some(if artifact.is_some() { Overflow::Spill } else { Overflow::Truncate });

        let budget = budget.for_pages(self.call.client.as_deref());
        let has_schema = self.tool().output_validator.is_some();
        let secrets = self.call.secrets().clone();
        let rules = self.outbound.resolved().shaping().results.clone();
        // A preview can bring to light what markup had kept from the rules.
        let redact = move |text: String| {
            let text = secrets.redact(&text).into_owned();
            Redactor::new(&rules).text(&text).unwrap_or(text)
        };
        let preview = move || {
            shorten(&Document::new(&result), &budget, artifact.as_deref(), has_schema, &redact)
        };
        offload(preview).await
    }

    fn too_large(&self, bytes: usize, is_error: bool) -> Failure {
        let over = format!("of {bytes} bytes is over its budget, and is withheld.");
        if is_error {
            let message = format!("The tool's error {over}");
            return Failure::failed(Stage::Shape, Code::OutputTooLarge, message);
        }
        withheld(self.tool(), Code::OutputTooLarge, &format!("The result {over}"))
    }
}
