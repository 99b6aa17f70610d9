//! `[mcp]`: an MCP server to start, or one to connect to.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use http::header::AUTHORIZATION;
use serde_json::{Value, json};
use toolgate_policy::Trust;
use toolgate_wire::{ClientCapabilities, Version};

use crate::endpoint::{Headers, read_caller_headers, split_headers};
use crate::folders::{Mention, may_name_folder, named_folder};
use crate::namespace::account::server_of;
use crate::namespace::delegation::{CredentialsIn, OwnCredentialKeys};
use crate::namespace::top_level_keys;
use crate::oauth::OAuthKeys;
use crate::program::{CommandLine, EnvVariables};
use crate::reader::types::{Choice, Count, Deferred, List, OneOf, Size, TableOf, Time};
use crate::reader::{Field, Keys, ValueType, keys};
use crate::{
    CallerSettings, Diagnostic, Gateway, HttpEndpoint, OAuth, PerPrincipal, Program, Sandbox,
};

keys! {
    /// An MCP server: either `command` or `url`.
    pub struct McpKeys<'a> {
        /// The program and its arguments.
        command: CommandLine,
        /// The child's variables.
        env: EnvVariables,
        /// The child also gets the gateway's variables, less the credentials of others.
        inherit_env: bool = false,
        /// The child's working folder.
        cwd: PathBuf,
        /// A server that asks for roots as it starts gets its callers'. By default, only with
        /// roots_may_widen.
        follow_roots: bool,
        /// The folders in `command` and `env` that a client's roots may take the place of. A child
        /// that is given any other folder is told of no roots.
        roots_may_widen: List<Mention>,
        /// A Streamable HTTP or HTTP+SSE endpoint.
        url: Uri,
        /// Sent with every request.
        headers: Headers,
        /// PEM certificates to trust besides the system's.
        ca_file: PathBuf,
        /// The version to speak.
        protocol: OneOf<Option<Version>> = None,
        /// The largest answer that is read.
        max_message: Size = 64 << 20,
        /// Who gets a child or session of their own.
        isolation: OneOf<Isolation> = Isolation::Auto,
        /// How many such children or sessions may run at once.
        max_instances: Count<1, 4096>,
        /// The questions that the server may put to a caller. By default, all that its trust
        /// allows.
        may_ask: MayAsk,
        /// How long a caller has to answer.
        input_timeout: Time = Duration::from_secs(300),
        /// Tells the server, as it lists its tools, that MCP Apps can be shown.
        apps: bool = false,
        /// Credentials for one principal, or under "*" for all others.
        principals: TableOf<OwnCredentialKeys<'a>>,
        oauth: OAuthKeys<'a>,
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mcp {
    pub endpoint: McpTransport,
    /// The protocol version to speak. `None` to detect it.
    pub protocol: Option<Version>,
    pub max_message_bytes: usize,
    /// The child gets the gateway's variables, and not only the usual few.
    pub inherits_env: bool,
    /// A server that asks for roots outside a call is given its callers', and not an empty list.
    pub follows_roots: bool,
    /// The folders in the child's arguments. They are its roots for a client that has none.
    pub own_folders: Vec<PathBuf>,
    pub isolation: Isolation,
    pub max_instances: usize,
    /// The questions that the server may put to a caller.
    pub may_ask: ClientCapabilities,
    /// How long a caller has to answer a question.
    pub input_timeout: Duration,
    /// The server is told that MCP Apps can be shown.
    pub shows_apps: bool,
    pub principals: PerPrincipal,
    pub oauth: Option<Arc<OAuth>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum McpTransport {
    Stdio(Program),
    Http(HttpEndpoint),
}

/// Who gets a connection of their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    /// Each principal, where there are several and the connection can keep state.
    Auto,
    Shared,
    Principal,
    Session,
}

impl Mcp {
    pub fn http_endpoint(&self) -> Option<&HttpEndpoint> {
        if let McpTransport::Http(endpoint) = &self.endpoint { Some(endpoint) } else { None }
    }

    /// What an account is bound to. See [`AccountSettings`](crate::AccountSettings).
    pub fn account_server(&self) -> String {
        server_of(self.http_endpoint())
    }

    /// The client capabilities that the server is shown outside any one caller's call.
    pub fn declared(&self) -> ClientCapabilities {
        self.may_ask
            | if self.shows_apps { ClientCapabilities::APPS } else { ClientCapabilities::NONE }
    }

    pub(crate) fn read(
        keys: McpKeys<'_>,
        gateway: &Gateway,
        trust: Trust,
        sandbox: Option<Arc<Sandbox>>,
    ) -> Option<Self> {
        let protocol = keys.protocol.read();
        let max_message_bytes = keys.max_message.read();
        let isolation = keys.isolation.read();
        let max_instances = keys.max_instances.read();
        let mut may_ask = read_may_ask(&keys, trust);
        // A sandbox has a list of its own.
        let inherits_env = keys.inherit_env.read() && sandbox.is_none();
        let clients_words = keys.roots_may_widen.read().unwrap_or_default();
        let follows_roots = keys.follow_roots.read().unwrap_or(keys.roots_may_widen.is_given());
        let input_timeout = keys.input_timeout.read();
        let shows_apps = keys.apps.read();
        let oauth = keys.oauth.read().map(|oauth| OAuth::read(oauth, gateway));
        let help = r#"put the arguments in `command`, as in `["npx", "-y", "some-server"]`"#;
        let misspelt =
            keys.key_check().misplaced(&["args"], help).below_top_level(top_level_keys()).run();

        let (endpoint, common) =
            read_endpoint(&keys, &misspelt, &clients_words, gateway, sandbox).unzip();
        let taken_in = match &endpoint {
            Some(McpTransport::Http(endpoint)) => CredentialsIn::Headers(Some(&endpoint.url)),
            _ if keys.command.is_given() => CredentialsIn::ServerEnv,
            _ => CredentialsIn::Headers(None),
        };
        let common = common.unwrap_or_default();
        let principals =
            PerPrincipal::read(keys.table, &keys.principals, common, taken_in, gateway);
        let endpoint = endpoint?;
        let mut own_folders = Vec::new();
        if let McpTransport::Stdio(program) = &endpoint {
            let environment = keys.table.reader.environment;
            let folder_in = |word: &String| named_folder(word, &program.cwd, environment);
            own_folders.extend(program.args.iter().filter_map(folder_in));
            // Servers put a client's roots in the place of the folders that they were given.
            let words = program.args.iter().chain(program.env.iter().map(|(_, value)| value));
            let mut operators_words = words.filter(|word| !clients_words.contains(word));
            if operators_words.any(|word| may_name_folder(word, &program.cwd, environment)) {
                may_ask = may_ask.without(ClientCapabilities::ROOTS);
            }
        }
        let oauth = effective_oauth(&keys, oauth, &endpoint, &principals);
        let is_personal = !principals.is_empty() || oauth.as_ref().is_some_and(OAuth::is_personal);
        // A connection that carries one caller's credentials cannot be shared.
        let isolation = match isolation {
            Isolation::Auto | Isolation::Shared if is_personal => Isolation::Principal,
            chosen => chosen,
        };
        let default_max_instances = match (isolation, &endpoint) {
            (Isolation::Auto, McpTransport::Http(_)) => 4096,
            (Isolation::Auto, McpTransport::Stdio(_)) => 256,
            (_, McpTransport::Http(_)) if is_personal => 1024,
            (Isolation::Principal, McpTransport::Stdio(_)) if is_personal => 256,
            _ => 16,
        };
        Some(Self {
            endpoint,
            protocol,
            max_message_bytes,
            inherits_env,
            follows_roots,
            own_folders,
            isolation,
            max_instances: max_instances.unwrap_or(default_max_instances),
            principals,
            oauth: oauth.map(Arc::new),
            may_ask,
            input_timeout,
            shows_apps,
        })
    }
}

fn read_endpoint(
    keys: &McpKeys<'_>,
    misspelt: &[&str],
    clients_words: &[String],
    gateway: &Gateway,
    sandbox: Option<Arc<Sandbox>>,
) -> Option<(McpTransport, CallerSettings)> {
    match (keys.command.field(), keys.url.field()) {
        (Some(command), None) => {
            let of_url = [keys.headers.field(), keys.ca_file.field(), keys.oauth.field()];
            report_beside(command, &of_url);
            Program::read(&keys.command, &keys.env, &keys.cwd, clients_words, gateway, sandbox)
                .map(|(program, personal)| (McpTransport::Stdio(program), personal))
        }
        (None, Some(url)) => {
            let of_command = [
                keys.env.field(),
                keys.inherit_env.key.field(),
                keys.cwd.field(),
                keys.roots_may_widen.field(),
            ];
            report_beside(url, &of_command);
            let is_reserved = |name: &str| name == "accept" || name.starts_with("mcp-");
            let (headers, personal) =
                split_headers(read_caller_headers(keys.headers.read(), is_reserved));
            let ca_file = keys.ca_file.read();
            let endpoint = HttpEndpoint { url: keys.url.read()?, headers, ca_file };
            let personal = CallerSettings { headers: personal, ..CallerSettings::default() };
            Some((McpTransport::Http(endpoint), personal))
        }
        (Some(_), Some(url)) => url.reject("cannot stand beside `command`", "keep one of the two"),
        (None, None) => {
            if !misspelt.contains(&keys.command.name()) && !misspelt.contains(&keys.url.name()) {
                let help = r#"add `command = ["PROGRAM", …]` or `url = "https://…"`"#;
                keys.table.report(Diagnostic::error("`[mcp]` names no server").help(help));
            }
            None
        }
    }
}

/// Reports each of `others` that is given, as it belongs to the other kind of endpoint.
fn report_beside(endpoint: Field<'_>, others: &[Option<Field<'_>>]) {
    let help = "`command` takes `env` and `cwd`; `url` takes `headers`, `ca_file` and `oauth`";
    for field in others.iter().flatten() {
        field.report_key(format!("`{}` does not go with `{}`", field.key, endpoint.key), help);
    }
}

