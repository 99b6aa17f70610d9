//! `run`: drives a model under a contract.

use std::io::{self, Write};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use toolgate_agent::{Answer, Job, Model, Reason};
use toolgate_config::{Config, HttpEndpoint, ModelSettings};
use toolgate_ops::namespaces::within_contract;
use toolgate_wire::text::{excerpt, printable};
use ulid::Ulid;

use super::call::read_json;
use super::{Outcome, Verdict, conclude};
use crate::args::{Caller, Format};
use crate::error::Error;
use crate::output::{counted, shell_word};
use crate::process::{Signals, with_engine};

#[derive(Debug, clap::Args)]
pub struct RunArgs {
    /// The contract in agents/
    #[arg(long, value_name = "NAME", required_unless_present = "resume")]
    agent: Option<String>,
    /// The task, as JSON; `-` reads it from stdin [default: {}]
    #[arg(long, value_name = "JSON", conflicts_with = "resume")]
    input: Option<String>,
    /// Go on with the run that has this id
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
    /// Take the model's turns from this file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["model", "model_url"])]
    script: Option<PathBuf>,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    caller: Caller,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Args)]
pub struct ModelArgs {
    /// The model's name [default: as `[model]` says]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// An OpenAI-compatible endpoint that needs no key, such as http://127.0.0.1:8080/v1
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    model_url: Option<http::Uri>,
}

fn parse_url(text: &str) -> Result<http::Uri, &'static str> {
    let url = text.trim().parse::<http::Uri>().ok();
    url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
        .ok_or("write it like http://127.0.0.1:8080/v1")
}

impl ModelArgs {
    pub fn settings(&self, config: &Config) -> ModelSettings {
        let mut settings = config.gateway.model.clone();
        settings.name = self.model.clone().unwrap_or(settings.name);
        if let Some(url) = self.model_url.clone() {
            // The configured key is for the configured server.
            (settings.endpoint, settings.script) =
                (Some(HttpEndpoint { url, headers: Default::default(), ca_file: None }), None);
        }
        settings
    }
}

pub fn run(
    config: &Arc<Config>,
    RunArgs { agent, input, resume, script, model, caller, format }: RunArgs,
) -> Outcome {
    if let Some(name) = agent.as_ref().filter(|name| config.agent(name).is_none()) {
        return Err(Error::Usage(format!("--agent: there is no agents/{name}.agent.yaml")));
    }
    let (settings, reaches) =
        (model.settings(config), agent.as_ref().map(|name| within_contract(config, name)));
    let principal = Some(caller.principal(config)?.name.clone())
        .filter(|name| name != toolgate_config::LOCAL_PRINCIPAL);
    let given = [
        ("script", script.as_ref().map(|file| file.display().to_string())),
        ("model", model.model),
        ("model-url", model.model_url.map(|url| url.to_string())),
        ("principal", principal),
    ];
    let options = String::from_iter(
        given
            .into_iter()
            .filter_map(|(option, value)| Some(format!(" --{option} {}", shell_word(&value?)))),
    );
    let job = Job {
        input: resume
            .is_none()
            .then(|| read_json("--input", input.unwrap_or("{}".into())))
            .transpose()?,
        id: resume.map_or_else(|| Ulid::generate().to_string(), |id| id.trim().into()),
        principal: caller.principal(config)?.name.as_str().into(),
        model: Model::new(ModelSettings { script: script.or(settings.script), ..settings })?,
        cancel: CancellationToken::new(),
        pause: CancellationToken::new(),
        agent,
    };
    // At once, as it is what resumes a run that crashes.
    let _ = writeln!(io::stderr(), "Run {}", printable(&job.id));
    let wanted = move |namespace: &_| reaches.as_ref().is_none_or(|reaches| reaches(namespace));
    let answer = with_engine(config, wanted, async |engine, store, signals| {
        Ok(until_interrupted(toolgate_agent::run(engine, store, &job), &job, signals).await?)
    })?;
    let written = if format.json {
        writeln!(io::stdout(), "{}", answer.to_json())
    } else {
        print(&answer, &options)
    };
    conclude(Verdict::good_if(answer.reason.is_none()), written)
}

/// A signal cancels the job, which still records how it has ended.
pub(super) async fn until_interrupted<T>(
    work: impl Future<Output = T>,
    job: &Job,
    mut signals: Signals,
) -> T {
    let mut work = pin!(work);
    match signals.or_interrupted(&mut work).await {
        Ok(done) => done,
        Err(_) => (job.cancel.cancel(), work.await).1,
    }
}

/// Only the model's answer goes to stdout.
fn print(
    Answer { execution_id, status, reason, message, steps, final_output, usage, .. }: &Answer,
    options: &str,
) -> io::Result<()> {
    let log = &mut io::stderr().lock();
    for (step, number) in steps.iter().zip(1..) {
        let line = format!(
            "{number:3}. {} {}: {}",
            step.tool_id,
            excerpt(step.input.get(), 80),
            excerpt(step.error.as_deref().unwrap_or("ok"), 200)
        );
        writeln!(log, "{}", printable(&line))?;
    }
    let why = reason
        .zip(message.as_ref())
        .map(|(reason, message)| format!(" {}: {}", reason.as_str(), printable(message)));
    writeln!(
        log,
        "The run is {status}, after {} and {} tokens.{}",
        counted(steps.len(), "step"),
        usage.total_tokens,
        why.unwrap_or_default()
    )?;
    let first = match reason {
        Some(Reason::ApprovalRequired) => Some("Answer it (`toolgate approvals list`), and then"),
        Some(Reason::OutcomeUncertain) => {
            Some("Resolve it (`toolgate ledger list --state uncertain`), and then")
        }
        Some(Reason::Cancelled | Reason::ModelRequestFailed | Reason::LedgerUnavailable) => {
            Some("To go on")
        }
        _ => None,
    };
    first.into_iter().try_for_each(|first| {
        writeln!(log, "{first}: toolgate run --resume {}{options}", shell_word(execution_id))
    })?;
    final_output
        .iter()
        .flat_map(|output| output.lines())
        .try_for_each(|line| writeln!(io::stdout(), "{}", printable(&line.replace('\t', "    "))))
}
