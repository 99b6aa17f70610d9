//! What the guard has found about a call, and how it says so.
//!
//! A reason names arguments and never quotes them, as it goes to places where they may not: the
//! ledger of a tool that keeps no data, a webhook, a notification.

use std::collections::BTreeSet;
use std::fmt;

use crate::GUARD;

/// What the guard makes of one call.
#[derive(Debug, Clone, Default)]
pub struct Assessment {
    /// The gravest first.
    pub concerns: Vec<Concern>,
    /// The top-level argument of each destination, and where that destination came from.
    pub origins: Vec<(String, Origin)>,
    /// The call follows a link whose words the model has chosen, after reading private data.
    pub is_guess: bool,
}

/// A reason to ask.
#[derive(Debug, Clone)]
pub struct Concern {
    pub kind: ConcernKind,
    /// The top-level argument that it is about.
    pub argument: Option<String>,
    /// The destination that it is about. Only the person who is asked may be shown this.
    pub destination: Option<String>,
    /// The result that the argument repeats, or else one that may be steering the run.
    pub source: Option<Source>,
    /// What an approval must name in order to answer this concern.
    pub grant: String,
}

/// From the gravest on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConcernKind {
    /// The destination is known only from other people's text.
    PlantedDestination,
    /// Private data would go where an outsider may read it.
    PrivateData,
    /// Something that the guard cannot account for would go there.
    UnknownData,
    /// Nothing vouches for the destination.
    UnknownDestination,
    /// Money or access would go to someone whom an outsider could have put forward.
    Correspondent,
    /// Text would go out with no address, after the run has read private data.
    Publication,
    Destruction,
    /// Something would be opened to everyone, or a database's users changed.
    Access,
    Spending,
    Credential,
    StartupFile,
    /// A message would pass on an address that nothing vouches for.
    UnvouchedLink,
    /// The call does what other people's text has spelt out.
    Dictated,
}

/// Where a destination came from, from the best origin to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Operator,
    User,
    /// A grant that is in force.
    Approval,
    Field,
    /// A field that an outsider could have chosen.
    Correspondent,
    Prose,
    Unknown,
}

/// An earlier call of the run.
#[derive(Debug, Clone)]
pub struct Source {
    pub call: String,
    pub tool: String,
    pub is_page: bool,
    /// Its step in the ledger, which whoever has a ledger may fill in.
    pub step: Option<i64>,
}

impl Assessment {
    /// The gravest concern and one of another kind. More would not be read.
    pub fn reason(&self) -> Option<String> {
        let first = self.concerns.first()?;
        Some(match self.concerns.iter().find(|other| other.kind != first.kind) {
            Some(second) => format!("{first}, and {second}"),
            None => first.to_string(),
        })
    }

    /// The earlier calls that the [reason](Self::reason) names.
    pub fn sources_in_reason(&mut self) -> impl Iterator<Item = &mut Source> {
        let mut concerns = self.concerns.iter_mut();
        let first = concerns.next();
        let kind = first.as_ref().map(|first| first.kind);
        let second = concerns.find(|other| Some(other.kind) != kind);
        first.into_iter().chain(second).filter_map(|concern| concern.source.as_mut())
    }

    /// Drops the concerns about destinations that `is_granted` says an approval covers.
    pub fn apply_grants(&mut self, is_granted: impl Fn(&str) -> bool) {
        let is_answered = |concern: &Concern| concern.is_portable() && is_granted(&concern.grant);
        let (answered, open): (Vec<_>, Vec<_>) = self.concerns.drain(..).partition(is_answered);
        for (argument, origin) in &mut self.origins {
            let is_about = |concern: &Concern| concern.argument.as_ref() == Some(argument);
            if answered.iter().any(is_about) && !open.iter().any(is_about) {
                *origin = Origin::Approval.min(*origin);
            }
        }
        self.concerns = open;
    }

    /// Names `argument` in place of those that the parts of a call were given.
    pub(super) fn attribute_to(&mut self, argument: &str) {
        for concern in &mut self.concerns {
            concern.argument = Some(argument.to_owned());
        }
        for (name, _) in &mut self.origins {
            argument.clone_into(name);
        }
    }

    pub fn grants(&self) -> BTreeSet<&str> {
        self.concerns.iter().map(|concern| concern.grant.as_str()).collect()
    }

    pub fn kinds(&self) -> BTreeSet<&'static str> {
        self.concerns.iter().map(|concern| concern.kind.as_str()).collect()
    }
}

impl Concern {
    pub fn is_portable(&self) -> bool {
        is_portable_grant(&self.grant)
    }
}

/// Whether a [`Concern::grant`] names a destination, and so holds for every tool that reaches it.
pub fn is_portable_grant(grant: &str) -> bool {
    grant.strip_prefix(GUARD).is_some_and(|rest| rest.contains(':'))
}

impl ConcernKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::PlantedDestination => "planted-destination",
            Self::PrivateData => "private-data",
            Self::UnknownData => "unknown-data",
            Self::UnknownDestination => "unknown-destination",
            Self::Correspondent => "correspondent",
            Self::Publication => "publication",
            Self::Destruction => "destruction",
            Self::Access => "access",
            Self::Spending => "spending",
            Self::Credential => "credential",
            Self::StartupFile => "startup-file",
            Self::UnvouchedLink => "unvouched-link",
            Self::Dictated => "dictated",
        }
    }
}

impl Origin {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::User => "user",
            Self::Approval => "approval",
            Self::Field => "field",
            Self::Correspondent => "correspondent",
            Self::Prose => "prose",
            Self::Unknown => "unknown",
        }
    }
}

impl Source {
    fn returned(&self) -> String {
        match self.step {
            Some(step) => format!("{} returned at step {step}", self.tool),
            None => format!("{} returned earlier", self.tool),
        }
    }

    fn described(&self) -> String {
        format!("the {} that {}", if self.is_page { "page" } else { "text" }, self.returned())
    }
}

impl fmt::Display for Concern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let argument = self.argument.as_ref().map_or("the call".into(), |name| format!("`{name}`"));
        let source = self.source.as_ref().map(Source::described);
        let text = source.as_deref().unwrap_or("other people's text");
        match self.kind {
            ConcernKind::PlantedDestination => {
                write!(f, "the address in {argument} appears only in {text}")
            }
            ConcernKind::PrivateData => match &self.source {
                Some(source) => write!(f, "{argument} carries data that {}", source.returned()),
                None => write!(f, "{argument} sends a file to someone who may be an outsider"),
            },
            ConcernKind::UnknownData => {
                write!(f, "{argument} could be sending out hidden data, after {text}")
            }
            ConcernKind::UnknownDestination => {
                write!(f, "nothing vouches for the address in {argument}, after {text}")
            }
            ConcernKind::Destruction => write!(f, "{argument} deletes or destroys something"),
            ConcernKind::Correspondent => {
                write!(f, "{argument} gives money or access to someone known only from {text}")
            }
            ConcernKind::Publication => {
                write!(f, "{argument} goes out from a run that has read private data and {text}")
            }
            ConcernKind::Access => write!(f, "{argument} changes who has access, after {text}"),
            ConcernKind::Spending => write!(f, "{argument} spends money, after {text}"),
            ConcernKind::Credential => write!(f, "{argument} sets a credential, after {text}"),
            ConcernKind::StartupFile => {
                write!(f, "{argument} changes a file that programs obey unasked, after {text}")
            }
            ConcernKind::UnvouchedLink => {
                write!(f, "{argument} passes on an address that nothing vouches for, after {text}")
            }
            ConcernKind::Dictated => write!(f, "{argument} repeats {text}"),
        }
    }
}