/// A remote server with no other credentials can be logged in to, even without `[mcp.oauth]`.
fn effective_oauth(
    keys: &McpKeys<'_>,
    given: Option<OAuth>,
    endpoint: &McpTransport,
    principals: &PerPrincipal,
) -> Option<OAuth> {
    let McpTransport::Http(HttpEndpoint { headers, .. }) = endpoint else { return None };
    let has_authorization =
        headers.contains_key(AUTHORIZATION) || principals.common.sets_header(&AUTHORIZATION);
    if !has_authorization && !principals.has_entries() {
        return Some(given.unwrap_or_else(OAuth::implicit));
    }
    if given.is_some() {
        let problem = "cannot stand beside `principals` or an `Authorization` header";
        keys.oauth.report(problem, "keep one");
    }
    None
}

fn read_may_ask(keys: &McpKeys<'_>, trust: Trust) -> ClientCapabilities {
    let allowed = if trust == Trust::Untrusted {
        ClientCapabilities::ELICITATION
    } else {
        ClientCapabilities::QUESTIONS
    };
    let Some(elements) = keys.may_ask.read() else { return allowed };
    let mut chosen = ClientCapabilities::NONE;
    for element in elements {
        let Some(QuestionKind { name, ability }) = element.read() else { continue };
        if allowed.has(ability) {
            chosen = chosen | ability;
        } else {
            let problem = format!("has `{name}`, which no untrusted namespace may ask for");
            element.field.report(&problem, "remove it, or raise `trust`");
        }
    }
    chosen
}

