//! What a call costs. Rounds are interleaved, since only ratios within one round mean anything on a
//! shared machine.

use std::time::Instant;

use serde_json::Value;

use super::cases::{self, Case, NGINX, READ};
use super::deployment::Deployment;
use super::{Bench, Verdict, entries, median, report};
use crate::{LEGACY, MODERN, Result, http};

const CPU: &str = "cpu_us_per_call";
const ERAS: [&str; 2] = [LEGACY, MODERN];

/// A case, the one whose CPU it is held to, how many times that it may take, and the same in words.
const TARGETS: [(&str, &str, f64, &str); 6] = [
    (READ, NGINX, 4.0, "≤ 4× nginx's CPU"),
    ("toolgate, a write", NGINX, 5.5, "≤ 5.5× nginx's CPU"),
    ("toolgate, OTLP export", READ, 1.5, "≤ 1.5× a read"),
    ("toolgate, 10,000 tools and 1,000 rules", READ, 1.2, "≤ 1.2× a read"),
    (
        "toolgate, a list of 10,000",
        "nginx, a list of 10,000",
        1.5,
        "prepared bytes: ≤ 1.5× nginx's CPU to forward them",
    ),
    ("toolgate, a large ledger", READ, 1.2, "≤ 1.2× a read"),
];

/// Each case, with its reports of each round in each era.
struct Results(Vec<(Case, [Vec<Value>; 2])>);

pub fn measure(bench: &Bench) -> Result<Vec<Verdict>> {
    let (rounds, duration): (usize, f64) =
        (bench.flags.get("--rounds")?.unwrap_or(5), bench.flags.get("--duration")?.unwrap_or(2.0));
    let (cases, proxies) = cases::start(bench)?;
    if cases.is_empty() {
        return Ok(Vec::new());
    }
    let mut results = Results(cases.into_iter().map(|case| (case, Default::default())).collect());
    for round in 1..=rounds {
        eprintln!("round {round} of {rounds}");
        for (index, era) in ERAS.iter().enumerate() {
            for (case, reports) in &mut results.0 {
                let options =
                    format!("--era {era} --duration {duration} --warmup 0.4 {}", case.load);
                match report(bench.load(&proxies[&case.proxy].way, &options).spawn()?) {
                    Ok(report) => reports[index].push(report),
                    Err(error) if case.proxy.starts_with("peer ") => {
                        eprintln!("{} has no figure for {era}: {error}", case.label)
                    }
                    Err(error) => return Err(format!("{}: {error}", case.label).into()),
                }
            }
        }
    }
    results.print();
    eprintln!("checking the ledgers");
    for (name, proxy) in &proxies {
        let Some((deployment, before)) = &proxy.deployment else { continue };
        let own = results.0.iter().filter(|(case, _)| case.proxy == *name);
        deployment.check_ledger(
            before + own.flat_map(|(_, eras)| eras.iter().flatten()).map(entries).sum::<u64>(),
        )?;
        if name == "otlp" {
            let stats: Value =
                serde_json::from_str(&http::get(bench.upstream.port, "/stats", "")?)?;
            let bytes_a_call = stats["trace_bytes"].as_f64().unwrap_or(0.0)
                / deployment.metric("toolgate_calls_total")?;
            if deployment.metric("toolgate_traces_dropped_total")? > 0.0 || bytes_a_call < 500.0 {
                return Err("not every call was exported".into());
            }
        }
    }
    if let Some((usual, _)) = proxies.get("usual").and_then(|proxy| proxy.deployment.as_ref()) {
        time_replay(usual)?;
    }
    Ok(results.verdicts())
}

fn time_replay(calls: &Deployment) -> Result<()> {
    let (draft, began) = (calls.folder.join("policies"), Instant::now());
    let report = calls.json(&["policy", "replay", "--policies", &draft.to_string_lossy()])?;
    if report["unchanged"] != report["calls"] {
        return Err(format!("the replay did not judge every call: {report}").into());
    }
    println!(
        "\n`policy replay` of the baseline policy: {} calls in {:.1?}",
        report["calls"],
        began.elapsed()
    );
    Ok(())
}

impl Results {
    fn values(&self, label: &str, era: usize, key: &str) -> Vec<f64> {
        let reports =
            self.0.iter().filter(|(case, _)| case.label == label).flat_map(|(_, eras)| &eras[era]);
        reports.filter_map(|report| report[key].as_f64()).collect()
    }

