//! Finds dates and times, and tells one that was read from the clock from one that was chosen.
//!
//! What these patterns match is served unpinned, so they admit no word but those of the calendar.

use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use chrono::{Datelike, Month, NaiveDate};
use regex::Captures;

use crate::pattern::Pattern;

/// How far from the clock a time may be, so that "a week ago" and "in a week" are near it.
const NEAR_DAYS: i64 = 10;
const SECONDS_IN_A_DAY: i64 = 86_400;

/// A date, with or without its weekday and its time of day; or a month; or "the year is 2026".
pub static DATE: Pattern = Pattern::new(
    r"(?<value>
      ( \b(Mon|Tues?|Wed(nes)?|Thu(rs)?|Fri|Sat(ur)?|Sun)(day)?,?\s )?
      ( (?<year>\d{4})[-/](?<month>\d\d?)[-/](?<day>\d\d?)
        | \b(?<either>\d\d?)[/.](?<other>\d\d?)[/.](?<last_year>\d{4})
        | (?<packed>20\d\d[01]\d[0-3]\d) ([-_T]?\d{6}|\b)
        | \b((?<day_before>\d\d?)(st|nd|rd|th)?\s)?
            (?<name> Jan(uary)?|Feb(ruary)?|Mar(ch)?|Apr(il)?|May|June?|July?|Aug(ust)?
                     |Sep(tember)?|Oct(ober)?|Nov(ember)?|Dec(ember)? )
            (\s\s?(?<day_after>\d\d?)(st|nd|rd|th)?,?)?
            (\s\d\d:\d\d:\d\d(\s(UTC|GMT|[ECMP][SD]T|[CEW]ES?T|[BIJ]ST))?)? \s(?<named_year>\d{4})
        | \byear(\sis|:)\s(?<only_year>\d{4}) )
      ( (T|_|,?\s|\sat\s) \d\d?[:-]\d\d([:-]\d\d([.,-]\d{1,9})?)? (\s?[AP]M)? (Z|[+-]\d\d:?\d\d)? )?
      ( ,?\s\(?(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\)? )? )",
);
/// In seconds, or in their thousandth parts.
pub static UNIX_TIME: Pattern =
    Pattern::new(r"(^|\D) (?<value> (?<seconds>[12]\d{9}) (\d{3}){0,3} (\.\d{1,9})? ) \b");
pub static TIME_OF_DAY: Pattern =
    Pattern::new(r"(^|[^\w:+-]) (?<value> \d\d?:\d\d(:\d\d(\.\d{1,9})?)? (\s?[AP]M)? )");

/// The day of this process's first comparison. A time that was near the clock then stays so, or a
/// server that gives the time of its start would drift by running for long.
static FIRST_DAY: LazyLock<i64> = LazyLock::new(today);

/// In days since 1970.
type Days = RangeInclusive<i64>;

/// Whether `live` is near the clock, and `pinned` could have been when it was pinned. Both are
/// matches of [`DATE`] or of [`UNIX_TIME`].
pub fn follows_the_clock(pinned: &Captures<'_>, live: &Captures<'_>) -> bool {
    let today = today();
    let earliest = today.min(*FIRST_DAY) - NEAR_DAYS;
    let is_near = |days: &Days| *days.end() >= earliest && *days.start() <= today + NEAR_DAYS;
    let pinned = readings(pinned);
    readings(live).iter().filter(|live| is_near(live)).any(|live| {
        // Another time zone can be a day ahead.
        let latest = (today + 1).max(*live.start());
        pinned.iter().any(|pinned| *pinned.start() <= latest)
    })
}

fn today() -> i64 {
    let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    i64::try_from(seconds).unwrap_or_default() / SECONDS_IN_A_DAY
}

/// The days that a match may stand for. `03/04/2026` has two readings, and `2026-13-01` has none.
fn readings(found: &Captures<'_>) -> Vec<Days> {
    let text = |name| found.name(name).map(|part| part.as_str());
    let number = |name| text(name)?.parse::<u32>().ok();
    let one_day = |year, month, day| days(year?, month?, day?, 1);
    let packed = number("packed").and_then(|all| days(all / 10_000, all / 100 % 100, all % 100, 1));
    let named = text("name").and_then(|name| {
        let month = name.parse::<Month>().ok()?.number_from_month();
        match number("day_before").or(number("day_after")) {
            Some(day) => days(number("named_year")?, month, day, 1),
            None => days(number("named_year")?, month, 1, 31),
        }
    });
    let readings = [
        one_day(number("year"), number("month"), number("day")),
        one_day(number("last_year"), number("either"), number("other")),
        one_day(number("last_year"), number("other"), number("either")),
        packed,
        named,
        number("only_year").and_then(|year| days(year, 1, 1, 366)),
        number("seconds").map(|seconds| i64::from(seconds) / SECONDS_IN_A_DAY).map(|day| day..=day),
    ];
    readings.into_iter().flatten().collect()
}

/// `count` days from this date on.
fn days(year: u32, month: u32, day: u32, count: i64) -> Option<Days> {
    let date = NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day)?;
    // The default date is the first of 1970.
    let first = i64::from(date.num_days_from_ce() - NaiveDate::default().num_days_from_ce());
    Some(first..=first + count - 1)
}