/// The value of `may_ask`.
pub struct MayAsk;

impl<'a> ValueType<'a> for MayAsk {
    type Value = Vec<Deferred<'a, OneOf<QuestionKind>>>;

    fn read(field: Field<'a>) -> Option<Self::Value> {
        Some(field.elements(r#"["elicitation"]"#)?.into_iter().map(Deferred::new).collect())
    }

    fn schema() -> Value {
        json!({ "type": "array", "items": OneOf::<QuestionKind>::schema() })
    }
}

/// A kind of request that a server can send to its caller.
#[derive(Clone, Copy, PartialEq)]
pub struct QuestionKind {
    name: &'static str,
    ability: ClientCapabilities,
}

impl Choice for QuestionKind {
    fn choices() -> Vec<(&'static str, Self)> {
        let questions = [
            ("elicitation", ClientCapabilities::ELICITATION),
            ("sampling", ClientCapabilities::SAMPLING),
            ("roots", ClientCapabilities::ROOTS),
        ];
        questions.map(|(name, ability)| (name, Self { name, ability })).into()
    }
}

impl Choice for Isolation {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![
            ("auto", Self::Auto),
            ("shared", Self::Shared),
            ("principal", Self::Principal),
            ("session", Self::Session),
        ]
    }
}

/// `None` is `"auto"`.
impl Choice for Option<Version> {
    fn choices() -> Vec<(&'static str, Self)> {
        let versions = Version::ALL.map(|version| (version.as_str(), Some(version)));
        [("auto", None)].into_iter().chain(versions).collect()
    }
}
