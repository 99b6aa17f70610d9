//! `check --live`: calls each described read with its examples. These are ordinary calls of the
//! principal `local`, so policy applies to them and the ledger has them.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;
use toolgate_catalog::{Catalog, Endpoint, Tool, WithheldReason};
use toolgate_config::{Config, Diagnostic, LOCAL_PRINCIPAL};
use toolgate_core::Code;
use toolgate_engine::{CallRequest, Caller, Engine, Health, Origin, Reply, Status};
use toolgate_policy::{Action, CallFacts, Effect, Labels, Principal};
use toolgate_wire::Era;
use toolgate_wire::call::CallParams;
use toolgate_wire::result::ToolResult;
use toolgate_wire::text::{excerpt, printable};

use super::sources::file_of;
use crate::error::Error;
use crate::output::counted;
use crate::process::with_engine;
use crate::signals::Signals;

/// Long enough for a limit on calls a second to pass.
const LIMIT_PAUSE: Duration = Duration::from_secs(1);
/// A call is otherwise waited for as long as its client likes, and here the client is this command.
const PATIENCE: Duration = Duration::from_secs(120);
const MAX_NAMED: usize = 10;

#[derive(Serialize)]
pub struct Probe {
    tool: String,
    outcome: ProbeOutcome,
    detail: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum ProbeOutcome {
    Ok,
    /// The answer does not fit the tool's output schema.
    Strays,
    Failed,
    Skipped,
}

impl Probe {
    fn new(tool: &Tool, outcome: ProbeOutcome, detail: Option<String>) -> Self {
        Self { tool: tool.name.clone(), outcome, detail }
    }

    fn problem(&self) -> Option<Diagnostic> {
        let what = match self.outcome {
            ProbeOutcome::Strays => "its answer is not as described",
            ProbeOutcome::Failed => "its example fails",
            ProbeOutcome::Ok | ProbeOutcome::Skipped => return None,
        };
        Some(Diagnostic::error(format!("{}: {what}: {}", self.tool, self.detail.as_ref()?)))
    }
}

pub fn probe(config: &Arc<Config>, problems: &mut Vec<Diagnostic>) -> Result<Vec<Probe>, Error> {
    let probe_all = async |engine: &Arc<Engine>, _: &_, mut signals: Signals| {
        signals.or_interrupted(engine.first_attempts()).await?;
        problems.extend(upstreams_not_up(config, engine));
        let catalog = &engine.snapshot().catalog;
        problems.extend(drift_warning(catalog));
        let principal =
            config.gateway.principals.named(LOCAL_PRINCIPAL).cloned().unwrap_or_default();
        let cancel = CancellationToken::new();
        let mut probes = Vec::new();
        for tool in catalog.listed().iter().filter(|tool| is_described_read(tool)) {
            let probe =
                signals.cancelling(&cancel, try_tool(engine, tool, &principal, &cancel)).await;
            if cancel.is_cancelled() {
                return Err(Error::Interrupted);
            }
            problems.extend(probe.problem());
            probes.push(probe);
        }
        Ok(probes)
    };
    with_engine(config, |_| true, probe_all)
}

fn upstreams_not_up(config: &Config, engine: &Engine) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    for Status { namespace, health, detail, .. } in engine.statuses() {
        if matches!(health, Health::Down | Health::Starting) {
            let cause = detail.map(|cause| format!(": {cause}")).unwrap_or_default();
            let problem = Diagnostic::error(format!("{namespace} is {}{cause}", health.as_str()));
            problems.push(problem.in_file(&file_of(config, &namespace)));
        }
    }
    problems
}

fn drift_warning(catalog: &Catalog) -> Option<Diagnostic> {
    let withheld = catalog.withheld().iter();
    let drifted = withheld.filter(|item| matches!(item.reason, WithheldReason::Drift(..))).count();
    if drifted == 0 {
        return None;
    }
    let message = format!("{} not as pinned, and not checked", counted(drifted, "definition"));
    Some(Diagnostic::warning(message).help("review them with `toolgate lock diff`"))
}

/// A tool that only claims to be a read is included, to be reported as skipped.
fn is_described_read(tool: &Tool) -> bool {
    let claims = || tool.json(Era::Modern).contains(r#""annotations":{"readOnlyHint":true"#);
    tool.request.is_some() && (tool.behaviour.effect == Effect::Read || claims())
}

async fn try_tool(
    engine: &Engine,
    tool: &Tool,
    principal: &Principal,
    cancel: &CancellationToken,
) -> Probe {
    let skipped = |why: &str| Probe::new(tool, ProbeOutcome::Skipped, Some(why.to_owned()));
    if tool.behaviour.effect != Effect::Read {
        return skipped("it does not count as a read, by its namespace's `trust` or its `effect`");
    }
    let arguments = match examples(tool) {
        Ok(arguments) => Value::Object(arguments),
        Err(name) => return skipped(&format!("`{name}` has no example")),
    };
    let mut judged = arguments.clone();
    if let Some(members) = judged.as_object_mut() {
        let fixed = tool.fixed.iter();
        members.extend(fixed.map(|(key, fixed)| (key.clone(), fixed.value(Some(&principal.name)))));
    }
    let facts = CallFacts {
        principal,
        client: None,
        run: "",
        labels: &Labels::default(),
        history: &Default::default(),
        arguments: &judged,
        footprint: &Default::default(),
        guard: &Default::default(),
        now: SystemTime::now(),
    };
    if tool.policy.decide(&facts).action != Action::Allow {
        return skipped("policy does not let it pass unasked");
    }
    for _ in 0..2 {
        let give_up = cancel.child_token();
        let mut call = pin!(engine.call(request(tool, &arguments, &give_up)));
        let Ok(settled) = tokio::time::timeout(PATIENCE, &mut call).await else {
            give_up.cancel();
            call.await;
            let why = format!("no answer came within {} s", PATIENCE.as_secs());
            return Probe::new(tool, ProbeOutcome::Failed, Some(why));
        };
        if settled.output_problem.is_some() {
            return Probe::new(tool, ProbeOutcome::Strays, settled.output_problem);
        }
        if settled.succeeded {
            return Probe::new(tool, ProbeOutcome::Ok, None);
        }
        let error = match settled.reply {
            Reply::Result(result) => {
                ToolResult::parse(&result).map(|result| result.text()).unwrap_or_default()
            }
            Reply::Error(error) => error.message,
            Reply::None => break,
        };
        if settled.code != Some(Code::RateLimited) {
            let one_line = Vec::from_iter(error.split_whitespace()).join(" ");
            return Probe::new(tool, ProbeOutcome::Failed, Some(excerpt(&one_line, 400).into()));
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
    CallRequest::unattended(caller, params, Origin::Client, cancel.clone())
}

pub fn summary(probes: &[Probe]) -> String {
    let with_outcome = |outcome| probes.iter().filter(move |probe| probe.outcome == outcome);
    let skipped = with_outcome(ProbeOutcome::Skipped).count();
    let mut text = String::new();
    for Probe { tool, detail, .. } in with_outcome(ProbeOutcome::Skipped).take(MAX_NAMED) {
        text +=
            &format!("Not called: {tool}: {}\n", printable(detail.as_deref().unwrap_or_default()));
    }
    if skipped > MAX_NAMED {
        text += &format!("Not called: {} more, which `--json` lists\n", skipped - MAX_NAMED);
    }
    let called = probes.len() - skipped;
    let good = with_outcome(ProbeOutcome::Ok).count();
    text + &format!(
        "Called {called} of {}, and {good} answered as described.\n",
        counted(probes.len(), "read")
    )
}
