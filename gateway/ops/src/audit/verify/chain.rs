//! Holds the entries of an export without a filter against the ledger's own hashes, and against
//! heads that were kept. This is what does not rest on the word of whoever signed the export.

use std::collections::{BTreeSet, HashMap};

use toolgate_store::{Head, Mark};
use toolgate_wire::json::Tree;

use super::Problem;
use crate::audit::export::{StoredColumns, advance, is_same_head};
use crate::audit::heads::KeptHead;
use crate::audit::line;
use crate::audit::signing::canonical;

/// The members that an export adds to an entry's line.
const ADDED_MEMBERS: [&str; 3] = ["export", "number", "signature"];

pub struct ChainCheck<'a> {
    ends: Head,
    heads: &'a [KeptHead],
    /// For each chain and entry, the indexes of the heads that name it.
    sought: HashMap<(i64, Option<i64>), Vec<usize>>,
    met: BTreeSet<usize>,
    contradicted: BTreeSet<usize>,
}

impl<'a> ChainCheck<'a> {
    /// `start` is the head that the export follows.
    pub fn new(start: Head, heads: &'a [KeptHead]) -> Self {
        let mut sought = HashMap::<_, Vec<_>>::new();
        for (index, kept) in heads.iter().enumerate() {
            for mark in &kept.head.marks {
                sought.entry((mark.chain, mark.seq)).or_default().push(index);
            }
        }
        let mut check = Self {
            ends: Head::default(),
            heads,
            sought,
            met: BTreeSet::new(),
            contradicted: BTreeSet::new(),
        };
        for mark in start.marks {
            check.meet(mark);
        }
        check
    }

    /// Whether the line is that of the chain's next entry, and shows just what its hash covers.
    pub fn take(&mut self, mut line: Tree, mark: Mark) -> bool {
        let stored = line.remove("stored").map(|stored| stored.compact()).unwrap_or_default();
        let Ok(columns) = serde_json::from_str::<StoredColumns>(&stored) else { return false };
        let entry = columns.into_entry(mark);
        for name in ADDED_MEMBERS {
            line.remove(name);
        }
        let is_shown_truly = Tree::parse(&line::members(&entry).finish())
            .is_ok_and(|expected| canonical(expected) == canonical(line));
        let follows = entry.follows(self.ends.of(mark.chain));
        self.meet(mark);
        is_shown_truly && follows
    }

    /// Returns the heads that the export holds. `at` is when it was made.
    pub fn finish(self, through: &Head, at: &str, problems: &mut Vec<Problem>) -> Vec<KeptHead> {
        if !is_same_head(&self.ends, through) {
            problems.push(Problem::WrongEnd);
        }
        let made_at = humantime::parse_rfc3339(at).ok();
        let mut held = Vec::new();
        for (index, kept) in self.heads.iter().enumerate() {
            let is_beyond =
                kept.head.marks.iter().any(|mark| mark.seq > Some(through.last_in(mark.chain)));
            if self.contradicted.contains(&index) {
                problems.push(Problem::HeadRewritten(kept.line));
            } else if is_beyond && kept.signed_at.is_some() && kept.signed_at < made_at {
                problems.push(Problem::HeadCutOff(kept.line));
            } else if !is_beyond && self.met.contains(&index) {
                held.push(kept.clone());
            }
        }
        if problems.is_empty() && held.is_empty() && !self.heads.is_empty() {
            problems.push(Problem::HeadsElsewhere);
        }
        held
    }

    fn meet(&mut self, mark: Mark) {
        advance(&mut self.ends, mark);
        for index in self.sought.remove(&(mark.chain, mark.seq)).unwrap_or_default() {
            let kept = self.heads.get(index).and_then(|kept| kept.head.of(mark.chain));
            if kept == Some(mark) {
                self.met.insert(index);
            } else {
                self.contradicted.insert(index);
            }
        }
    }
}
