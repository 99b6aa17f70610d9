//! Verifies a [signed export](super::export), in one pass and with no deployment.
//!
//! A line whose signature holds is *authentic*. Authentic lines must be of one export, each there
//! once and in order. Any other line is a *suspect* until the end: if the place that it claims has
//! stayed empty it was edited, and otherwise it was added. Places that are still empty then are
//! missing entries.

mod chain;
mod coverage;
mod lines;
mod problem;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead};

use chain::ChainCheck;
use coverage::Coverage;
use lines::Lines;
pub use problem::Problem;
use toolgate_store::{Flaw, Head, Mark};
use toolgate_wire::json::Tree;
use toolgate_wire::text::excerpt;

use super::export::{FIRST_KIND, LAST_KIND, Statement, VERSION, name_of};
use super::heads::KeptHead;
use super::signing::PublicKeys;

const MAX_PROBLEMS: usize = 100;
const MAX_NAME_BYTES: usize = 64;

#[derive(Debug, Default)]
pub struct ExportReport {
    /// What the export says that it covers, if an authentic line does.
    pub statement: Option<Statement>,
    /// How many authentic entries it has.
    pub entries: usize,
    pub problems: Vec<Problem>,
    /// Those of the given heads that it holds.
    pub held: Vec<KeptHead>,
}

/// Where a line belongs. They sort in the order of the export.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    First,
    Entry(i64),
    Last,
}

/// What a line says of itself.
struct Claim {
    place: Place,
    name: String,
    /// The entry, if the line is one and says which.
    mark: Option<Mark>,
    /// The line's number in the file.
    line: usize,
}

#[derive(Default)]
struct Verifier<'a> {
    heads: &'a [KeptHead],
    report: ExportReport,
    export_id: Option<String>,
    has_first: bool,
    has_last: bool,
    numbers: Coverage,
    /// The entries of each chain.
    chains: BTreeMap<i64, Coverage>,
    /// The names that lines have given to the entries before them, where those were not there.
    absent_names: HashMap<i64, String>,
    last_authentic: Option<Claim>,
    suspects: Vec<Claim>,
    /// It is given up at the first entry that is out of place, as the chain then cannot fit.
    chain_check: Option<ChainCheck<'a>>,
}

/// Blocks.
pub fn verify(
    input: impl BufRead,
    keys: &PublicKeys,
    heads: &[KeptHead],
) -> io::Result<ExportReport> {
    let mut verifier = Verifier { heads, ..Verifier::default() };
    let mut lines = Lines::new(input);
    while let Some(text) = lines.next_filled()? {
        if verifier.has_seen_enough() {
            return Ok(verifier.finish(false));
        }
        let object = Tree::parse(&text).ok();
        match object.and_then(|object| Some((Claim::of(&object, lines.number)?, object))) {
            Some((claim, object)) if keys.have_signed(&object) => verifier.take(claim, object),
            Some((claim, _)) => verifier.suspects.push(claim),
            None => verifier.report.problems.push(Problem::Unreadable(lines.number)),
        }
    }
    Ok(verifier.finish(true))
}

impl Claim {
    fn of(object: &Tree, line: usize) -> Option<Self> {
        let number = |name| object.get(name)?.as_scalar()?.parse::<i64>().ok();
        let statement = |place, name: &str| Self { place, name: name.into(), mark: None, line };
        match text(object, "kind").as_deref() {
            Some(FIRST_KIND) => return Some(statement(Place::First, "the export's first line")),
            Some(LAST_KIND) => return Some(statement(Place::Last, "the export's last line")),
            _ => {}
        }
        let chain = number("chain").unwrap_or(0);
        let seq = number("entry")?;
        let mut mark = Mark { chain, seq: Some(seq), hash: Default::default() };
        // A hash that cannot be read fits no entry.
        let _ = hex::decode_to_slice(text(object, "hash").unwrap_or_default(), &mut mark.hash);
        let id = text(object, "id").unwrap_or_default();
        Some(Self {
            place: Place::Entry(number("number").unwrap_or(0)),
            name: name_of(chain, seq, &excerpt(&id, MAX_NAME_BYTES)),
            mark: Some(mark),
            line,
        })
    }
}

