//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};
use toolgate_catalog::Endpoint;
use toolgate_config::{Config, LOCAL_PRINCIPAL, Namespace};
use toolgate_ops::approvals::ApprovalScope;
use toolgate_ops::namespaces::{with_fallbacks, within_contract};
use toolgate_policy::Principal;
use toolgate_server::Requester;

use crate::commands::{
    AcceptArgs, AddArgs, ConnectArgs, ConsoleArgs, DisconnectArgs, EvalArgs, HookArgs, ImportArgs,
    KeysCommand, LedgerCommand, LoginArgs, RemoveArgs, RunArgs, TraceCommand,
};
use crate::error::Error;

/// An MCP gateway that governs and records every tool call
#[derive(Debug, Parser)]
#[command(name = "toolgate", version)]
pub struct Cli {
    /// The configuration file, or its folder
    #[arg(short, long, global = true, value_name = "FILE", default_value = "gateway.toml")]
    #[arg(env = "TOOLGATE_CONFIG", hide_env_values = true, display_order = 100)]
    pub config: PathBuf,
    #[command(flatten)]
    pub log: LogArgs,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Debug, clap::Args)]
pub struct LogArgs {
    /// How much to log [default: info for serve and stdio, else error]
    #[arg(long, global = true, value_name = "LEVEL", ignore_case = true, display_order = 101)]
    #[arg(env = "TOOLGATE_LOG", hide_env_values = true)]
    pub log_level: Option<LogLevel>,
    /// How to write logs
    #[arg(long, global = true, value_name = "FORMAT", ignore_case = true, display_order = 102)]
    #[arg(env = "TOOLGATE_LOG_FORMAT", hide_env_values = true, default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum LogLevel {
    Off,
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Serve clients over HTTP (the default)
    Serve,
    /// Serve one client over stdin and stdout
    Stdio {
        #[command(flatten)]
        client: ClientArgs,
        /// Take --config as relative to the nearest project whose file has this entry
        #[arg(long, value_name = "NAME")]
        project_entry: Option<String>,
    },
    /// Answer a client's hook event on stdin, to govern its own shell, file and web tools
    Hook(HookArgs),
    /// Begin a deployment, with a policy that suits most
    Init(FormatArgs),
    /// Make namespaces of the servers in a client's configuration
    Import(ImportArgs),
    /// Print or write the entry that points a client here
    Connect(ConnectArgs),
    /// Put a client's own entries back
    Disconnect(DisconnectArgs),
    /// Show what is running, down, withheld, waiting or stopped
    Status(FormatArgs),
    /// Say where each upstream breaks, and what to do
    Doctor {
        /// Only these namespaces
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        format: FormatArgs,
    },
    /// Open the web console, with or without a running `serve`
    Console(ConsoleArgs),
    /// Add a namespace for an OpenAPI service or an MCP server
    Add(Box<AddArgs>),
    /// Take a namespace out, with its pins and credentials
    Remove(RemoveArgs),
    /// Make, list and revoke the keys of callers and operators
    #[command(subcommand)]
    Keys(KeysCommand),
    /// Authorize the gateway at an upstream by OAuth, or give it a token from stdin
    Login(LoginArgs),
    /// List the upstream accounts, or encrypt them under a new key
    #[command(subcommand)]
    Accounts(crate::commands::AccountsCommand),
    /// Check every file, offline, and report all problems
    Check {
        /// Fail on warnings too
        #[arg(long)]
        strict: bool,
        /// Also start the upstreams, call each OpenAPI read with its examples, and check the
        /// answers
        #[arg(long)]
        live: bool,
        #[command(flatten)]
        format: FormatArgs,
    },
    /// List the tools that clients get, and those that are withheld
    Tools {
        #[command(flatten)]
        client: ClientArgs,
        #[command(flatten)]
        groups: GroupArgs,
        #[command(flatten)]
        format: FormatArgs,
    },
    /// Make one governed call
    Call(CallArgs),
    /// Drive a model under an agent contract
    Run(RunArgs),
    /// Check how agents behave, or draft a case from a run
    Eval(EvalArgs),
    /// Pin the namespaces that have no pins, check for drift, or accept it
    Lock(LockArgs),
    /// Try a policy on its cases or on calls, draft one, or show who may call what
    Policy(PolicyArgs),
    /// List and answer requests for approval
    #[command(subcommand)]
    Approvals(ApprovalsCommand),
    /// Try the destinations of notifications
    #[command(subcommand)]
    Notifications(crate::commands::NotificationsCommand),
    /// Stop a tool, a namespace or a principal at once; with no name, list what is stopped
    Suspend(SuspendArgs),
    /// Lift a suspension
    Resume {
        kind: SuspensionKind,
        name: String,
        #[command(flatten)]
        operator: OperatorArgs,
    },
    /// Suspend a principal, and remove its keys, sessions, clients, approvals and accounts
    Offboard(crate::commands::OffboardArgs),
    /// Go on without files or a database that are gone
    Accept(AcceptArgs),
    /// Put back the files that a run or a call has changed
    Undo(crate::commands::UndoArgs),
    /// Sum up what was changed, asked, refused and never used; by default, today
    Report(crate::commands::ReportArgs),
    /// Read, verify or add to the record of calls
    #[command(subcommand)]
    Ledger(LedgerCommand),
    /// Show what happened in a call or a run
    #[command(subcommand)]
    Trace(TraceCommand),
    /// Print a script that completes commands in a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct FormatArgs {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Debug, clap::Args)]
pub struct CallArgs {
    /// The tool's name, as `toolgate tools` shows it
    pub tool: String,
    /// The arguments, as a JSON object; `-` reads them from stdin
    #[arg(long, value_name = "JSON", default_value = "{}")]
    pub args: String,
    /// The run to record the call under
    #[arg(long)]
    pub run: Option<String>,
    /// The same key and arguments return the recorded result, and run nothing again
    #[arg(long, value_name = "KEY")]
    pub idempotency_key: Option<String>,
    /// The id of the call that this one undoes; see `ledger changes`
    #[arg(long, value_name = "ID")]
    pub compensates: Option<String>,
    #[command(flatten)]
    pub client: ClientArgs,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Debug, clap::Args)]
