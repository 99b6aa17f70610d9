//! Decides which checks a call gets, and gathers their concerns.
//!
//! Destruction is always a concern. Everything else is one only once the run has taken in other
//! people's text, as nobody else can be steering it before that.

mod changes;
mod destinations;
mod destruction;
mod leaks;
mod link_data;
mod mentions;
mod visits;

use serde_json::Value;
use toolgate_wire::text::{head, printable};

use super::address::AllowList;
use super::arguments::Arguments;
use super::client_calls::{Part, parts_to_check};
use super::concern::{Assessment, Concern, ConcernKind};
use super::intake::{Intake, namespace_of};
use super::memory::Memory;
use super::profile::{Activity, Profile};
use super::traits::{Trait, Traits};
use super::vocabulary::OPERATION_KEYS;
use crate::{ClientTool, Footprint, GUARD, ToolFacts};

/// The name of an argument is the caller's to choose, where a schema allows any.
const MAX_NAME_BYTES: usize = 40;

/// All that the guard knows beside the call itself.
#[derive(Clone, Copy)]
pub struct Circumstances<'a> {
    /// The traits of the run.
    pub traits: &'a Traits,
    /// It may be left empty unless [`needs_memory`] says otherwise.
    pub memory: &'a Memory,
    pub allowed: &'a AllowList,
    pub footprint: &'a Footprint,
}

/// Whether [`assess`] would look at the memory of a run that has taken in other people's text.
pub fn needs_memory(tool: &ToolFacts, arguments: &Value, footprint: &Footprint) -> bool {
    parts_to_check(&tool.profile, arguments, footprint, true).iter().any(part_needs_memory)
}

fn part_needs_memory(part: &Part<'_>) -> bool {
    let profile = part.profile;
    let arguments = Arguments::sort(&part.arguments, profile);
    match profile.activity {
        Activity::Reads if !profile.has(Trait::SendsOutside) => {
            !arguments.destinations.is_empty()
                || arguments.texts.iter().any(|text| leaks::could_hold_bulk(&text.text))
        }
        Activity::Reads | Activity::Browses => {
            !(arguments.destinations.is_empty()
                && arguments.texts.is_empty()
                && arguments.paths.is_empty()
                && arguments.secrets.is_empty()
                && arguments.ids.is_empty())
        }
        _ => true,
    }
}

pub fn assess(tool: &ToolFacts, arguments: &Value, circumstances: Circumstances<'_>) -> Assessment {
    let Circumstances { traits, memory, allowed, footprint } = circumstances;
    let has_outside_prose = memory.may_have_outside_prose();
    let mut assessment = Assessment::default();
    for part in parts_to_check(&tool.profile, arguments, footprint, has_outside_prose) {
        let mut judge = Judge {
            profile: part.profile,
            namespace: namespace_of(&tool.name),
            arguments: &Arguments::sort(&part.arguments, part.profile),
            memory,
            allowed,
            has_read_private_data: traits.contains(&Trait::Private),
            assessment,
        };
        judge.check_destruction();
        if traits.contains(&Trait::UntrustedContent) {
            judge.check_steered_call();
        }
        assessment = judge.assessment;
    }
    if tool.profile.client_tool == Some(ClientTool::Shell) {
        assessment.attribute_to("command");
    }
    assessment.concerns.sort_by_key(|concern| concern.kind);
    assessment
}

/// The assessment of one call.
struct Judge<'a> {
    profile: &'a Profile,
    namespace: &'a str,
    arguments: &'a Arguments<'a>,
    memory: &'a Memory,
    allowed: &'a AllowList,
    has_read_private_data: bool,
    assessment: Assessment,
}

/// What an approval of a concern is for.
#[derive(Clone, Copy)]
enum Grant<'a> {
    /// This kind of concern, with this tool.
    Tool,
    /// Following links to a site.
    Visit(&'a str),
    /// Sending anything to a destination.
    Send(&'a str),
    /// Paying a destination, or letting it in.
    Entrust(&'a str),
    /// Naming a destination in a message.
    Mention(&'a str),
    /// Changing one file.
    File(&'a str),
    /// Running one command or statement.
    Command(&'a str),
}

impl Judge<'_> {
    fn check_steered_call(&mut self) {
        if self.profile.runs_code && self.arguments.is_only_a_select() {
            return;
        }
        if !self.profile.denies(Trait::SendsOutside) {
            match self.profile.activity {
                Activity::Reads if !self.is_sending_request() => self.check_read(),
                Activity::Browses => self.check_browsing(),
                _ => self.check_destinations(),
            }
        }
        if !matches!(self.profile.activity, Activity::Reads) {
            self.check_change();
        }
    }

    /// Whether a tool that makes any HTTP request is told to make one that sends.
    fn is_sending_request(&self) -> bool {
        let methods = self.arguments.texts.iter().filter(|text| OPERATION_KEYS.has(&text.key));
        let mut methods = methods.map(|method| method.text.to_ascii_lowercase());
        self.arguments.links().next().is_some()
            && methods.any(|method| ["post", "put", "patch"].contains(&method.as_str()))
    }

    /// Raises a concern that `source` shows.
    fn raise(
        &mut self,
        kind: ConcernKind,
        argument: Option<&str>,
        source: Option<&Intake>,
        grant: Grant<'_>,
    ) {
        let (what, destination) = match grant {
            Grant::Tool => (kind.as_str(), None),
            Grant::Visit(site) => ("visit", Some(site)),
            Grant::Send(destination) => ("send", Some(destination)),
            Grant::Entrust(destination) => ("entrust", Some(destination)),
            Grant::Mention(destination) => ("mention", Some(destination)),
            Grant::File(path) => ("file", Some(path)),
            Grant::Command(code) => ("command", Some(code)),
        };
        let grant = match destination {
            Some(key) => format!("{GUARD}{what}:{}", self.memory.fingerprinter.grant(key)),
            None => format!("{GUARD}{what}"),
        };
        let concerns = &mut self.assessment.concerns;
        if !concerns.iter().any(|known| known.kind == kind && known.grant == grant) {
            let argument = argument.map(|name| printable(head(name, MAX_NAME_BYTES)).into_owned());
            let destination = destination.map(String::from);
            let source = source.map(Intake::source);
            concerns.push(Concern { kind, argument, destination, source, grant });
        }
    }

    /// Raises a concern that rests only on the run's having taken in other people's text.
    fn raise_on_suspicion(&mut self, kind: ConcernKind, argument: Option<&str>, grant: Grant<'_>) {
        self.raise(kind, argument, self.memory.latest_prose(), grant);
    }
}
