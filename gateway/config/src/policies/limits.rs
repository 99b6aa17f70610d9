//! `[[limit]]`.

use std::time::Duration;

use toolgate_policy::{Limit, Meter, Per, Rate};

use super::Origin;
use super::rules::read_head;
use crate::Diagnostic;
use crate::field::Field;
use crate::table::Table;

const METERS: [&str; 5] = ["rate", "concurrency", "max_calls", "max_duration", "max_repeats"];
const REPEAT_WINDOW: Duration = Duration::from_secs(300);

pub fn read(mut table: Table<'_>) -> Option<(Limit, Origin)> {
    let (id, scope, origin) = read_head(&mut table);
    let count = |field: Field<'_>| u32::try_from(field.count(1_000_000_000)?).ok();
    let burst = beside(&mut table, "burst", "rate").and_then(count);
    let window = beside(&mut table, "window", "max_repeats")
        .and_then(Field::duration)
        .unwrap_or(REPEAT_WINDOW);
    let shared = [
        table
            .take("rate")
            .and_then(rate)
            .map(|rate| Meter::Rate { rate, burst: burst.unwrap_or(rate.calls) }),
        table.take("concurrency").and_then(count).map(Meter::Concurrency),
    ];
    let of_a_run = [
        table.take("max_calls").and_then(count).map(Meter::Calls),
        table.take("max_duration").and_then(Field::duration).map(Meter::Duration),
        table.take("max_repeats").and_then(count).map(|max| Meter::Repeats { max, window }),
    ];
    let needs_run = of_a_run.iter().any(Option::is_some);
    let per = table.take("per").and_then(|field| per(field, needs_run));
    let misspelt = table.finish(&[]);
    if !METERS.iter().any(|key| table.get(key).is_some() || misspelt.contains(key)) {
        let help = format!("add {}", crate::field::choices(&METERS));
        table
            .reader
            .report(Diagnostic::error("this limit limits nothing").at(&origin.id).help(help));
    }
    let per = per.unwrap_or(Per { principal: true, ..Per::default() });
    let meters = shared.into_iter().chain(of_a_run).flatten().collect();
    Some((Limit { id: id?, scope, per, meters }, origin))
}

/// A key that means something only beside another.
fn beside<'a>(table: &mut Table<'a>, key: &'static str, other: &str) -> Option<Field<'a>> {
    let field = table.take(key)?;
    if table.get(other).is_some() {
        return Some(field);
    }
    field.reject(&format!("goes only with `{other}`"), "add that, or remove this")
}

fn rate(field: Field<'_>) -> Option<Rate> {
    let rate = field.word()?.parse().ok();
    rate.or_else(|| {
        field.reject("is not a rate", r#"write it like "5/s", "100/min", "100/h" or "1000/day""#)
    })
}

fn per(field: Field<'_>, needs_run: bool) -> Option<Per> {
    let word =
        |element: Field<'_>| element.one_of(&["principal", "run", "tool", "all"], |word| word);
    let words: Vec<_> = field.list().into_iter().map(word).collect::<Option<_>>()?;
    let run = words.contains(&"run");
    if words.contains(&"all") && words.len() > 1 {
        field.reject("cannot combine `all` with another", "keep one or the other")
    } else if needs_run && !run {
        field.reject(
            "must hold `run`, as budgets and repeats are counted in a run",
            "add it, or use `rate`",
        )
    } else {
        // Runs belong to a principal.
        Some(Per {
            principal: run || words.contains(&"principal"),
            run,
            tool: words.contains(&"tool"),
        })
    }
}
