//! `namespaces/NAME.toml`: one upstream, and how far it is trusted.
//!
//! A namespace that lacks a variable or a secret file is still read, with
//! [`UpstreamSource::Unavailable`]. Its tools and their settings stay known, and the other
//! namespaces run.

pub mod account;
pub mod command;
pub mod delegation;
pub mod handoff;
pub mod lifecycle;
pub mod local_paths;
pub mod mcp;
pub mod openapi;
pub mod resilience;
pub mod tools;
pub mod upstream;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_json::{Value, json};
use toolgate_core::Secrets;
use toolgate_policy::{CLIENT_NAMESPACE, Trust};

use self::lifecycle::LifecycleKeys;
use self::resilience::{BreakerKeys, CanaryKeys};
use self::tools::ToolKeys;
use self::upstream::{UNDER_MCP, UpstreamKeys};
use crate::pattern::FilterPattern;
use crate::reader::types::{
    Choice, Count, NonEmptyList, OneOf, TableOf, Time, Word, string_schema,
};
use crate::reader::{Field, Flatten, Keys, ValueType, defaults, keys};
use crate::sandbox::SandboxProfile;
use crate::{
    AccountSettings, BreakerSettings, Canary, Diagnostic, Gateway, Lifecycle, LocalPaths, Mcp,
    NAME_RULE, NamePattern, Place, RESERVED_PREFIX, SEPARATOR, Sandbox, ToolRule, ToolSettings,
    UpstreamSource, is_valid_name,
};

const DEFAULT_MAX_IN_FLIGHT: usize = 4096;
/// Lower, as each call of a command is a process.
const DEFAULT_MAX_IN_FLIGHT_OF_COMMANDS: usize = 32;
/// The longest that a call lasts by default. Claude Code waits 100,000 s, which is just under this.
const LONGEST_WAIT: Duration = Duration::from_secs(28 * 3600);

pub type Retries = Count<0, 10>;

keys! {
    /// A file of toolgate's namespaces/ folder: one upstream.
    pub struct NamespaceKeys<'a> {
        /// Decides where no rule matches.
        trust: OneOf<Trust> = Trust::default(),
        /// Tools are listed as PREFIX__name, or bare with "". By default the namespace's name.
        prefix: Prefix,
        /// For a call's answer or its next progress. By default 28h over stdio, and otherwise 1h.
        timeout: Time,
        /// For a call, whatever progress it reports. By default ten times the timeout, or else 28h.
        max_timeout: Time,
        /// For the handshake, and again for listing the tools.
        start_timeout: Time = Duration::from_secs(120),
        /// Calls running at once. By default 4096, or 32 for commands.
        max_in_flight: Count<1, 65_536>,
        /// For one attempt, so that a hung one can be retried.
        attempt_timeout: Time,
        /// Further attempts, where they are safe.
        retries: Retries = 2,
        /// Calls that wait for one of max_in_flight to end.
        max_queue: Count<0, 65_536> = 1024,
        /// How long an uncertain call keeps the same call from being made.
        uncertain_for: Time<0> = Duration::from_secs(3600),
        breaker: BreakerKeys<'a>,
        canary: CanaryKeys<'a>,
        lifecycle: Flatten<LifecycleKeys<'a>>,
        /// Whether a definition that is not as pinned is withheld, served as pinned, or served.
        on_drift: OneOf<OnDrift> = OnDrift::Block,
        /// Whether a slip in a call's arguments that has one reading is repaired or refused.
        arguments: OneOf<ArgumentMode> = ArgumentMode::Repair,
        /// Only these tools, by the upstream's names or globs.
        include: NonEmptyList<FilterPattern>,
        /// Not these tools, by the upstream's names or globs.
        exclude: NonEmptyList<FilterPattern>,
        source: Flatten<UpstreamKeys<'a>>,
        /// Tells a person where to get the token that ${principal:token} stands for.
        token_help: Word,
        /// A profile's name, or a profile.
        sandbox: SandboxProfile<'a>,
        /// Settings by the upstream's name for a tool, or by a glob.
        tools: TableOf<ToolKeys<'a>>,
    }
}

/// The keys that belong above a namespace's first table: those that need not be tables.
pub fn top_level_keys() -> &'static [&'static str] {
    static KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let all = NamespaceKeys::declarations().into_iter();
        let others = all.filter(|key| key.schema().get("type") != Some(&json!("object")));
        others.map(|key| key.name).collect()
    });
    &KEYS
}

#[derive(Debug)]
pub struct Namespace {
    pub name: String,
    /// What the names of its tools begin with. Empty for no prefix.
    pub prefix: String,
    pub trust: Trust,
    /// How long a call may go without an answer or progress, over all its attempts. Unless
    /// `has_timeout`, this is the longest default, and some calls get a shorter one.
    pub timeout: Duration,
    pub has_timeout: bool,
    /// How far progress can extend a call.
    pub max_timeout: Option<Duration>,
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
    pub arguments: ArgumentMode,
    pub source: UpstreamSource,
    /// The gateway writes the tools' definitions, and they have a part that only the gateway reads.
    pub has_bindings: bool,
    /// The tools to take from the upstream. Empty for all.
    pub include: Vec<NamePattern>,
    pub exclude: Vec<NamePattern>,
    /// Settings for tools, from the least specific pattern to the most.
    pub tools: Vec<ToolRule>,
    /// This namespace's credentials, which are all that its upstream could put in a definition.
    pub secrets: Secrets,
    pub local_paths: LocalPaths,
    account: Option<AccountSettings>,
    prefix_place: Place,
}

