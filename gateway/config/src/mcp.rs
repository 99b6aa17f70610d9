//! `[mcp]`: an MCP server to start, or one to connect to.

use std::sync::Arc;
use std::time::Duration;

use toolgate_policy::Trust;
use toolgate_wire::{Abilities, Version};

use crate::endpoint::{read_headers, read_url};
use crate::field::Field;
use crate::namespace::TOP_KEYS;
use crate::table::Table;
use crate::{Diagnostic, Gateway, HttpEndpoint, OAuth, PerPrincipal, Program, Sandbox};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mcp {
    pub endpoint: Endpoint,
    /// `None` to detect it.
    pub protocol: Option<Version>,
    pub max_message_bytes: usize,
    pub isolation: Isolation,
    pub max_instances: usize,
    /// The questions that it may put to a caller.
    pub may_ask: Abilities,
    /// How long a caller has to answer.
    pub input_timeout: Duration,
    /// It is told that MCP Apps can be shown.
    pub shows_apps: bool,
    pub principals: PerPrincipal,
    pub oauth: Option<Arc<OAuth>>,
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

const ISOLATIONS: [(&str, Isolation); 4] = [
    ("auto", Isolation::Auto),
    ("shared", Isolation::Shared),
    ("principal", Isolation::Principal),
    ("session", Isolation::Session),
];

const QUESTIONS: [(&str, Abilities); 3] = [
    ("elicitation", Abilities::ELICITATION),
    ("sampling", Abilities::SAMPLING),
    ("roots", Abilities::ROOTS),
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Endpoint {
    Stdio(Program),
    Http(HttpEndpoint),
}

impl Mcp {
    /// The capabilities that the server is shown when no one caller's are at hand.
    pub fn declared(&self) -> Abilities {
        self.may_ask | if self.shows_apps { Abilities::APPS } else { Abilities::NONE }
    }

    pub(crate) fn read(
        mut table: Table<'_>,
        gateway: &Gateway,
        trust: Trust,
        sandbox: Option<Arc<Sandbox>>,
    ) -> Option<Self> {
        let (command, env, cwd) = (table.take("command"), table.take("env"), table.take("cwd"));
        let (url, headers, ca_file) =
            (table.take("url"), table.take("headers"), table.take("ca_file"));
        let protocols: Vec<_> = [None].into_iter().chain(Version::ALL.map(Some)).collect();
        let protocol = table.take("protocol").and_then(|field| {
            field.one_of(&protocols, |version| version.map_or("auto", Version::as_str))
        });
        let max_message_bytes = table.take("max_message").and_then(Field::size);
        let isolation =
            table.take("isolation").and_then(|field| field.one_of(&ISOLATIONS, |(name, _)| name));
        let max_instances = table.take("max_instances").and_then(|field| field.count(4096));
        let may_ask = read_questions(table.take("may_ask"), trust);
        let input_timeout = table.take("input_timeout").and_then(Field::duration);
        let shows_apps = table.take("apps").and_then(Field::boolean).unwrap_or_default();
        let principals = PerPrincipal::read(table.take("principals"), command.is_some(), gateway);
        let oauth = table.take("oauth");
        let grant = oauth.and_then(Field::table).map(|table| OAuth::read(table, gateway));
        table.misplaced(
            &["args"],
            r#"put the arguments in `command`, as in `["npx", "-y", "some-server"]`"#,
        );
        let misspelt = table.finish(TOP_KEYS);

        let endpoint = match (command, url) {
            (Some(command), None) => {
                refuse_beside("command", [headers, ca_file, oauth]);
                Endpoint::Stdio(Program::read(command, env, cwd, gateway, sandbox)?)
            }
            (None, Some(url)) => {
                refuse_beside("url", [env, cwd]);
                let is_own = |name: &str| name == "accept" || name.starts_with("mcp-");
                let headers =
                    headers.and_then(Field::table).map(|table| read_headers(&table, is_own));
                let ca_file = ca_file.and_then(Field::path);
                let url = read_url(url)?;
                Endpoint::Http(HttpEndpoint { url, headers: headers.unwrap_or_default(), ca_file })
            }
            (Some(_), Some(url)) => {
                return url.reject("cannot stand beside `command`", "keep one of the two");
            }
            (None, None) if misspelt.iter().any(|key| ["command", "url"].contains(key)) => {
                return None;
            }
            (None, None) => {
                let problem = Diagnostic::error("`[mcp]` names no server")
                    .help("add `command = [\"PROGRAM\", …]` or `url = \"https://…\"`");
                table.reader.report(problem.at(&table.place()));
                return None;
            }
        };
        let oauth = settle_oauth(oauth.zip(grant), &endpoint, &principals, gateway).map(Arc::new);
        let is_personal =
            !principals.is_empty() || oauth.as_ref().is_some_and(|oauth| oauth.is_personal());
        let isolation = match isolation.map_or(Isolation::Auto, |(_, kind)| kind) {
            Isolation::Auto | Isolation::Shared if is_personal => Isolation::Principal,
            chosen => chosen,
        };
        let usual_instances = match (isolation, url) {
            (Isolation::Auto, Some(_)) => 4096,
            (Isolation::Auto, None) => 256,
            (_, Some(_)) if is_personal => 1024,
            _ => 16,
        };
        Some(Self {
            endpoint,
            protocol: protocol.flatten(),
            max_message_bytes: max_message_bytes.unwrap_or(64 << 20),
            isolation,
            max_instances: max_instances.unwrap_or(usual_instances),
            principals,
            oauth,
            may_ask,
            input_timeout: input_timeout.unwrap_or(Duration::from_secs(300)),
            shows_apps,
        })
    }
}

fn settle_oauth(
    given: Option<(Field<'_>, OAuth)>,
    endpoint: &Endpoint,
    principals: &PerPrincipal,
    gateway: &Gateway,
) -> Option<OAuth> {
    let Endpoint::Http(HttpEndpoint { headers, .. }) = endpoint else { return None };
    match (given, headers.contains_key(http::header::AUTHORIZATION) || !principals.is_empty()) {
        (None, has_other) => (!has_other).then(|| OAuth::implicit(gateway)),
        (Some((field, _)), true) => field
            .reject("cannot stand beside `principals` or an `Authorization` header", "keep one"),
        (Some((_, oauth)), false) => Some(oauth),
    }
}

fn read_questions(field: Option<Field<'_>>, trust: Trust) -> Abilities {
    let allowed =
        if trust == Trust::Untrusted { Abilities::ELICITATION } else { Abilities::QUESTIONS };
    let question = |field: Field<'_>| match field.one_of(&QUESTIONS, |(name, _)| name)? {
        (_, ability) if allowed.has(ability) => Some(ability),
        (name, _) => field.reject(
            &format!("has `{name}`, which no untrusted namespace may ask for"),
            "remove it, or raise `trust`",
        ),
    };
    match field.and_then(|field| field.elements(r#"["elicitation"]"#)) {
        Some(listed) => {
            listed.into_iter().filter_map(question).fold(Abilities::NONE, |all, one| all | one)
        }
        None => allowed,
    }
}

fn refuse_beside<'a>(kind: &str, fields: impl IntoIterator<Item = Option<Field<'a>>>) {
    for field in fields.into_iter().flatten() {
        let problem = Diagnostic::error(format!("`{}` does not go with `{kind}`", field.key))
            .help("`command` takes `env` and `cwd`; `url` takes `headers`, `ca_file` and `oauth`");
        field.reader.report(problem.at(&field.key_place()));
    }
}
