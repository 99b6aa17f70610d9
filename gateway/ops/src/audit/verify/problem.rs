//! What can be wrong with an export.

use std::ops::RangeInclusive;

use toolgate_store::Flaw;

/// An `entry` is a name such as `entry 7 (01J…)`, and a `line` is one of the file.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(
        "no line is signed with the given key: it is the wrong key, or every line was changed, \
         or this is not the output of `toolgate ledger export --signed`"
    )]
    NothingSigned,
    #[error("the export is of version {0}; verify it with a newer toolgate")]
    NewerVersion(u32),
    #[error("{entry}, on line {line}, was edited")]
    Edited { entry: String, line: usize },
    #[error("{entry}, on line {line}, was added")]
    Added { entry: String, line: usize },
    #[error("line {0} is no part of the export: it was added, damaged or cut short")]
    Unreadable(usize),
    #[error("{entry}, on line {line}, was moved, or {other} was, which now comes before it")]
    Moved { entry: String, other: String, line: usize },
    #[error("{0}")]
    Missing(Flaw),
    #[error("{0} is missing")]
    MissingEntry(String),
    #[error("{}", missing_numbers(.0, .1.as_deref()))]
    MissingNumbers(RangeInclusive<i64>, Option<String>),
    #[error("the export's first line is missing, so its start was cut off")]
    NoStart,
    #[error("the export's last line is missing, so its end was cut off")]
    NoEnd,
    #[error("{0} is signed, but is not what the ledger's chain of hashes has")]
    OutsideChain(String),
    #[error("the entries do not end in the head that the export names")]
    WrongEnd,
    #[error("the head on line {0} of its file is not in the export: the ledger was rewritten")]
    HeadRewritten(usize),
    #[error(
        "the head on line {0} of its file was signed before the export was made, \
         and is beyond its end: the ledger was shortened"
    )]
    HeadCutOff(usize),
    #[error("none of the given heads is within the export, so they prove nothing")]
    HeadsElsewhere,
    #[error("an export with a filter cannot be held against heads; make one without")]
    HeadsWithFilter,
    #[error("there are more problems than these")]
    TooMany,
}

impl Problem {
    /// False where it is only that nothing can be proved.
    pub fn is_alteration(&self) -> bool {
        !matches!(
            self,
            Self::NothingSigned
                | Self::NewerVersion(_)
                | Self::HeadsElsewhere
                | Self::HeadsWithFilter
        )
    }
}

fn missing_numbers(range: &RangeInclusive<i64>, last: Option<&str>) -> String {
    let up_to = last.map(|last| format!(", up to {last}")).unwrap_or_default();
    if range.start() == range.end() {
        format!("the entry with the `number` {} is missing", range.start())
    } else {
        format!(
            "the entries with the `number` {} to {} are missing{up_to}",
            range.start(),
            range.end()
        )
    }
}
