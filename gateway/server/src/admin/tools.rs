//! The catalog, its drift, and what policy makes of a call.

use serde_json::{Value, json};
use toolgate_catalog::{Change, FieldChange, Finding, LockFile, Tool, word_diff};
use toolgate_config::LOCAL_PRINCIPAL;
use toolgate_core::Event;
use toolgate_engine::Supposed;
use toolgate_policy::Principal;
use toolgate_wire::Era;
use toolgate_wire::json::{Object, parse_strict};
use toolgate_wire::text::excerpt;

use super::Admin;
use super::problem::{Answer, bad_request, conflict, not_found};

const MAX_DESCRIPTION_BYTES: usize = 2000;

impl Admin {
    pub(super) async fn tools(&self) -> Answer {
        self.aside(|engine| {
            let snapshot = engine.snapshot();
            let catalog = &snapshot.catalog;
            let withheld = catalog.withheld().iter().map(
                |item| json!({ "name": item.canonical_name, "reason": item.reason.to_string() }),
            );
            Ok(json!({
                "tools": Value::from_iter(catalog.listed().iter().map(|tool| tool_json(tool))),
                "withheld": Value::from_iter(withheld),
                "drift": Value::from_iter(catalog.changes().iter().map(change_json)),
            })
            .to_string())
        })
        .await
    }

    /// Only the version that the reviewer names.
    pub(super) async fn pin(&self, [name, hash]: [Option<String>; 2], by: String) -> Answer {
        let (name, hash) = name
            .zip(hash)
            .ok_or_else(|| bad_request("Give the `name` and the `hash` of the change"))?;
        let store = self.store.clone();
        self.aside(move |engine| {
            let snapshot = engine.snapshot();
            let change =
                snapshot.catalog.changes().iter().find(|change| change.canonical_name == name);
            let change = change.ok_or_else(|| not_found("Nothing of this name has changed"))?;
            if snapshot.config.gateway.frozen {
                return Err(conflict(
                    "The gateway is `frozen`; run `toolgate lock approve` where the lock is kept",
                ));
            } else if change.version() != hash {
                return Err(conflict("It has changed again since it was shown; review it anew"));
            }
            LockFile::new(&snapshot.config.gateway.lock)
                .update(|lock| lock.approve(&change.namespace, change))?;
            store.append_event(Event::now("pin_approved", change.approval(&by)));
            engine.reload_lock();
            Ok(change.summary().to_string())
        })
        .await
    }

    pub(super) async fn explain(
        &self,
        [tool, arguments, principal, client, run]: [Option<String>; 5],
    ) -> Answer {
        let run = run.unwrap_or_default();
        let mut labels =
            self.store.labels(principal.as_deref().unwrap_or(LOCAL_PRINCIPAL), &run).await?;
        let suspensions = self.store.stopped().await?.suspensions;
        self.aside(move |engine| {
            let config = &engine.snapshot().config;
            let tool = tool.ok_or_else(|| bad_request("Give the `tool`"))?;
            let arguments = parse_strict(arguments.as_deref().unwrap_or("{}"))
                .map_err(|error| bad_request(format!("`args` is not JSON: {error}")))?;
            let principal: &Principal = config
                .gateway
                .principals
                .named(principal.as_deref().unwrap_or(LOCAL_PRINCIPAL))
                .ok_or_else(|| not_found("gateway.toml has no such principal"))?;
            if run.is_empty() {
                labels.run.clear();
            }
            let supposed = Supposed {
                tool: tool.trim(),
                arguments,
                principal,
                client: client.as_deref(),
                run: &run,
                labels: &labels,
                suspensions: &suspensions,
            };
            let explained = supposed.explain(config, &LockFile::new(&config.gateway.lock).read()?);
            Ok(explained.map_err(|error| not_found(error.to_string()))?.to_json().to_string())
        })
        .await
    }
}

fn tool_json(tool: &Tool) -> Value {
    let (facts, description) = (
        &tool.policy.tool,
        Object::parse_valid(tool.json(Era::Modern))
            .ok()
            .and_then(|tool| tool.string("description")),
    );
    json!({
        "name": tool.canonical_name, "listed_as": tool.name, "namespace": facts.namespace, "hash": &*tool.hash,
        "trust": facts.trust.as_str(), "effect": facts.effect.as_str(), "risk": facts.risk.as_str(), "labels": facts.labels,
        "description": description.as_deref().map(|text| excerpt(text, MAX_DESCRIPTION_BYTES)),
    })
}

fn change_json(change: &Change) -> Value {
    let field = |field: &FieldChange| {
        let mut json = field.to_json();
        if let (Some(Value::String(old)), Some(Value::String(new)), Some(json)) =
            (&field.pinned, &field.live, json.as_object_mut())
        {
            json.insert("words".into(), word_diff(old, new).into());
        }
        json
    };
    json!({
        "name": change.canonical_name, "kind": change.drift.kind(), "detail": change.drift.to_string(), "hash": change.version(),
        "widens": change.widens(), "changes": Value::from_iter(change.fields().iter().map(field)),
        "scan": Value::from_iter(change.findings.iter().map(Finding::to_json)),
    })
}
