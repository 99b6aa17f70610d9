//! `check --live`: calls each described read with its examples. These are ordinary calls of the
//! principal `local`, so policy applies to them and the ledger has them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;
use toolgate_catalog::{Endpoint, Reason, Tool};
use toolgate_config::{Config, Diagnostic, LOCAL_PRINCIPAL};
use toolgate_engine::{CallRequest, Caller, Engine, Health, Origin, Prompter, Relay, Reply};
use toolgate_policy::{Action, CallFacts, Effect, Labels, Principal};
use toolgate_wire::Era;
use toolgate_wire::call::CallParams;
use toolgate_wire::result::ToolResult;
use toolgate_wire::text::{excerpt, printable};

use super::sources::file_of;
use crate::error::Error;
use crate::output::counted;
use crate::process::with_engine;

/// Long enough for a limit on calls a second to pass.
const LIMIT_PAUSE: Duration = Duration::from_secs(1);
const MAX_NAMED: usize = 10;

#[derive(Serialize)]
pub struct Probe {
    tool: String,
    outcome: Found,
    detail: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Found {
    Ok,
    Strays,
    Failed,
    Skipped,
}

pub fn probe(config: &Arc<Config>, problems: &mut Vec<Diagnostic>) -> Result<Vec<Probe>, Error> {
    with_engine(
        config,
        |_| true,
        async |engine, _, mut signals| {
            signals.or_interrupted(engine.first_attempts()).await?;
            for status in engine
                .statuses()
                .iter()
                .filter(|status| matches!(status.health, Health::Down | Health::Starting))
            {
                let cause =
                    status.detail.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
                let problem = Diagnostic::error(format!(
                    "{} is {}{cause}",
                    status.namespace,
                    status.health.as_str()
                ));
                problems.push(problem.in_file(&file_of(config, &status.namespace)));
            }
            let (snapshot, mut probes, cancel) =
                (engine.snapshot(), Vec::new(), CancellationToken::new());
            let drifted = snapshot
                .catalog
                .withheld()
                .iter()
                .filter(|item| matches!(item.reason, Reason::Drift(..)))
                .count();
            let withheld = Diagnostic::warning(format!(
                "{} not as pinned, and not checked",
                counted(drifted, "definition")
            ));
            problems.extend(
                (drifted > 0).then(|| withheld.help("review them with `toolgate lock diff`")),
            );
            let principal =
                config.gateway.principals.named(LOCAL_PRINCIPAL).cloned().unwrap_or_default();
            for tool in snapshot.catalog.listed().iter().filter(|tool| is_described_read(tool)) {
                let mut trying = std::pin::pin!(try_tool(engine, tool, &principal, &cancel));
                let Ok((outcome, detail)) = signals.or_interrupted(&mut trying).await else {
                    cancel.cancel();
                    trying.await;
                    return Err(Error::Interrupted);
                };
                if let (Found::Strays | Found::Failed, Some(detail)) = (outcome, &detail) {
                    let what = if outcome == Found::Strays {
                        "its answer is not as described"
                    } else {
                        "its example fails"
                    };
                    problems.push(Diagnostic::error(format!("{}: {what}: {detail}", tool.name)));
                }
                probes.push(Probe { tool: tool.name.clone(), outcome, detail });
            }
            Ok(probes)
        },
    )
}

/// Those that only claim to be reads are included, to be reported as skipped.
fn is_described_read(tool: &Tool) -> bool {
    let claims = || tool.json(Era::Modern).contains(r#""annotations":{"readOnlyHint":true"#);
    tool.request.is_some() && (tool.behaviour.effect == Effect::Read || claims())
}

async fn try_tool(
    engine: &Engine,
    tool: &Tool,
    principal: &Principal,
    cancel: &CancellationToken,
) -> (Found, Option<String>) {
    let skipped = |why: &str| (Found::Skipped, Some(why.to_owned()));
    if tool.behaviour.effect != Effect::Read {
        return skipped("it does not count as a read, by its namespace's `trust` or its `effect`");
    }
    let arguments = match examples(tool) {
        Ok(arguments) => Value::Object(arguments),
        Err(name) => return skipped(&format!("`{name}` has no example")),
    };
    let mut judged = arguments.clone();
    judged.as_object_mut().into_iter().for_each(|all| all.extend(tool.fixed.clone()));
    let facts = CallFacts {
        principal,
        client: None,
        run: "",
        labels: &Labels::default(),
        arguments: &judged,
        now: SystemTime::now(),
    };
    if tool.policy.decide(&facts).action != Action::Allow {
        return skipped("policy does not let it pass unasked");
    }
    for _ in 0..2 {
        let settled = engine.call(request(tool, &arguments, cancel)).await;
        let words = match settled.reply {
            _ if settled.output_problem.is_some() => {
                return (Found::Strays, settled.output_problem);
            }
            _ if settled.succeeded => return (Found::Ok, None),
            Reply::Result(result) => {
                ToolResult::parse(&result).map(|result| result.text()).unwrap_or_default()
            }
            Reply::Error(error) => error.message,
            Reply::None => break,
        };
        if !words.starts_with("rate_limited:") {
            return (
                Found::Failed,
                Some(
                    excerpt(&Vec::from_iter(words.split_whitespace()).join(" "), 400).into_owned(),
                ),
            );
        }
        tokio::time::sleep(LIMIT_PAUSE).await;
    }
    skipped("a rate limit is used up")
}

/// A value for each required argument, or the name of one that has none.
fn examples(tool: &Tool) -> Result<Map<String, Value>, String> {
    let definition: Value = serde_json::from_str(tool.json(Era::Modern)).unwrap_or_default();
    let schema = definition.get("inputSchema").unwrap_or(&Value::Null);
    let example = |name: &str| {
        let own = schema.get("properties")?.get(name)?;
        let shared =
            own.get("$ref").and_then(|target| schema.pointer(target.as_str()?.strip_prefix('#')?));
        let places = ["/examples/0", "/default", "/const", "/enum/0"];
        let found = |node: &Value| places.iter().find_map(|place| node.pointer(place)).cloned();
        [own].into_iter().chain(shared).find_map(|node| {
            found(node).or_else(|| Some(Value::Array(vec![found(node.get("items")?)?])))
        })
    };
    let required = schema
        .get("required")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    required
        .map(|name| {
            example(name).map(|value| (name.to_owned(), value)).ok_or_else(|| name.to_owned())
        })
        .collect()
}

fn request(tool: &Tool, arguments: &Value, cancel: &CancellationToken) -> CallRequest {
    let caller = Caller {
        principal: LOCAL_PRINCIPAL.into(),
        endpoint: Endpoint::default(),
        client: Some(concat!("toolgate-check/", env!("CARGO_PKG_VERSION")).to_owned()),
        era: Era::Modern,
        // Apart from a client's run, whose budgets and labels these calls must not touch.
        named_run: Some(format!("check-{}", std::process::id())),
        session_run: None,
    };
    let params = CallParams {
        name: tool.name.clone(),
        arguments: Some(arguments.to_string()),
        ..Default::default()
    };
    CallRequest {
        caller,
        params: Ok(params),
        origin: Origin::Client,
        cancel: cancel.clone(),
        progress: None,
        prompter: Prompter::None,
        relay: Relay::default(),
    }
}

pub fn summary(probes: &[Probe]) -> String {
    let of = |outcome| probes.iter().filter(move |probe| probe.outcome == outcome);
    let skipped = of(Found::Skipped).count();
    let mut text = String::new();
    for Probe { tool, detail, .. } in of(Found::Skipped).take(MAX_NAMED) {
        text +=
            &format!("Not called: {tool}: {}\n", printable(detail.as_deref().unwrap_or_default()));
    }
    if skipped > MAX_NAMED {
        text += &format!("Not called: {} more, which `--json` lists\n", skipped - MAX_NAMED);
    }
    let (called, good) = (probes.len() - skipped, of(Found::Ok).count());
    text + &format!(
        "Called {called} of {}, and {good} answered as described.\n",
        counted(probes.len(), "read")
    )
}
