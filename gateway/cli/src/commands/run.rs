//! `run`: drives a model under a contract.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use toolgate_agent::{Model, RunRequest, RunResult, StopReason};
use toolgate_config::{Config, HttpEndpoint, LOCAL_PRINCIPAL, ModelSettings};
use toolgate_ops::namespaces::within_contract;
use toolgate_wire::text::{excerpt, printable};
use ulid::Ulid;

use super::call::read_json;
use super::{CommandResult, Verdict, verdict_after_output};
use crate::args::{FormatArgs, PrincipalArgs};
use crate::error::Error;
use crate::output::{counted, shell_word};
use crate::process::with_engine;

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
    caller: PrincipalArgs,
    #[command(flatten)]
    format: FormatArgs,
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
            let endpoint = HttpEndpoint { url, headers: Default::default(), ca_file: None };
            settings.endpoint = Some(endpoint);
            settings.script = None;
        }
        settings
    }
}

impl RunArgs {
    /// The options that a command to resume the run must repeat, each after a space.
    fn options_to_repeat(&self, principal: &str) -> String {
        let options = [
            ("script", self.script.as_ref().map(|file| file.display().to_string())),
            ("model", self.model.model.clone()),
            ("model-url", self.model.model_url.as_ref().map(ToString::to_string)),
            ("principal", (principal != LOCAL_PRINCIPAL).then(|| principal.to_owned())),
        ];
        let given = options.into_iter().filter_map(|(option, value)| Some((option, value?)));
        given.map(|(option, value)| format!(" --{option} {}", shell_word(&value))).collect()
    }
}

pub fn run(config: &Arc<Config>, args: RunArgs) -> CommandResult {
    if let Some(name) = args.agent.as_ref().filter(|name| config.agent(name).is_none()) {
        return Err(Error::Usage(format!("--agent: there is no agents/{name}.agent.yaml")));
    }
    let principal = args.caller.principal(config)?.name.as_str();
    let options = args.options_to_repeat(principal);
    let RunArgs { agent, input, resume, script, model, format, .. } = args;
    let settings = model.settings(config);
    let reaches = agent.as_ref().map(|name| within_contract(config, name));
    let input = match resume {
        Some(_) => None,
        None => Some(read_json("--input", input.unwrap_or("{}".into()))?),
    };
    let request = RunRequest {
        input,
        id: resume.map_or_else(|| Ulid::generate().to_string(), |id| id.trim().into()),
        principal: principal.into(),
        model: Model::new(ModelSettings { script: script.or(settings.script), ..settings })?,
        cancel: CancellationToken::new(),
        pause: CancellationToken::new(),
        agent,
    };
    // The id is printed at once, since a run that crashes is resumed by it.
    let _ = writeln!(io::stderr(), "Run {}", printable(&request.id));
    let wanted = move |namespace: &_| reaches.as_ref().is_none_or(|reaches| reaches(namespace));
    let result = with_engine(config, wanted, async |engine, store, mut signals| {
        Ok(signals
            .cancelling(&request.cancel, toolgate_agent::run(engine, store, &request))
            .await?)
    })?;
    let written = if format.json {
        writeln!(io::stdout(), "{}", result.to_json())
    } else {
        print(&result, &options)
    };
    verdict_after_output(Verdict::good_if(result.reason.is_none()), written)
}

/// Only the model's answer goes to stdout.
fn print(
    RunResult { execution_id, status, reason, message, steps, final_output, usage, .. }: &RunResult,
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
        "The run is {}, after {} and {} tokens.{}",
        status.as_str(),
        counted(steps.len(), "step"),
        usage.total_tokens,
        why.unwrap_or_default()
    )?;
    let advice = match reason {
        Some(StopReason::ApprovalRequired) => {
            Some("Answer it (`toolgate approvals list`), and then")
        }
        Some(StopReason::OutcomeUncertain) => {
            Some("Resolve it (`toolgate ledger list --state uncertain`), and then")
        }
        Some(
            StopReason::Cancelled | StopReason::ModelRequestFailed | StopReason::LedgerUnavailable,
        ) => Some("To go on"),
        _ => None,
    };
    if let Some(advice) = advice {
        writeln!(log, "{advice}: toolgate run --resume {}{options}", shell_word(execution_id))?;
    }
    for line in final_output.iter().flat_map(|output| output.lines()) {
        writeln!(io::stdout(), "{}", printable(&line.replace('\t', "    ")))?;
    }
    Ok(())
}
