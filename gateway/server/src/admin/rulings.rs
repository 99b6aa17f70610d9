//! Approvals and suspensions.

use http::StatusCode;
use serde_json::json;
use toolgate_engine::{PrincipalName, SUSPENSION_DELAY};
use toolgate_store::{NotRuled, Reach, Ruling, Suspension, Target};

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
        let expire = self.engine.snapshot().config.gateway.approvals.expire;
        let reach = reach
            .map(|text| Reach::parse(&text))
            .transpose()
            .map_err(|help| bad_request(format!("`for` cannot be used; {help}")))?;
        let ruling =
            if is_approved { Reach::ruling(reach, expire) } else { (Ruling::Rejected, expire) };
        let ruled = self
            .engine
            .store()
            .rule(id, ruling, operator.name(), operator.principal.clone())
            .await?;
        Ok(ruled.map_err(not_ruled)?.to_json().to_string())
    }

    pub(super) async fn suspensions(&self) -> Answer {
        let all = self.engine.store().governance.read(|tables| tables.suspensions()).await?;
        Ok(json!({ "suspensions": Vec::from_iter(all.iter().map(Suspension::to_json)) })
            .to_string())
    }

    pub(super) async fn approvals(&self) -> Answer {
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

    pub(super) async fn suspend(&self, suspension: Suspension, is_lifted: bool) -> Answer {
        let (snapshot, store, json) =
            (self.engine.snapshot(), self.engine.store(), suspension.to_json().to_string());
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

fn not_ruled(why: NotRuled) -> Problem {
    let status = match why {
        NotRuled::NoRequest(_) => StatusCode::NOT_FOUND,
        NotRuled::AlreadyDecided { .. } => StatusCode::CONFLICT,
        NotRuled::OwnRequest => StatusCode::FORBIDDEN,
    };
    Problem(status, why.to_string())
}