    fn ratio(&self, label: &str, other: &str) -> [f64; 2] {
        [0, 1].map(|era| {
            median(
                self.values(label, era, CPU)
                    .into_iter()
                    .zip(self.values(other, era, CPU))
                    .map(|(own, other)| own / other),
            )
        })
    }

    /// The case in which nginx does the same work.
    fn yardstick(&self, label: &str) -> &str {
        let twin = label
            .strip_prefix(READ)
            .or(label.strip_prefix(NGINX))
            .map(|work| format!("{NGINX}{work}"))
            .unwrap_or_default();
        self.0.iter().map(|(case, _)| &*case.label).find(|label| *label == twin).unwrap_or(NGINX)
    }

    fn print(&self) {
        let both = |[legacy, modern]: [f64; 2], digits: usize| {
            format!("{legacy:.digits$} / {modern:.digits$}").replace("NaN", "-")
        };
        let medians = |label, key| both([0, 1].map(|era| median(self.values(label, era, key))), 0);
        let (alone, busy): (Vec<_>, Vec<_>) = self
            .0
            .iter()
            .map(|(case, _)| &*case.label)
            .partition(|label| label.ends_with(", alone"));
        println!(
            "Each pair is for {LEGACY} / {MODERN}.\n\n| Proxy | Calls/s | CPU µs/call | × nginx | Peak MiB |\n|---|--:|--:|--:|--:|"
        );
        for label in busy {
            let peak = self.values(label, 0, "peak_rss_mib").into_iter().fold(0.0, f64::max);
            println!(
                "| {label} | {} | {} | {} | {peak:.0} |",
                medians(label, "calls_per_s"),
                medians(label, CPU),
                both(self.ratio(label, self.yardstick(label)), 1)
            );
        }
        for (case, _) in self
            .0
            .iter()
            .filter(|(case, _)| case.proxy == "postgres" || case.proxy == "redis")
            .filter(|(case, _)| !case.label.ends_with(", alone"))
        {
            println!(
                "\n{}: the stores take {} µs of CPU a call",
                case.label,
                medians(&case.label, "store_cpu_us_per_call")
            );
        }
        println!("\n| One call at a time | p50 µs | p99 µs |\n|---|--:|--:|");
        for label in alone {
            println!(
                "| {} | {} | {} |",
                label.trim_end_matches(", alone"),
                medians(label, "p50_us"),
                medians(label, "p99_us")
            );
        }
    }

    fn verdicts(&self) -> Vec<Verdict> {
        let verdict = |work: &str, target, values: [f64; 2], unit, most| {
            values.iter().all(|value| !value.is_nan()).then(|| Verdict {
                work: work.replace("toolgate, ", "").replace(READ, "a read"),
                target,
                measured: format!("{:.2} / {:.2}{unit}", values[0], values[1]),
                is_met: values.iter().all(|value| *value <= most),
            })
        };
        let added = |label, era, key| {
            self.values(label, era, key)
                .into_iter()
                .zip(self.values("no proxy, alone", era, key))
                .map(|(own, direct)| own - direct)
        };
        let p50 = [0, 1].map(|era| {
            median(
                added("toolgate, alone", era, "p50_us")
                    .zip(added("nginx, alone", era, "p50_us"))
                    .map(|(own, nginx)| own / nginx),
            )
        });
        let p99 = [0, 1].map(|era| median(added("toolgate, alone", era, "p99_us")) / 1000.0);
        let costs = TARGETS.map(|(label, other, most, target)| {
            verdict(label, target, self.ratio(label, other), "×", most)
        });
        let in_hops = [0, 1].map(|era| {
            let [large, small, hop] =
                ["toolgate, 20 KB", READ, NGINX].map(|label| self.values(label, era, CPU));
            median(
                large.iter().zip(small).zip(hop).map(|((large, small), hop)| (large - small) / hop),
            )
        });
        let others = [
            verdict("what 20 KB of source text adds", "≤ 10 nginx hops", in_hops, " hops", 10.0),
            verdict("added latency, p50", "≤ 2.5× nginx's", p50, "×", 2.5),
            verdict("added latency, p99", "< 1 ms", p99, " ms", 1.0),
        ];
        costs.into_iter().chain(others).flatten().collect()
    }
}
