//! `eval` and `eval draft`.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;
use tokio_util::sync::CancellationToken;
use toolgate_agent::eval::{self, EvalReport, RecordedUpstreams};
use toolgate_agent::{Model, RunRequest};
use toolgate_catalog::{Builtin, Catalog, Lock, LockFile};
use toolgate_config::{AGENT_PREFIX, Config, Diagnostic, EvalCase, Purpose, Severity, read_evals};
use toolgate_ops::namespaces::within_contract;
use toolgate_wire::text::printable;
use ulid::Ulid;

use super::run::ModelArgs;
use super::{CommandResult, Verdict, verdict_after_output};
use crate::args::FormatArgs;
use crate::error::Error;
use crate::logging::Logs;
use crate::process::{with_adapters, with_engine, with_store};
use crate::signals::Signals;

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct EvalArgs {
    /// Cases, or folders of them [default: evals/ beside gateway.toml]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Ask the real model, in place of each case's `turns`
    #[arg(long)]
    no_script: bool,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    format: FormatArgs,
    #[command(subcommand)]
    command: Option<EvalCommand>,
}

#[derive(Debug, clap::Subcommand)]
enum EvalCommand {
    /// Print a case that repeats a recorded run
    Draft {
        #[arg(value_name = "RUN_ID")]
        run: String,
        /// The contract to test [default: the run's own]
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        /// For a run whose name several principals have used
        #[arg(long, value_name = "NAME")]
        principal: Option<String>,
    },
}

pub fn eval(config: &Arc<Config>, args: EvalArgs, logs: &Logs) -> CommandResult {
    let lock = LockFile::new(&config.gateway.lock).read()?;
    if let Some(EvalCommand::Draft { run, agent, principal }) = args.command {
        if args.format.json {
            return Err(Error::Usage("a draft is always YAML; leave out --json".into()));
        }
        let catalog = Catalog::build(config, &lock, &HashMap::new(), &Catalog::default());
        let case = with_store(config, async |store| {
            Ok(eval::draft(store, &catalog, run.trim(), principal, agent).await?)
        })?;
        return Ok(io::stdout().write_all(case.as_bytes()).map(|()| Verdict::Good)?);
    }
    let (cases, problems) = read_cases(config, &args.paths);
    logs.report(&problems);
    if problems.iter().any(|problem| problem.severity == Severity::Error) {
        return Ok(Verdict::Bad);
    }
    if cases.is_empty() {
        return Err(Error::NotFound(
            "there is no case; `toolgate eval draft RUN_ID > evals/NAME.eval.yaml` makes one"
                .into(),
        ));
    }
    let mut reports = Vec::new();
    for case in &cases {
        let began = Instant::now();
        let failures = run_case(config, &lock, case, &args)?;
        let failures =
            failures.iter().map(|failure| config.secrets.redact(failure).into_owned()).collect();
        reports.push(EvalReport {
            name: case.name.clone(),
            agent: case.agent.0.clone(),
            time: began.elapsed(),
            failures,
        });
    }
    if let Some(file) = args.junit {
        std::fs::write(&file, eval::junit(&reports))
            .map_err(|error| Error::NotEdited { file, cause: error.to_string() })?;
    }
    verdict_after_output(
        Verdict::good_if(reports.iter().all(|report| report.failures.is_empty())),
        print(&reports, args.format),
    )
}

/// Reads the cases at `paths`, or those in `evals/` if no path is given.
pub fn read_cases(config: &Config, paths: &[PathBuf]) -> (Vec<EvalCase>, Vec<Diagnostic>) {
    let usual =
        Vec::from_iter(Some(config.gateway.folder.join("evals")).filter(|folder| folder.exists()));
    let (cases, mut problems) = read_evals(if paths.is_empty() { &usual } else { paths });
    let unknown_agents =
        cases.iter().map(|case| &case.agent).filter(|(name, _)| config.agent(name).is_none());
    problems.extend(unknown_agents.map(|(name, place)| {
        Diagnostic::error(format!("there is no agents/{name}.agent.yaml")).at(place)
    }));
    (cases, problems)
}