pub struct LockArgs {
    /// Change nothing, and fail unless every upstream matches its pins
    #[arg(long)]
    pub check: bool,
    #[command(flatten)]
    pub format: FormatArgs,
    #[command(subcommand)]
    pub command: Option<LockCommand>,
}

#[derive(Debug, Subcommand)]
pub enum LockCommand {
    /// Show how each definition differs from its pin
    Diff {
        /// Only these tools or namespaces
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
    /// Pin the changes that were shown
    Approve {
        /// A tool, or a namespace for all of its changes; NAME@HASH for just that version
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        operator: OperatorArgs,
    },
}

#[derive(Debug, Clone, clap::Args)]
pub struct PrincipalArgs {
    /// The principal to act as
    #[arg(long, value_name = "NAME", default_value = LOCAL_PRINCIPAL)]
    principal: String,
}

impl PrincipalArgs {
    pub fn name(&self) -> &str {
        &self.principal
    }

    pub fn principal<'a>(&self, config: &'a Config) -> Result<&'a Principal, Error> {
        let unknown =
            || Error::Usage(format!("gateway.toml has no `[principals.{}]`", self.principal));
        config.gateway.principals.named(&self.principal).map(AsRef::as_ref).ok_or_else(unknown)
    }
}

#[derive(Debug, clap::Args)]
pub struct GroupArgs {
    /// A group to count the principal in, in place of those that its provider last named; may be
    /// repeated, or be '' for none
    #[arg(long = "group", value_name = "GROUP")]
    pub given: Option<Vec<String>>,
}

#[derive(Debug, clap::Args)]
pub struct ClientArgs {
    #[command(flatten)]
    pub caller: PrincipalArgs,
    /// Only this namespace, without its prefix
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Only what this agent's contract allows
    #[arg(long, value_name = "NAME", conflicts_with = "namespace")]
    agent: Option<String>,
    /// List the search tools in place of all others [default: as gateway.toml says]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    search: Option<bool>,
}

impl ClientArgs {
    pub fn is_for_one_namespace(&self) -> bool {
        self.namespace.is_some()
    }

    pub fn requester(&self, config: &Config) -> Result<Requester, Error> {
        let endpoint = self.endpoint(config)?;
        Ok(Requester { principal: self.caller.principal(config)?.name.as_str().into(), endpoint })
    }

    pub fn endpoint(&self, config: &Config) -> Result<Endpoint, Error> {
        if let Some(name) = self.namespace.as_ref().filter(|name| config.namespace(name).is_none())
        {
            return Err(Error::Usage(format!("--namespace: there is no namespaces/{name}.toml")));
        }
        if let Some(name) = self.agent.as_ref().filter(|name| config.agent(name).is_none()) {
            return Err(Error::Usage(format!("--agent: there is no agents/{name}.agent.yaml")));
        }
        if !config.gateway.principals.may_act_as(&self.caller.principal, self.agent.as_ref()) {
            return Err(Error::Usage(format!(
                "`{}` is confined to its `agents`; name one of them with --agent",
                self.caller.principal
            )));
        }
        Ok(Endpoint {
            namespace: self.namespace.clone(),
            search: self.search,
            agents: Vec::from_iter(self.agent.clone()),
            is_driven: false,
        })
    }