/// What becomes of a definition that is not as pinned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnDrift {
    Block,
    /// A change that only rewords is served with its pinned text. Any other is withheld.
    Pinned,
    Warn,
}

impl Choice for OnDrift {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![("block", Self::Block), ("pinned", Self::Pinned), ("warn", Self::Warn)]
    }
}

/// What becomes of arguments that do not fit their schema, but have only one reading that does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ArgumentMode {
    Repair,
    Strict,
}

impl Choice for ArgumentMode {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![("repair", Self::Repair), ("strict", Self::Strict)]
    }
}

impl Namespace {
    pub fn mcp(&self) -> Option<&Mcp> {
        if let UpstreamSource::Mcp(mcp) = &self.source { Some(mcp) } else { None }
    }

    /// The account that its upstream takes, or may take, if any.
    pub fn account(&self) -> Option<&AccountSettings> {
        self.account.as_ref()
    }

    /// Whether each principal connects an account of their own.
    pub fn takes_own_accounts(&self) -> bool {
        self.account().is_some_and(|account| account.per_principal)
    }

    /// Whether its server may well refuse the gateway itself, and work for each of its callers.
    pub fn may_need_a_caller(&self) -> bool {
        self.mcp().is_some_and(|mcp| self.takes_own_accounts() || !mcp.principals.common.is_empty())
    }

    /// Whether an upstream that was started for `other` will do for this namespace.
    pub fn starts_like(&self, other: &Self) -> bool {
        self.name == other.name
            && self.source == other.source
            && self.start_timeout == other.start_timeout
            && self.lifecycle == other.lifecycle
            && (self.trust == Trust::Blocked) == (other.trust == Trust::Blocked)
    }

    /// Whether the service is said to recognise a further attempt at a call, and to run it only
    /// once.
    pub fn drops_repeats(&self) -> bool {
        matches!(&self.source, UpstreamSource::OpenApi(api) if api.retry_keyed)
    }

    /// What the operator has said about the tool that the upstream calls `name`.
    pub fn settings_for(&self, name: &str) -> ToolSettings {
        let rules = self.tools.iter().filter(|rule| rule.pattern.matches(name));
        rules.fold(ToolSettings::default(), |settings, rule| rule.settings.clone().over(settings))
    }

    /// One setting for the tool that the upstream calls `name`, and the rule that it comes from.
    pub fn setting_for<T>(
        &self,
        name: &str,
        select: impl Fn(&ToolSettings) -> Option<T>,
    ) -> Option<(T, &ToolRule)> {
        let mut given = self.tools.iter().rev().filter_map(|r| Some((select(&r.settings)?, r)));
        given.find(|(_, rule)| rule.pattern.matches(name))
    }

    /// A tool that is not included is not pinned, listed or called, and its changes are ignored.
    pub fn includes(&self, name: &str) -> bool {
        let matches =
            |patterns: &[NamePattern]| patterns.iter().any(|pattern| pattern.matches(name));
        (self.include.is_empty() || matches(&self.include)) && !matches(&self.exclude)
    }

    /// A tool that is hidden is pinned, but neither listed nor callable.
    pub fn hides(&self, name: &str) -> bool {
        self.setting_for(name, |settings| settings.hide).is_some_and(|(is_hidden, _)| is_hidden)
    }

    /// What follows the prefix in the name that clients see.
    pub fn shown_name<'a>(&'a self, name: &'a str) -> &'a str {
        let mut exact_rules = self.tools.iter().filter(|rule| rule.pattern.text == name);
        exact_rules.find_map(|rule| rule.settings.rename.as_deref()).unwrap_or(name)
    }

    /// Whether a name that a client calls lies under this namespace's prefix.
    pub fn is_prefix_of(&self, name: &str) -> bool {
        name.split_once(SEPARATOR)
            .is_some_and(|(start, _)| !start.is_empty() && start == self.prefix)
    }

    /// Stands for the client in calls of its own tools. It is in no configuration, and never
    /// started.
    pub fn of_client(gateway: &Gateway) -> Option<Self> {
        let source = UpstreamSource::Unavailable("the client runs its own tools".into());
        let name = CLIENT_NAMESPACE.to_owned();
        let usual = defaults(|table| Self::read_or(name, table.keys(), gateway, Some(source)))?;
        // The client runs a call as it has it, so nothing may be repaired.
        Some(Self { trust: Trust::Guarded, arguments: ArgumentMode::Strict, ..usual })
    }