/// Returns the ways in which the case fails.
fn run_case(
    config: &Arc<Config>,
    lock: &Lock,
    case: &EvalCase,
    args: &EvalArgs,
) -> Result<Vec<String>, Error> {
    if config.gateway.principals.named(&case.principal).is_none() {
        return Ok(vec![format!("gateway.toml has no `[principals.{}]`", case.principal)]);
    }
    let settings = args.model.settings(config);
    let (agent, _) = &case.agent;
    let model = match &case.turns {
        Some(turns) if !args.no_script => Model::scripted(settings, turns.clone()),
        _ => Model::new(settings)?,
    };
    let request = RunRequest {
        id: Ulid::generate().to_string(),
        principal: case.principal.as_str().into(),
        agent: Some(agent.clone()),
        input: Some(case.input.clone()),
        model,
        cancel: CancellationToken::new(),
        pause: CancellationToken::new(),
    };
    let run = async |engine: &Arc<_>, store: &_, mut signals: Signals| {
        let running = eval::run_case(engine, store, case, &request);
        Ok::<_, Error>(signals.cancelling(&request.cancel, running).await?)
    };
    let mut failures = Vec::new();
    let result = match &case.results {
        Some(results) => {
            let mut isolated = toolgate_config::load(&config.gateway.file, Purpose::Check).config;
            let state = tempfile::tempdir().map_err(Error::Process)?;
            let upstreams = RecordedUpstreams::new(&mut isolated, lock, results, state.path());
            let result = with_adapters(&Arc::new(isolated), upstreams.adapters(), run);
            failures = upstreams.misses();
            result
        }
        None if !config.gateway.is_state_known => {
            return Ok(vec!["gateway.toml needs a variable that is not set".into()]);
        }
        None => with_engine(config, within_contract(config, agent), run),
    };
    match result {
        _ if request.cancel.is_cancelled() => Err(Error::Interrupted),
        Ok(result) => {
            failures.extend(eval::judge(&case.expect, &result, &known_names(config)?));
            Ok(failures)
        }
        Err(Error::Run(why)) => Ok(vec![why.to_string()]),
        Err(error) => Err(error),
    }
}

/// The names of all tools. The lock is read again, as a live case may have added to it.
fn known_names(config: &Config) -> Result<Vec<String>, Error> {
    let catalog = Catalog::build(
        config,
        &LockFile::new(&config.gateway.lock).read()?,
        &HashMap::new(),
        &Catalog::default(),
    );
    let agents = config.agents.iter().map(|agent| format!("{AGENT_PREFIX}{}", agent.name));
    Ok(catalog
        .listed()
        .iter()
        .map(|tool| tool.name.clone())
        .chain(agents)
        .chain([Builtin::ReadArtifact.name().into()])
        .collect())
}

fn print(reports: &[EvalReport], format: FormatArgs) -> io::Result<()> {
    let out = &mut io::stdout().lock();
    let failed = reports.iter().filter(|report| !report.failures.is_empty()).count();
    if format.json {
        let cases = reports.iter().map(|report| {
            let EvalReport { name, agent, failures, .. } = report;
            json!({ "name": name, "agent": agent, "ok": failures.is_empty(), "failures": failures })
        });
        return writeln!(out, "{}", json!({ "ok": failed == 0, "cases": Vec::from_iter(cases) }));
    }
    for EvalReport { name, failures, .. } in reports {
        writeln!(out, "{} {}", if failures.is_empty() { "✓" } else { "✗" }, printable(name))?;
        failures.iter().try_for_each(|failure| writeln!(out, "    {}", printable(failure)))?;
    }
    writeln!(out, "Cases: {} passed, {failed} failed.", reports.len() - failed)
}
