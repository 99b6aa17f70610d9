//! `policy test`.

use std::io::{self, Write};

use serde_json::json;
use toolgate_catalog::Lock;
use toolgate_config::Config;
use toolgate_ops::policy::{CaseReport, run_cases};

use crate::args::FormatArgs;
use crate::commands::{CommandResult, Verdict, verdict_after_output};
use crate::error::Error;
use crate::output::wants_colour;

pub fn run(config: &Config, lock: &Lock, strict: bool, format: FormatArgs) -> CommandResult {
    if config.policies.cases.is_empty() {
        return Err(Error::NotFound("the policy has no `[[test]]`, so nothing was tested".into()));
    }
    let CaseReport { passed, failures, uncovered } = run_cases(config, lock);
    let is_good = failures.is_empty() && (!strict || uncovered.is_empty());
    let report = if format.json {
        json!({ "ok": is_good, "passed": passed, "failures": failures, "uncovered": uncovered })
            .to_string()
    } else {
        let has_colour = wants_colour(&io::stdout());
        let mut text: String =
            failures.iter().map(|failure| failure.render(has_colour) + "\n\n").collect();
        if !uncovered.is_empty() {
            text += &format!("No case is decided by: {}\n", Vec::from_iter(uncovered).join(", "));
        }
        format!("{text}Cases: {passed} passed, {} failed.", failures.len())
    };
    verdict_after_output(Verdict::good_if(is_good), writeln!(io::stdout(), "{report}"))
}
