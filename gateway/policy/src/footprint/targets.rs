//! Narrows the approval of a hazardous command to what that command is aimed at.
//!
//! Whoever allows `rm -r ../old` for good has not allowed `rm -r ~`, though one rule asks about
//! both. So a request names each target beside its rules, and an approval covers no other.

use std::collections::BTreeSet;

use toolgate_shell::{Command, Hazard, Unknown};

use super::Footprint;
use crate::guard::Fingerprinter;

/// Begins a target among the ids of rules, which cannot look like this.
const TARGET: &str = "(target)";
/// More targets than this are named as one.
const MAX_TARGETS: usize = 16;

pub fn is_target_grant(id: &str) -> bool {
    id.starts_with(TARGET)
}

impl Footprint {
    /// What a request for approval names beside its rules. None gives its target away.
    pub fn target_grants(&self, fingerprinter: Fingerprinter) -> Vec<String> {
        let mut targets = BTreeSet::new();
        for hazard in &self.script.hazards {
            let named = self.targets_of(*hazard);
            let named = if named.is_empty() { vec![self.spelt_out(|_| true)] } else { named };
            targets.extend(named.iter().map(|target| format!("{hazard:?} {target}")));
        }
        if self.script.unknown.contains(&Unknown::Limit) {
            targets.insert(self.spelt_out(|_| true));
        }
        let mut targets = Vec::from_iter(targets);
        if targets.len() > MAX_TARGETS {
            targets = vec![targets.join("\n")];
        }
        targets.iter().map(|target| format!("{TARGET}{}", fingerprinter.grant(target))).collect()
    }

    fn targets_of(&self, hazard: Hazard) -> Vec<String> {
        let commands = self.script.commands.iter();
        match hazard {
            Hazard::ForcePush => {
                vec![self.spelt_out(|command| command.args.iter().any(|word| word == "push"))]
            }
            Hazard::DownloadToShell => {
                commands.flat_map(|command| &command.connections).map(|to| to.url.clone()).collect()
            }
            Hazard::RemovalOutsideProject | Hazard::DiskOverwrite => {
                self.changed().map(|used| used.path.clone()).collect()
            }
        }
    }

    /// The project, and the words of the `wanted` commands.
    fn spelt_out(&self, wanted: impl Fn(&Command) -> bool) -> String {
        let commands = self.script.commands.iter().filter(|command| wanted(command));
        let words = Vec::from_iter(commands.map(|command| (&command.name, &command.args)));
        format!("{:?} {words:?}", self.project)
    }
}