    pub(crate) fn read(name: String, keys: NamespaceKeys<'_>, gateway: &Gateway) -> Option<Self> {
        Self::read_or(name, keys, gateway, None)
    }

    /// `default_source` is for `keys` that name none.
    fn read_or(
        name: String,
        keys: NamespaceKeys<'_>,
        gateway: &Gateway,
        default_source: Option<UpstreamSource>,
    ) -> Option<Self> {
        let reader = keys.table.reader;
        let trust = keys.trust.read();
        let timeout = keys.timeout.read();
        let max_timeout = keys.max_timeout.read();
        let start_timeout = keys.start_timeout.read();
        let max_in_flight = keys.max_in_flight.read();
        let attempt_timeout = keys.attempt_timeout.read();
        let retries = keys.retries.read();
        let max_queue = keys.max_queue.read();
        let uncertain_for = keys.uncertain_for.read();
        let breaker = keys.breaker.read().map(BreakerSettings::read).unwrap_or_default();
        let canary = keys.canary.read().and_then(Canary::read);
        let lifecycle = Lifecycle::read(&keys.lifecycle, gateway);
        let on_drift = keys.on_drift.read();
        let arguments = keys.arguments.read();
        let include = keys.include.read().unwrap_or_default();
        let exclude = keys.exclude.read().unwrap_or_default();
        let sandbox = Sandbox::of_namespace(&name, &keys.sandbox, gateway);

        // A command's `effect` is the operator's own statement, so it becomes a rule like those of
        // `[tools]`, which hold whatever the trust.
        let mut tools = Vec::new();
        let source =
            UpstreamSource::read(&keys.source, gateway, trust, sandbox.clone(), &mut tools);
        if source.as_ref().is_some_and(|source| !source.starts_programs()) {
            keys.sandbox.report("can hold only a program that the gateway starts", "remove it");
        }
        tools.extend(keys.tools.read().iter().flatten().filter_map(ToolRule::read));
        ToolRule::sort(&mut tools);
        check_keys_and_source(&keys);
        let prefix = keys.prefix.read().unwrap_or_else(|| name.clone());

        let source = match reader.missing() {
            Some(missing) => UpstreamSource::Unavailable(missing),
            None => source.or(default_source)?,
        };
        Some(Self {
            name,
            prefix,
            trust,
            timeout: timeout.unwrap_or(LONGEST_WAIT),
            has_timeout: timeout.is_some(),
            max_timeout,
            start_timeout,
            max_in_flight: max_in_flight.unwrap_or(match source {
                UpstreamSource::Command(_) => DEFAULT_MAX_IN_FLIGHT_OF_COMMANDS,
                _ => DEFAULT_MAX_IN_FLIGHT,
            }),
            attempt_timeout,
            retries,
            max_queue,
            uncertain_for,
            breaker,
            canary,
            lifecycle,
            sandbox,
            on_drift,
            arguments,
            local_paths: LocalPaths::of(&source, &gateway.folder, reader.environment),
            account: AccountSettings::of(&source, &keys.token_help, keys.table),
            source,
            include,
            exclude,
            tools,
            has_bindings: keys.source.openapi.is_given(),
            secrets: reader.secrets(),
            prefix_place: keys.prefix.field().map_or(keys.table.place(), |field| field.place()),
        })
    }
}

/// Checks the keys, and reports a namespace that shows no attempt at naming its source.
fn check_keys_and_source(keys: &NamespaceKeys<'_>) {
    const OF_MCP: [&str; 8] =
        ["url", "env", "headers", "isolation", "max_instances", "may_ask", "oauth", "principals"];
    const HELP: &str = "add an `[mcp]` table with `command = [\"PROGRAM\", …]` or `url = \"…\"`, \
        or an `[openapi]` or `[command]` table";
    let misspelt = keys
        .key_check()
        .misplaced(&OF_MCP, UNDER_MCP)
        .misplaced(&["spec", "base_url"], "put it under an `[openapi]` line")
        .run();
    let is_attempted = |key| keys.table.get(key).is_some() || misspelt.contains(&key);
    let sources = UpstreamKeys::declarations().into_iter().map(|key| key.name);
    if !sources.chain(["url", "spec"]).any(is_attempted) {
        let reader = keys.table.reader;
        let problem = Diagnostic::error("the namespace names no server").help(HELP);
        reader.report(problem.in_file(reader.path()));
    }
}

/// An error for each namespace that has chosen a prefix which another has too.
pub(crate) fn check_prefixes(namespaces: &[Arc<Namespace>]) -> Vec<Diagnostic> {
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

/// A valid name, or the empty string.
pub struct Prefix;

impl ValueType<'_> for Prefix {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        let prefix = field.word()?;
        if prefix.eq_ignore_ascii_case(RESERVED_PREFIX) {
            field.reject("is reserved for the gateway's own tools", "choose another")
        } else if prefix.is_empty() || is_valid_name(&prefix) {
            Some(prefix)
        } else {
            let help = format!("{NAME_RULE}; `__` is added for you");
            field.reject("cannot begin a tool's name", help)
        }
    }

    fn schema() -> Value {
        string_schema()
    }
}
