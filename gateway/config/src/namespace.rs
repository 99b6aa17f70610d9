//! `namespaces/NAME.toml`: one upstream, and how far it is trusted.

use std::sync::Arc;
use std::time::Duration;

use toolgate_core::Secrets;
use toolgate_policy::Trust;

use crate::field::Field;
use crate::table::Table;
use crate::{
    BreakerSettings, Canary, Commands, Diagnostic, Endpoint, Gateway, Lifecycle, LocalPaths, Mcp,
    NamePattern, OAuth, OpenApi, PerPrincipal, Place, Sandbox, ToolRule, ToolSettings,
};

/// Stands between a namespace, or its prefix, and a tool's own name.
pub const SEPARATOR: &str = "__";
/// Kept for the gateway's own tools.
pub const RESERVED_PREFIX: &str = "toolgate";
pub const NAME_RULE: &str = "use up to 32 letters, digits, `-` and single `_` between them";
const SOURCES: [&str; 3] = ["mcp", "openapi", "command"];
const UNDER_MCP: &str = "put it under an `[mcp]` line";
/// The keys above a namespace's first table.
pub const TOP_KEYS: &[&str] = &[
    "trust",
    "prefix",
    "timeout",
    "start_timeout",
    "max_in_flight",
    "lazy",
    "idle_timeout",
    "relist",
    "on_drift",
    "include",
    "exclude",
    "attempt_timeout",
    "retries",
    "max_queue",
    "uncertain_for",
    "sandbox",
];
pub const MAX_RETRIES: usize = 10;

#[derive(Debug)]
pub struct Namespace {
    pub name: String,
    /// Empty for none.
    pub prefix: String,
    pub trust: Trust,
    /// For a call's attempts and the pauses between them, in all.
    pub timeout: Duration,
    pub attempt_timeout: Option<Duration>,
    pub retries: usize,
    pub max_queue: usize,
    /// How long an uncertain call keeps the same call from being made.
    pub uncertain_for: Duration,
    pub breaker: BreakerSettings,
    pub canary: Option<Canary>,
    pub start_timeout: Duration,
    pub max_in_flight: usize,
    pub lifecycle: Lifecycle,
    pub sandbox: Option<Arc<Sandbox>>,
    pub on_drift: OnDrift,
    pub source: Source,
    /// Its definitions are written by the gateway, and have a part that only the gateway reads.
    pub has_bindings: bool,
    /// Empty for all.
    pub include: Vec<NamePattern>,
    pub exclude: Vec<NamePattern>,
    /// From the least specific to the most.
    pub tools: Vec<ToolRule>,
    /// Its own credentials, which are all that its upstream could put in a definition.
    pub secrets: Secrets,
    pub local_paths: LocalPaths,
    pub(crate) prefix_place: Place,
}

/// What becomes of a definition that is not as pinned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnDrift {
    Block,
    Warn,
}

