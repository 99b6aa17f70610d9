//! Approvals and suspensions.

use futures_util::TryStreamExt;
use http::StatusCode;
use serde_json::json;
use toolgate_engine::{PrincipalName, SUSPENSION_DELAY};
use toolgate_ops::approvals::{self, ApprovalAnswer, RulingError};
use toolgate_store::{Suspension, Target};

use super::Admin;
use super::problem::{Answer, Problem, bad_request, not_found};
use crate::http::door::Operator;

/// Of one list of requests.
const MAX_LIST_BYTES: usize = 16 << 20;

impl Admin {
    pub(super) async fn rule(
        &self,
        id: &str,
        is_approved: bool,
        reach: Option<String>,
        operator: &Operator,
    ) -> Answer {
        let config = &self.engine.snapshot().config;
        let scope = reach
            .map(|text| text.parse())
            .transpose()
            .map_err(|help| bad_request(format!("`for` cannot be used; {help}")))?;
        let answer = if is_approved {
            ApprovalAnswer::Approve(scope.unwrap_or_default())
        } else {
            ApprovalAnswer::Reject
        };
        let operator =
            toolgate_ops::Operator { name: operator.name(), principal: operator.principal.clone() };
        let ruled = approvals::rule(config, &self.store, id, answer, &operator).await;
        Ok(ruled.map_err(not_ruled)?.to_json().to_string())
    }

    pub(super) async fn suspensions(&self) -> Answer {
        let all = self.store.stopped().await?.suspensions;
        Ok(json!({ "suspensions": Vec::from_iter(all.iter().map(Suspension::to_json)) })
            .to_string())
    }

    pub(super) async fn approvals(&self) -> Answer {
        let mut open = approvals::list(&self.store, false);
        let (mut all, mut bytes) = (Vec::new(), 0);
        while let Some(listed) = open.try_next().await? {
            bytes += listed.arguments.len() + 1024;
            if bytes > MAX_LIST_BYTES {
                break;
            }
            all.push(listed.approval.to_json_with(&listed.arguments));
        }
        Ok(format!(r#"{{"approvals":[{}],"more":{}}}"#, all.join(","), bytes > MAX_LIST_BYTES))
    }

    pub(super) async fn suspend(&self, suspension: Suspension, is_lifted: bool) -> Answer {
        let (snapshot, store, json) =
            (self.engine.snapshot(), &self.store, suspension.to_json().to_string());
        let (principals, name) = (&snapshot.config.gateway.principals, &suspension.name);
        // A misspelt name would stop nothing, and look as if it had.
        let exists = match suspension.target {
            Target::Tool => snapshot.catalog.maker(name).is_some(),
            Target::Namespace => snapshot.config.namespace(name).is_some(),
            Target::Principal => !matches!(
                PrincipalName::look_up(name, principals, store).await?,
                PrincipalName::Mistaken(_)
            ),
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
}

pub fn target(kind: &str) -> Result<Target, Problem> {
    let found = Target::ALL.into_iter().find(|target| target.as_str().eq_ignore_ascii_case(kind));
    found.ok_or_else(|| not_found("Only a tool, a namespace or a principal can be suspended"))
}

fn not_ruled(why: RulingError) -> Problem {
    let status = match why {
        RulingError::NoRequest(_) => StatusCode::NOT_FOUND,
        RulingError::AlreadyDecided { .. } => StatusCode::CONFLICT,
        RulingError::OwnRequest => StatusCode::FORBIDDEN,
        RulingError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    Problem(status, why.to_string())
}