    /// The namespaces that can be reached from the endpoint, and so need starting.
    pub fn reaches(&self, config: &Config) -> impl Fn(&Namespace) -> bool + use<> {
        let only = self
            .namespace
            .as_ref()
            .map(|only| with_fallbacks(config, &|namespace| namespace.name == *only));
        let of_agent = self.agent.as_ref().map(|name| within_contract(config, name));
        move |namespace| {
            only.as_ref().is_none_or(|only| only(namespace))
                && of_agent.as_ref().is_none_or(|own| own(namespace))
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct OperatorArgs {
    /// The name to record as the one who decided [default: $USER]
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
}

impl OperatorArgs {
    pub fn identity(&self) -> toolgate_ops::Operator {
        let name = self.by.clone().or_else(|| std::env::var("USER").ok());
        toolgate_ops::Operator::local(name.as_deref())
    }

    pub fn name(&self) -> String {
        self.identity().name
    }
}

#[derive(Debug, clap::Args)]
pub struct PolicyArgs {
    /// A folder of draft policy files, in place of policies/
    #[arg(long, global = true, value_name = "DIR")]
    pub policies: Option<PathBuf>,
    #[command(flatten)]
    pub format: FormatArgs,
    #[command(subcommand)]
    pub command: PolicyCommand,
}

#[derive(Debug, Subcommand)]
pub enum PolicyCommand {
    /// Show who may call what
    Access(crate::commands::AccessArgs),
    /// Draft a policy that denies each group what it has never used
    Suggest(crate::commands::SuggestArgs),
    /// Run the [[test]] cases
    Test {
        /// Also fail if some rule decides no case
        #[arg(long)]
        strict: bool,
    },
    /// Show why a call would get its answer
    Explain(ExplainArgs),
    /// Show which past calls would be decided differently
    Replay {
        /// Only the calls from this time on, such as 7d or 2026-01-31. What earlier ones spent
        /// of limits still counts
        #[arg(long, value_name = "TIME", value_parser = toolgate_store::parse_time)]
        since: Option<std::time::SystemTime>,
        /// Fail if any would
        #[arg(long)]
        strict: bool,
    },
}

#[derive(Debug, clap::Args)]
pub struct ExplainArgs {
    pub tool: String,
    /// The arguments, as a JSON object; `-` reads them from stdin
    #[arg(long, value_name = "JSON", default_value = "{}")]
    pub args: String,
    #[command(flatten)]
    pub caller: PrincipalArgs,
    #[command(flatten)]
    pub groups: GroupArgs,
    /// The client, as NAME/VERSION
    #[arg(long)]
    pub client: Option<String>,
    /// A run whose labels and memory count
    #[arg(long)]
    pub run: Option<String>,
    /// A label or a trait to count as gathered; may be repeated
    #[arg(long = "label", value_name = "LABEL")]
    pub labels: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub enum ApprovalsCommand {
    /// List the open requests
    List {
        /// Also the rulings that are still in force
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        format: FormatArgs,
    },
    /// Go through the open requests at a terminal, and answer each
    Answer(OperatorArgs),
    /// Let the call pass, once
    ///
    /// A rule with `approvers` or a `quorum` needs your own key or token in TOOLGATE_OPERATOR_KEY.
    Approve {
        #[command(flatten)]
        args: RulingArgs,
        /// Let further calls pass too: `run`, `always`, or a time such as `1h`
        #[arg(long = "for", value_name = "REACH")]
        scope: Option<ApprovalScope>,
    },
    /// Refuse the call, or take back an approval
    Reject {
        #[command(flatten)]
        args: RulingArgs,
        /// Why, for the model and the ledger
        #[arg(long)]
        reason: Option<String>,
    },
}

#[derive(Debug, clap::Args)]
pub struct RulingArgs {
    pub id: String,
    #[command(flatten)]
    pub operator: OperatorArgs,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Debug, clap::Args)]
pub struct SuspendArgs {
    #[arg(requires = "name")]
    pub kind: Option<SuspensionKind>,
    pub name: Option<String>,
    /// Why, for the ledger
    #[arg(long)]
    pub reason: Option<String>,
    #[command(flatten)]
    pub operator: OperatorArgs,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum SuspensionKind {
    Tool,
    Namespace,
    Principal,
}