impl OnDrift {
    fn as_str(self) -> &'static str {
        match self {
            Self::Block => "block",
            Self::Warn => "warn",
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Source {
    Mcp(Box<Mcp>),
    OpenApi(Arc<OpenApi>),
    Command(Arc<Commands>),
    /// The namespace cannot start in this environment, for the reason given.
    Unavailable(String),
}

impl Source {
    fn starts_programs(&self) -> bool {
        matches!(self, Self::Command(_))
            || matches!(self, Self::Mcp(mcp) if matches!(mcp.endpoint, Endpoint::Stdio(_)))
    }

    /// Where callers have credentials of their own: the static ones, and the grant if that is how.
    pub fn personal(&self) -> Option<(&PerPrincipal, Option<&OAuth>)> {
        let (own, oauth) = match self {
            Self::Mcp(mcp) => {
                (&mcp.principals, mcp.oauth.as_deref().filter(|oauth| oauth.is_personal()))
            }
            Self::OpenApi(api) => (&api.principals, api.exchange.as_deref()),
            Self::Command(commands) => (&commands.principals, None),
            Self::Unavailable(_) => return None,
        };
        (!own.is_empty() || oauth.is_some()).then_some((own, oauth))
    }
}

/// Names hold no separator, so `namespace__tool` has one reading whatever the tool is called.
pub fn is_valid_name(name: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    name.len() <= 32 && name.split('_').all(is_word)
}

impl Namespace {
    pub(crate) fn read(name: String, mut table: Table<'_>, gateway: &Gateway) -> Option<Self> {
        let trust = table.take("trust").and_then(|field| field.one_of(&Trust::ALL, Trust::as_str));
        let prefix = table.take("prefix");
        let timeout = table.take("timeout").and_then(Field::duration);
        let start_timeout = table.take("start_timeout").and_then(Field::duration);
        let max_in_flight = table.take("max_in_flight").and_then(|field| field.count(65_536));
        let attempt_timeout = table.take("attempt_timeout").and_then(Field::duration);
        let retries = table.take("retries").and_then(|field| field.count_in(0..=MAX_RETRIES));
        let max_queue = table.take("max_queue").and_then(|field| field.count_in(0..=65_536));
        let uncertain_for =
            table.take("uncertain_for").and_then(|field| field.duration_from(Duration::ZERO));
        let breaker = table
            .take("breaker")
            .and_then(Field::table)
            .map(BreakerSettings::read)
            .unwrap_or_default();
        let canary = table.take("canary").and_then(Field::table).and_then(Canary::read);
        let lifecycle = Lifecycle::read(&mut table, gateway);
        let on_drift = table
            .take("on_drift")
            .and_then(|field| field.one_of(&[OnDrift::Block, OnDrift::Warn], OnDrift::as_str));
        let [include, exclude] = ["include", "exclude"]
            .map(|key| table.take(key).map(NamePattern::list).unwrap_or_default());
        let sources = SOURCES.map(|key| table.take(key));
        let profile = table.take("sandbox");
        let sandbox = profile.and_then(|field| Sandbox::of_namespace(&name, field, gateway));
        let source = read_source(sources, gateway, trust.unwrap_or_default(), sandbox.clone());
        if let Some((field, (_, Some(source)))) = profile.zip(source.as_ref())
            && !source.starts_programs()
        {
            field.reject::<()>("can hold only a program that the gateway starts", "remove it");
        }
        let tools = table.take("tools").and_then(Field::table).map(|tools| ToolRule::read(&tools));
        table.misplaced(
            &[
                "url",
                "env",
                "headers",
                "isolation",
                "max_instances",
                "may_ask",
                "oauth",
                "principals",
            ],
            UNDER_MCP,
        );
        table.misplaced(&["spec", "base_url"], "put it under an `[openapi]` line");
        let misspelt = table.finish(&[]);
        let is_given = |key: &&str| table.get(key).is_some() || misspelt.contains(key);
        if !SOURCES.iter().chain(&["url", "spec"]).any(is_given) {
            let problem = Diagnostic::error("the namespace names no server").help(
                "add an `[mcp]` table with `command = [\"PROGRAM\", …]` or `url = \"…\"`, or an `[openapi]` or `[command]` table",
            );
            table.reader.report(problem.in_file(table.reader.path()));
        }

        // What stands beside a command is the operator's word, and holds whatever the trust.
        let (declared, source) = source.unzip();
        let mut tools =
            Vec::from_iter(declared.into_iter().flatten().chain(tools.into_iter().flatten()));
        ToolRule::sort(&mut tools);
        let prefix_place = prefix.map_or_else(|| table.place(), |field| field.place());
        let prefix = prefix.and_then(read_prefix).unwrap_or_else(|| name.clone());
        let source = match table.reader.missing() {
            Some(missing) => Source::Unavailable(missing),
            None => source.flatten()?,
        };
        Some(Self {
            name,
            prefix,
            trust: trust.unwrap_or_default(),
            timeout: timeout.unwrap_or(Duration::from_secs(30)),
            start_timeout: start_timeout.unwrap_or(Duration::from_secs(120)),
            max_in_flight: max_in_flight.unwrap_or(match source {
                // Each call is a process.
                Source::Command(_) => 32,
                _ => 4096,
            }),
            attempt_timeout,
            retries: retries.unwrap_or(2),
            max_queue: max_queue.unwrap_or(1024),
            uncertain_for: uncertain_for.unwrap_or(Duration::from_secs(3600)),
            breaker,
            canary,
            lifecycle,
            sandbox,
            on_drift: on_drift.unwrap_or(OnDrift::Block),
            local_paths: LocalPaths::of(&source, &gateway.folder),
            source,
            include,
            exclude,
            tools,
            has_bindings: table.get("openapi").is_some(),
            secrets: table.reader.secrets(),
            prefix_place,
        })
    }

    pub fn mcp(&self) -> Option<&Mcp> {
        if let Source::Mcp(mcp) = &self.source { Some(mcp) } else { None }
    }

    /// Whether an upstream that was started for `other` will do for this one.
    pub fn starts_like(&self, other: &Self) -> bool {
        let essentials = |n: &Self| (n.start_timeout, n.lifecycle, n.trust == Trust::Blocked);
        self.name == other.name
            && self.source == other.source
            && essentials(self) == essentials(other)
    }

    /// Whether its service is said to recognise a further attempt at a call, and to run it only once.
    pub fn drops_repeats(&self) -> bool {
        matches!(&self.source, Source::OpenApi(api) if api.retry_keyed)
    }

    /// What the operator has said about the tool that the upstream calls `name`.
    pub fn settings_for(&self, name: &str) -> ToolSettings {
        let rules = self.tools.iter().filter(|rule| rule.pattern.matches(name));
        rules.fold(ToolSettings::default(), |settings, rule| rule.settings.clone().over(settings))
    }

    /// A tool that is left out is not pinned, listed or called, and its changes concern nobody.
    pub fn includes(&self, name: &str) -> bool {
        let matches =
            |patterns: &[NamePattern]| patterns.iter().any(|pattern| pattern.matches(name));
        (self.include.is_empty() || matches(&self.include)) && !matches(&self.exclude)
    }

    pub fn hides(&self, name: &str) -> bool {
        self.tools
            .iter()
            .rev()
            .find_map(|rule| rule.settings.hide.filter(|_| rule.pattern.matches(name)))
            == Some(true)
    }

    /// What follows the prefix in the name that clients see.
    pub fn shown_name<'a>(&'a self, name: &'a str) -> &'a str {
        let mut own = self.tools.iter().filter(|rule| rule.pattern.text == name);
        own.find_map(|rule| rule.settings.rename.as_deref()).unwrap_or(name)
    }

    /// Whether a name that a client calls lies under this namespace's prefix.
    pub fn is_prefix_of(&self, name: &str) -> bool {
        name.split_once(SEPARATOR)
            .is_some_and(|(start, _)| !start.is_empty() && start == self.prefix)
    }
}

/// With what the source's table says of single tools.
fn read_source(
    fields: [Option<Field<'_>>; 3],
    gateway: &Gateway,
    trust: Trust,
    sandbox: Option<Arc<Sandbox>>,
) -> Option<(Vec<ToolRule>, Option<Source>)> {
    let (tables, strays): (Vec<_>, Vec<_>) = fields
        .into_iter()
        .flatten()
        .partition(|field| field.key != "command" || field.value().is_table());
    let first = tables.first();
    for field in strays.iter().chain(tables.iter().skip(1)) {
        let problem = match first.filter(|_| field.value().is_table()) {
            Some(first) => {
                Diagnostic::error(format!("`{}` cannot stand beside `{}`", field.key, first.key))
                    .help("give each a namespace of its own")
            }
            None => {
                Diagnostic::error(format!("`{}` does not belong here", field.key)).help(UNDER_MCP)
            }
        };
        field.reader.report(problem.at(&field.key_place()));
    }
    let (table, mut declared) = (first?.table()?, Vec::new());
    let source = match first?.key {
        "mcp" => Mcp::read(table, gateway, trust, sandbox).map(|mcp| Source::Mcp(Box::new(mcp))),
        "openapi" => OpenApi::read(table, gateway).map(|api| Source::OpenApi(Arc::new(api))),
        _ => Commands::read(table, gateway, sandbox.as_ref(), &mut declared)
            .map(|all| Source::Command(Arc::new(all))),
    };
    Some((declared, source))
}

fn read_prefix(field: Field<'_>) -> Option<String> {
    let prefix = field.word()?;
    if prefix.eq_ignore_ascii_case(RESERVED_PREFIX) {
        field.reject("is reserved for the gateway's own tools", "choose another")
    } else if prefix.is_empty() || is_valid_name(&prefix) {
        Some(prefix)
    } else {
        field.reject("cannot begin a tool's name", format!("{NAME_RULE}; `__` is added for you"))
    }
}

pub(crate) fn shared_prefixes(namespaces: &[Arc<Namespace>]) -> Vec<Diagnostic> {
    let renamed = namespaces.iter().filter(|n| !n.prefix.is_empty() && n.prefix != n.name);
    let clash = |namespace: &Arc<Namespace>| {
        let Namespace { name, prefix, prefix_place, .. } = &**namespace;
        let other =
            namespaces.iter().find(|other| other.prefix == *prefix && other.name != *name)?;
        let problem =
            format!("the prefix `{prefix}` is also that of the namespace `{}`", other.name);
        Some(Diagnostic::error(problem).at(prefix_place).help("give each namespace its own prefix"))
    };
    renamed.filter_map(clash).collect()
}
