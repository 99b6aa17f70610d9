//! The report that CI systems read.

use toolgate_wire::text::printable;

use super::Report;

fn escaped(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn junit(reports: &[Report]) -> String {
    let case = |Report { name, agent, time, failures }: &Report| {
        let all = Vec::from_iter(failures.iter().map(|failure| escaped(failure)));
        let failure = all
            .first()
            .map(|first| format!(r#"<failure message="{first}">{}</failure>"#, all.join("\n")));
        format!(
            "    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3}\">{}</testcase>\n",
            escaped(agent),
            escaped(name),
            time.as_secs_f64(),
            failure.unwrap_or_default()
        )
    };
    let (count, failed) =
        (reports.len(), reports.iter().filter(|report| !report.failures.is_empty()).count());
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"toolgate eval\" tests=\"{count}\" failures=\"{failed}\">\n{}  </testsuite>\n</testsuites>\n",
        String::from_iter(reports.iter().map(case))
    )
}
