//! The two fields of a stored [`Detail`](toolgate_core::Detail) that the overview needs.
//!
//! Parsing each entry again would cost as much as writing it, so they are found by their keys.
//! Within a string, the quotes around a key would be escaped.

use std::sync::LazyLock;

use memchr::memmem::Finder;

/// This field directly follows `duration_us`, which tells the call's duration from an attempt's.
static AFTER_DURATION: LazyLock<Finder<'static>> =
    LazyLock::new(|| Finder::new(r#","arguments_bytes":"#));
static RESOLUTION: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#","resolution":{"#));

static CARRIED_OVER: LazyLock<Finder<'static>> =
    LazyLock::new(|| Finder::new(r#","carried_over":true"#));

#[derive(Debug, Default, PartialEq, Eq)]
pub struct DetailExcerpt {
    pub duration_us: Option<u64>,
    /// The call has been resolved or carried over, so an earlier entry has counted it.
    pub is_counted: bool,
}

impl DetailExcerpt {
    pub fn of(json: &str) -> Self {
        let is_counted =
            [&RESOLUTION, &CARRIED_OVER].iter().any(|key| key.find(json.as_bytes()).is_some());
        Self { duration_us: duration_in(json), is_counted }
    }
}

fn duration_in(json: &str) -> Option<u64> {
    let end = AFTER_DURATION.find(json.as_bytes())?;
    let (before, digits) = json.get(..end)?.rsplit_once(':')?;
    if before.ends_with(r#","duration_us""#) { digits.parse().ok() } else { None }
}

#[cfg(test)]
mod tests {
    use toolgate_core::{Attempt, AttemptOutcome, Detail, Resolution};

    use super::*;

    #[test]
    fn an_excerpt_is_not_misled_by_an_attempt_or_by_words() {
        let words = Some(r#"x,"duration_us":7,"arguments_bytes":1,"resolution":{"#.to_owned());
        let attempt = Attempt {
            outcome: AttemptOutcome::Answered,
            start_us: 1,
            duration_us: 2,
            error: None,
            tool: None,
            call: None,
        };
        for (duration_us, message, is_resolved) in
            [(Some(90), words.clone(), false), (None, words, true), (None, None, false)]
        {
            let resolution = is_resolved.then(|| Resolution::now("ann".into(), None));
            let detail = Detail {
                duration_us,
                message,
                resolution,
                attempts: vec![attempt.clone()],
                ..Detail::default()
            };
            assert_eq!(
                DetailExcerpt::of(&detail.to_json()),
                DetailExcerpt { duration_us, is_counted: is_resolved }
            );
        }
    }
}
