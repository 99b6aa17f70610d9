//! Parses toolgate's configuration into checked settings.
//!
//! A configuration is a set of [`Document`]s, which are treated as a compiler's input: reading goes
//! on after a problem, so that one pass reports them all, each with its place and a way out.
//!
//! [`parse`] takes documents from memory, with an [`Environment`] for the variables and files that
//! they refer to. [`load`] takes them from a deployment's folder, and is otherwise the same parser.
//! Each table's keys are declared once, and both the parser and [`json_schema`] use the declaration.

mod admin;
mod agents;
mod approvals;
mod auth;
mod command;
mod config;
mod delegation;
mod diagnostic;
mod document;
mod endpoint;
mod environment;
mod exposure;
mod file_source;
mod gateway;
mod handoff;
mod lifecycle;
mod limits;
mod local_paths;
mod mcp;
mod names;
mod namespace;
mod network;
mod oauth;
mod openapi;
mod parser;
mod pattern;
mod policies;
mod principals;
mod program;
mod reader;
mod records;
mod resilience;
mod sandbox;
mod schema;
mod stores;
mod telemetry;
mod tools;
mod upstream;

pub use admin::{Admin, Role};
pub use agents::{
    AGENT_PREFIX, Agent, CallPattern, EvalCase, Expectations, ModelSettings, Plan, RecordedResult,
    ScriptedTurn, Strategy, TraceLevel,
};
pub use approvals::Approvals;
pub use auth::ALGORITHMS;
pub use command::{CommandTool, Commands, Piece, Words};
pub use config::{Config, Loaded, Purpose};
pub use delegation::{OwnCredentials, PerPrincipal};
pub use diagnostic::{Diagnostic, Place, Severity};
pub use document::{Document, DocumentKind};
pub use endpoint::HttpEndpoint;
pub use environment::{Environment, MemoryEnvironment};
pub use file_source::{
    FileWatcher, Fingerprint, HostEnvironment, Inventory, files, load, load_with_namespace,
    load_with_policies, main_file, memory, read_evals, read_script, read_text, read_text_up_to,
    reload,
};
pub use gateway::Gateway;
pub use handoff::{Handoff, Pick};
pub use lifecycle::Lifecycle;
pub use limits::Limits;
pub use local_paths::LocalPaths;
pub use mcp::{Endpoint, Isolation, Mcp};
pub use names::{NAME_RULE, RESERVED_PREFIX, SEPARATOR, is_valid_name};
pub use namespace::{Namespace, OnDrift};
pub use network::{Network, Tls};
pub use oauth::{Grant, OAuth};
pub use openapi::{Credential, Marking, OpenApi, Operation, OperationFilter, Spec};
pub use parser::parse;
pub use pattern::NamePattern;
pub use policies::{Case, Origin, Policies};
pub use principals::{Account, LOCAL_PRINCIPAL, Principals};
pub use program::Program;
pub use reader::nearest;
pub use records::{ArtifactSettings, Capture};
pub use resilience::{BreakerSettings, Canary};
pub use sandbox::Sandbox;
pub use schema::json_schema;
pub use stores::Stores;
pub use telemetry::{Collector, OtlpProtocol, Telemetry};
pub use tools::{ToolRule, ToolSettings};
pub use upstream::Source;