impl Verifier<'_> {
    /// It bounds the memory that a file full of problems takes.
    fn has_seen_enough(&self) -> bool {
        let gaps = self.numbers.count_runs().saturating_sub(1);
        self.report.problems.len() + self.suspects.len() + gaps >= MAX_PROBLEMS
    }

    /// Takes an authentic line.
    fn take(&mut self, claim: Claim, object: Tree) {
        let export = text(&object, "export").unwrap_or_default();
        if *self.export_id.get_or_insert_with(|| export.clone()) != export || !self.fill(&claim) {
            self.report.problems.push(Problem::Added { entry: claim.name, line: claim.line });
            return;
        }
        let before = self.last_authentic.take();
        if let Some(before) = before.filter(|before| before.place > claim.place) {
            let (entry, other) = (claim.name.clone(), before.name);
            self.report.problems.push(Problem::Moved { entry, other, line: claim.line });
        }
        let previous_name = text(&object, "previous");
        let previous_number = match (claim.place, claim.mark) {
            (Place::Entry(number), Some(mark)) => {
                self.take_entry(&claim, object, mark);
                number - 1
            }
            _ => self.take_statement(&claim, &object),
        };
        if let Some(name) = previous_name
            && !self.numbers.contains(previous_number)
        {
            self.absent_names.insert(previous_number, name);
        }
        self.last_authentic = Some(claim);
    }

    /// Returns false if the line's place is taken.
    fn fill(&mut self, claim: &Claim) -> bool {
        let is_free = match claim.place {
            Place::First => !std::mem::replace(&mut self.has_first, true),
            Place::Last => !std::mem::replace(&mut self.has_last, true),
            Place::Entry(number) => number > 0 && self.numbers.insert(number),
        };
        if let (true, Some(Mark { chain, seq: Some(seq), .. })) = (is_free, claim.mark) {
            self.chains.entry(chain).or_default().insert(seq);
        }
        is_free
    }

    fn take_entry(&mut self, claim: &Claim, object: Tree, mark: Mark) {
        self.report.entries += 1;
        if claim.place != Place::Entry(self.report.entries as i64) {
            self.chain_check = None;
        }
        if let Some(check) = &mut self.chain_check
            && !check.take(object, mark)
        {
            self.report.problems.push(Problem::OutsideChain(claim.name.clone()));
        }
    }

    /// Returns the number of entries that the line says come before it.
    fn take_statement(&mut self, claim: &Claim, object: &Tree) -> i64 {
        let Ok(statement) = serde_json::from_str::<Statement>(&object.compact()) else {
            self.report.problems.push(Problem::Unreadable(claim.line));
            return 0;
        };
        if claim.place == Place::First && statement.filter.is_null() && self.report.entries == 0 {
            let start = Head::parse(&statement.after).unwrap_or_default();
            self.chain_check = Some(ChainCheck::new(start, self.heads));
        }
        let entries = statement.entries.unwrap_or(0);
        if claim.place == Place::Last || self.report.statement.is_none() {
            self.report.statement = Some(statement);
        }
        entries
    }

    /// `is_whole` says that the file has been read to its end.
    fn finish(mut self, is_whole: bool) -> ExportReport {
        let version = self.report.statement.as_ref().map_or(VERSION, |own| own.version);
        if self.export_id.is_none() || version > VERSION {
            let is_newer = version > VERSION;
            self.report.problems = vec![if is_newer {
                Problem::NewerVersion(version)
            } else {
                Problem::NothingSigned
            }];
            return self.report;
        }
        self.judge_suspects();
        self.report_missing(is_whole);
        if self.report.problems.is_empty() {
            self.finish_chain_check();
        }
        if !is_whole || self.report.problems.len() > MAX_PROBLEMS {
            self.report.problems.truncate(MAX_PROBLEMS);
            self.report.problems.push(Problem::TooMany);
        }
        self.report
    }

    fn judge_suspects(&mut self) {
        let count = self.report.statement.as_ref().and_then(|statement| statement.entries);
        for suspect in std::mem::take(&mut self.suspects) {
            let is_beyond = matches!(
                (suspect.place, count),
                (Place::Entry(number), Some(count)) if number > count
            );
            let is_edited = !is_beyond && self.fill(&suspect);
            let Claim { name: entry, line, .. } = suspect;
            self.report.problems.push(if is_edited {
                Problem::Edited { entry, line }
            } else {
                Problem::Added { entry, line }
            });
        }
    }

    fn report_missing(&mut self, is_whole: bool) {
        let problems = &mut self.report.problems;
        if !self.has_first {
            problems.push(Problem::NoStart);
        }
        let statement = self.report.statement.as_ref();
        let bounds = statement.filter(|statement| is_whole && statement.filter.is_null());
        let bounds = bounds.and_then(|own| Head::parse(&own.after).zip(Head::parse(&own.through)));
        if let Some((after, through)) = bounds {
            for Mark { chain, seq, .. } in through.marks {
                let wanted = after.last_in(chain).saturating_add(1)..=seq.unwrap_or(0);
                for gap in self.chains.entry(chain).or_default().gaps(wanted) {
                    let (first, last) = gap.into_inner();
                    let flaw = Flaw::Missing { first, last };
                    let flaw = if chain == 0 { flaw } else { Flaw::InChain(chain, Box::new(flaw)) };
                    problems.push(Problem::Missing(flaw));
                }
            }
        } else {
            let count = statement.and_then(|statement| statement.entries);
            for gap in self.numbers.gaps(1..=count.or(self.numbers.last()).unwrap_or(0)) {
                problems.push(match self.absent_names.remove(gap.end()) {
                    Some(name) if gap.start() == gap.end() => Problem::MissingEntry(name),
                    name => Problem::MissingNumbers(gap, name),
                });
            }
        }
        if is_whole && !self.has_last {
            problems.push(Problem::NoEnd);
        }
    }

    fn finish_chain_check(&mut self) {
        let ExportReport { statement: Some(statement), problems, held, .. } = &mut self.report
        else {
            return;
        };
        match self.chain_check.take() {
            Some(check) => {
                let through = Head::parse(&statement.through).unwrap_or_default();
                *held = check.finish(&through, &statement.at, problems);
            }
            None if statement.filter.is_null() => problems.push(Problem::WrongEnd),
            None if !self.heads.is_empty() => problems.push(Problem::HeadsWithFilter),
            None => {}
        }
    }
}

fn text(object: &Tree, name: &str) -> Option<String> {
    Some(object.get(name)?.as_str()?.into_owned())
}
