//! How long a call is waited for.
//!
//! A call has two limits. `timeout` is for silence, and begins anew with each progress
//! notification. `max_timeout` is for the whole call, so that progress cannot go on for ever.
//!
//! Where the operator has set neither, it is the client that decides when to give up, and the
//! defaults only bound a call that nobody waits for any more. They are short where the gateway
//! itself needs to hear of a hang: for a canary, and for a read that has a fallback.

use std::fmt;
use std::time::Duration;

use toolgate_config::{Namespace, SEPARATOR, ToolRule, ToolSettings};
use toolgate_policy::Effect;
use toolgate_wire::Method;

use crate::call::{Call, Origin};
use crate::path::resolve::Resolved;

/// Half of Cline's timeout, which leaves a fallback the other half.
const SHORT_TIMEOUT: Duration = Duration::from_secs(30);
/// A client over HTTP can leave without cancelling, and its calls keep their permits till they end.
const UNATTENDED_TIMEOUT: Duration = Duration::from_secs(3600);
/// How many times its `timeout` a call may take, if that is set and `max_timeout` is not.
const MAX_EXTENSION: u32 = 10;

#[derive(Clone, Copy)]
pub struct Patience<'a> {
    pub timeout: TimeLimit<'a>,
    pub max_timeout: TimeLimit<'a>,
    /// The longest wait for a place among the upstream's running calls.
    pub in_queue: Duration,
    /// The longest that all pauses between attempts may take together.
    pub for_pauses: Duration,
    /// Whether to ask the upstream for progress although the caller has not. That changes the
    /// request, so it is done only where a call might otherwise be cut while its client waits.
    pub wants_progress: bool,
}

/// A time, and the setting that changes it. It is displayed as both.
#[derive(Clone, Copy)]
pub struct TimeLimit<'a> {
    pub time: Duration,
    key: &'static str,
    namespace: &'a Namespace,
    /// The `[tools]` table that sets it, if one does.
    rule: Option<&'a ToolRule>,
}

impl<'a> Patience<'a> {
    pub fn of(call: &Call<'_>, resolved: &'a Resolved) -> Self {
        let namespace = resolved.namespace();
        let own = namespace.has_timeout.then_some(namespace.timeout);
        let chosen = TimeLimit::chosen(resolved, "timeout", own, |tool| tool.timeout);
        let own = namespace.max_timeout;
        let chosen_max = TimeLimit::chosen(resolved, "max_timeout", own, |tool| tool.max_timeout);
        let by_default = |key, time| TimeLimit { time, key, namespace, rule: None };

        let longest = resolved.tool().timeout;
        let is_canary = call.origin == Origin::Canary;
        let may_switch = resolved.has_fallback() || call.fallback.is_some();
        let is_read = resolved.tool().behaviour.effect == Effect::Read;
        let is_short = is_canary || (may_switch && is_read);
        let timeout = chosen.unwrap_or_else(|| match is_over_stdio(call) {
            _ if is_short => by_default("timeout", SHORT_TIMEOUT),
            true => by_default("timeout", longest),
            false => by_default("timeout", UNATTENDED_TIMEOUT),
        });
        let max_timeout = match (chosen_max, chosen) {
            (Some(max_timeout), _) => max_timeout,
            _ if is_canary => timeout,
            (None, Some(timeout)) => by_default("max_timeout", timeout.time * MAX_EXTENSION),
            (None, None) => by_default("max_timeout", longest),
        };

        let without_progress = timeout.time.min(max_timeout.time);
        let unless_chosen = chosen.map_or(SHORT_TIMEOUT, |_| timeout.time).min(without_progress);
        Self {
            timeout,
            max_timeout,
            in_queue: if may_switch { unless_chosen } else { without_progress },
            for_pauses: unless_chosen,
            wants_progress: (chosen.is_some() || is_short)
                && timeout.time < max_timeout.time
                && call.method == Method::CallTool,
        }
    }
}

/// Such a client's calls end with it, as its gateway does.
fn is_over_stdio(call: &Call<'_>) -> bool {
    call.hop.as_ref().is_some_and(|hop| hop.address.is_none())
}

impl<'a> TimeLimit<'a> {
    /// The limit on each attempt, if the operator has set one.
    pub fn of_attempts(resolved: &'a Resolved) -> Option<Self> {
        let own = resolved.namespace().attempt_timeout;
        Self::chosen(resolved, "attempt_timeout", own, |tool| tool.attempt_timeout)
    }

    /// What the operator has set for the tool, or else for its namespace.
    fn chosen(
        resolved: &'a Resolved,
        key: &'static str,
        of_namespace: Option<Duration>,
        of_tool: fn(&ToolSettings) -> Option<Duration>,
    ) -> Option<Self> {
        let namespace = resolved.namespace();
        let full_name = &resolved.tool().policy.tool.name;
        let name = full_name.get(namespace.name.len() + SEPARATOR.len()..).unwrap_or_default();
        let (time, rule) = namespace.setting_for(name, of_tool).unzip();
        Some(Self { time: time.or(of_namespace)?, key, namespace, rule })
    }
}

impl fmt::Display for TimeLimit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (`{}`", humantime::format_duration(self.time), self.key)?;
        if let Some(rule) = self.rule {
            write!(f, " of the tool `{}`", rule.pattern.text)?;
        }
        write!(f, " in namespaces/{}.toml)", self.namespace.name)
    }
}
