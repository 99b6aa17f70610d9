//! Parses toolgate's configuration into checked settings.
//!
//! A configuration is a set of [`Document`]s, which are treated as a compiler's input: reading goes
//! on after a problem, so that one pass reports them all, each with its place and a way out.
//!
//! [`parse`] takes documents from memory, with an [`Environment`] for the variables and files that
//! they refer to. [`load`] takes them from a deployment's folder, and is otherwise the same parser.
//! Each table's keys are declared once, and both the parser and [`json_schema`] use the
//! declaration.
//!
//! | Module | Job |
//! |---|---|
//! | `file_source` | Finds, reads and watches files. All the crate's I/O is here |
//! | `parser` | Turns a set of documents into a [`Config`] |
//! | `reader` | Reads one document's values, and has the `keys!` macro that declares a table |
//! | `gateway`, `namespace`, `policies`, `agents` | Each kind of document's keys and settings |

mod agents;
mod caller;
mod config;
mod diagnostic;
mod document;
mod endpoint;
mod environment;
mod file_source;
mod folders;
mod gateway;
mod names;
mod namespace;
mod oauth;
mod parser;
mod pattern;
mod policies;
mod program;
mod reader;
mod sandbox;
mod schema;
mod signing;

pub use agents::{
    AGENT_PREFIX, Agent, AgentPlan, CallPattern, EvalCase, Expectations, ModelSettings,
    RecordedResult, ScriptedTurn, Strategy, TraceLevel,
};
pub use caller::{CallerText, CallerValue, CallerValues, GATEWAY_NAME, spelling};
pub use config::{Config, Loaded, Purpose};
pub use diagnostic::{Diagnostic, Place, Severity};
pub use document::{Document, DocumentKind};
pub use endpoint::{HttpEndpoint, secret_header};
pub use environment::{Environment, MemoryEnvironment};
pub use file_source::suggestion::{SUGGESTION_FILE, SUGGESTION_HEADING, is_suggestion};
pub use file_source::{
    FileWatcher, Fingerprint, HostEnvironment, Inventory, files, load, load_with_namespace,
    load_with_policies, load_with_suggestion, main_file, memory, read_evals, read_script,
    read_text, read_text_up_to, reload,
};
pub use folders::may_name_folder;
pub use gateway::Gateway;
pub use gateway::admin::{Admin, Role, Visibility};
pub use gateway::approvals::Approvals;
pub use gateway::auth::{ALGORITHMS, SignOnSettings};
pub use gateway::checks::{AuthzenNames, Check};
pub use gateway::clients::ClientSettings;
pub use gateway::guard::GuardSettings;
pub use gateway::limits::Limits;
pub use gateway::network::{Network, Tls};
pub use gateway::notifications::{Destination, MessageFormat, Receiver, Topic};
pub use gateway::principals::{Account, LOCAL_PRINCIPAL, Principals};
pub use gateway::records::{ArtifactSettings, Capture, HeadSchedule, LedgerSigning};
pub use gateway::stores::Stores;
pub use gateway::telemetry::{Collector, OtlpProtocol, Telemetry};
pub use gateway::undo::UndoSettings;
pub use names::{NAME_RULE, RESERVED_PREFIX, SEPARATOR, is_valid_name};
pub use namespace::account::{AccountKind, AccountSettings};
pub use namespace::command::{CommandTool, Commands, Piece, WordGroup};
pub use namespace::delegation::{CallerSettings, NoCredential, OwnPath, PerPrincipal, Signing};
pub use namespace::handoff::{ArgumentSource, Handoff};
pub use namespace::lifecycle::Lifecycle;
pub use namespace::local_paths::LocalPaths;
pub use namespace::mcp::{Isolation, Mcp, McpTransport};
pub use namespace::openapi::{
    AgentkitLevel, Credential, OpenApi, Operation, OperationFilter, Spec,
};
pub use namespace::resilience::{BreakerSettings, Canary};
pub use namespace::tools::{FixedArgument, ToolRule, ToolSettings};
pub use namespace::upstream::UpstreamSource;
pub use namespace::{ArgumentMode, Namespace, OnDrift};
pub use oauth::{GrantType, OAuth, RedirectHost, ResourceIndicator};
pub use parser::parse;
pub use pattern::NamePattern;
pub use policies::{EarlierExchange, Policies, PolicyOrigin, PolicyTest};
pub use program::Program;
pub use reader::{is_variable_name, nearest};
pub use sandbox::Sandbox;
pub use schema::json_schema;
pub use signing::SigningSecret;
