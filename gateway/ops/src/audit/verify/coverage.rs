//! A set of numbers that takes little room while they are mostly consecutive.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

#[derive(Debug, Default)]
pub struct Coverage {
    /// The first and the last number of each run.
    runs: BTreeMap<i64, i64>,
}

impl Coverage {
    pub fn contains(&self, number: i64) -> bool {
        self.runs.range(..=number).next_back().is_some_and(|(_, last)| *last >= number)
    }

    /// Returns false if it was there already.
    pub fn insert(&mut self, number: i64) -> bool {
        if self.contains(number) {
            return false;
        }
        let before = self.runs.range(..number).next_back();
        let joined = before.filter(|(_, last)| **last + 1 == number).map(|(first, _)| *first);
        let after = number.checked_add(1).and_then(|next| self.runs.remove(&next));
        self.runs.insert(joined.unwrap_or(number), after.unwrap_or(number));
        true
    }

    pub fn count_runs(&self) -> usize {
        self.runs.len()
    }

    pub fn last(&self) -> Option<i64> {
        self.runs.values().next_back().copied()
    }

    /// The numbers of `wanted` that it lacks.
    pub fn gaps(&self, wanted: RangeInclusive<i64>) -> Vec<RangeInclusive<i64>> {
        let (mut next, end) = wanted.into_inner();
        let mut gaps = Vec::new();
        for (&first, &last) in &self.runs {
            gaps.push(next..=end.min(first.saturating_sub(1)));
            next = next.max(last.saturating_add(1));
        }
        gaps.push(next..=end);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_join_and_gaps_stay_within_what_is_wanted() {
        let mut coverage = Coverage::default();
        assert!([3, 5, 4, 9, 20].into_iter().all(|number| coverage.insert(number)));
        assert!(!coverage.insert(4));
        assert_eq!(coverage.count_runs(), 3);
        assert_eq!(coverage.gaps(1..=12), [1..=2, 6..=8, 10..=12]);
        assert!(coverage.gaps(3..=5).is_empty());
    }
}
