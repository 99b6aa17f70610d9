//! The report that CI systems read.

use toolgate_wire::text::printable;

use super::EvalReport;

fn escaped(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn junit(reports: &[EvalReport]) -> String {
    let count = reports.len();
    let failed = reports.iter().filter(|report| !report.failures.is_empty()).count();
    let cases = String::from_iter(reports.iter().map(test_case));
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="toolgate eval" tests="{count}" failures="{failed}">
{cases}  </testsuite>
</testsuites>
"#
    )
}

fn test_case(EvalReport { name, agent, time, failures }: &EvalReport) -> String {
    let failures = Vec::from_iter(failures.iter().map(|failure| escaped(failure)));
    let failure = match failures.first() {
        Some(first) => format!(r#"<failure message="{first}">{}</failure>"#, failures.join("\n")),
        None => String::new(),
    };
    format!(
        "    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3}\">{failure}</testcase>\n",
        escaped(agent),
        escaped(name),
        time.as_secs_f64(),
    )
}
