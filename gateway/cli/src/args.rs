//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};

/// An MCP gateway that governs and records every tool call
#[derive(Debug, Parser)]
#[command(name = "toolgate", version)]
pub struct Args {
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
    Stdio,
    /// Check every file, offline, and report all problems
    Check(Format),
    /// List the tools that clients get, and those that are withheld
    Tools(Format),
    /// Make one governed call
    Call(CallArgs),
    /// Pin the namespaces that have no pins, check for drift, or accept it
    Lock(LockArgs),
    /// Read or verify the record of calls
    #[command(subcommand)]
    Ledger(LedgerCommand),
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Format {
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
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, clap::Args)]
pub struct LockArgs {
    /// Change nothing, and fail unless every upstream matches its pins
    #[arg(long)]
    pub check: bool,
    #[command(flatten)]
    pub format: Format,
    #[command(subcommand)]
    pub command: Option<LockCommand>,
}

#[derive(Debug, Subcommand)]
pub enum LockCommand {
    /// Pin tools as their upstreams describe them now
    Approve {
        /// A tool, or a namespace for all of its changes
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
}

#[derive(Debug, Subcommand)]
pub enum LedgerCommand {
    /// List the latest calls, oldest first
    List {
        /// How many; 0 for all
        #[arg(long, default_value_t = 50)]
        limit: u32,
        #[command(flatten)]
        format: Format,
    },
    /// Check that no entry has been edited, removed or reordered
    Verify(Format),
}
