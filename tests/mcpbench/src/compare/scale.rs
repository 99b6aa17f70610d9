//! The same work in a usual deployment, and in one with ten times the namespaces, principals and
//! rules. None of it may grow faster than its job does.

use std::fs;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::deployment::{self, Deployment, Setup};
use super::{Bench, Verdict, report, upstream, way_to};
use crate::client::{Client, Target, Way};
use crate::process::{Process, free_port};
use crate::{LEGACY, Result, procfs};

/// The usual deployment has this many namespaces, 4 times as many principals and 20 times as many
/// rules.
const NAMESPACES: usize = 50;
const TOOLS_EACH: usize = 20;
const LISTS: usize = 200;
/// CPU times vary by about this much from run to run.
const NOISE: f64 = 1.5;

/// Each is named, with how many times larger its job is in the larger deployment.
const WORK: [(&str, &str, f64); 6] = [
    ("a first start, CPU ms", "≤ 10×", 10.0),
    ("a start with pins, CPU ms", "≤ 10×", 10.0),
    ("a reload of the policy, CPU ms", "≤ 10×", 10.0),
    ("a principal's first list, CPU ms", "≤ 10×", 10.0),
    ("a read, CPU µs", "≤ 1×", 1.0),
    ("memory at the peak, MB", "≤ 10×", 10.0),
];

pub fn measure(bench: &Bench) -> Result<Vec<Verdict>> {
    let upstream = upstream(&bench.me, free_port()?, TOOLS_EACH)?;
    let usual = costs(bench, upstream.port, NAMESPACES)?;
    let large = costs(bench, upstream.port, 10 * NAMESPACES)?;
    let verdict = |((work, target, most), (usual, large)): ((&str, _, f64), (f64, f64))| Verdict {
        work: format!("at ten times the size, {work}"),
        target,
        measured: format!("{usual:.1}, then {large:.1}: {:.1}×", large / usual),
        is_met: large / usual <= most * NOISE,
    };
    Ok(WORK.into_iter().zip(usual.into_iter().zip(large)).map(verdict).collect())
}

/// In the order of [`WORK`].
fn costs(bench: &Bench, port: u16, namespaces: usize) -> Result<[f64; 6]> {
    let setup = setup(bench, port, namespaces);
    let deployment = Deployment::new(bench, &format!("scale-{namespaces}"), setup)?;
    fs::remove_file(deployment.folder.join("gateway.lock"))?;
    fs::remove_dir_all(deployment.folder.join(".toolgate"))?;
    let start = || {
        let process = deployment.serve()?;
        wait_for_log(&deployment, "upstream is up", namespaces)?;
        Result::Ok((cpu_ms(&process)?, process))
    };
    let (first_start, _) = start()?;
    let (pinned_start, process) = start()?;

    let rule = "[[rule]]\nid = 'new'\ntools = ['n1__write']\naction = 'deny'";
    fs::write(deployment.folder.join("policies/new.toml"), rule)?;
    wait_for_log(&deployment, "reloaded the configuration", 1)?;
    let reloaded = cpu_ms(&process)?;
    crate::runtime()?.block_on(list_as_each(&deployment, namespaces))?;
    let list = (cpu_ms(&process)? - reloaded) / LISTS as f64;

    let read = report(bench.load(&way_to(&deployment, &process), "--connections 32").spawn()?)?;
    let read = read["cpu_us_per_call"].as_f64().ok_or("no CPU time")?;
    let peak = procfs::usage(process.child.id().into())?.peak_rss_kib as f64 * 1024.0 / 1e6;
    Ok([first_start, pinned_start, reloaded - pinned_start, list, read, peak])
}

fn setup(bench: &Bench, port: u16, namespaces: usize) -> Setup {
    let principals = 4 * namespaces;
    let principal =
        |n| format!("[principals.u{n}]\nkey = '{}'\ngroups = ['team{}']\n", key(n), n % namespaces);
    // As teams write them: for one tool, for one person, and for one team's use of a namespace.
    let rule = |n: usize| {
        let (namespace, tool) = (n % namespaces, n / namespaces % (TOOLS_EACH - super::OWN_TOOLS));
        let scope = match n % 3 {
            0 => format!("tools = ['n{namespace}__extra_{tool}']\nwhen = 'args.text == \"{n}\"'"),
            1 => format!("principals = ['u{}']\nwhen = 'args.text == \"{n}\"'", n % principals),
            _ => {
                format!("groups = ['team{namespace}']\ntools = ['n{}__*']", (n + tool) % namespaces)
            }
        };
        format!("[[rule]]\nid = 'r{n}'\naction = 'deny'\n{scope}\n")
    };
    let settings = format!("trust = 'guarded'\n[mcp]\nurl = 'http://127.0.0.1:{port}/mcp'");
    let namespace = |n| (format!("namespaces/n{n}.toml"), settings.clone());
    let rules_of = |n: usize| {
        (format!("policies/team{n}.toml"), String::from_iter((20 * n..20 * (n + 1)).map(rule)))
    };
    Setup {
        policy: deployment::baseline(),
        upstream: Some(port),
        gateway: (0..principals).map(principal).collect(),
        files: (1..namespaces).map(namespace).chain((0..namespaces).map(rules_of)).collect(),
        ..bench.usual()
    }
}

fn key(principal: usize) -> String {
    format!("tg_mcpbench_{principal:032}")
}

async fn list_as_each(deployment: &Deployment, namespaces: usize) -> Result<()> {
    for number in 0..LISTS {
        let credential = format!("authorization: Bearer {}", key(number));
        let way = Way::http(&deployment.url(), [credential.as_str()])?;
        let list = Some(namespaces * TOOLS_EACH / 2);
        let target = Target { way, era: LEGACY.into(), tool: String::new(), bytes: None, list };
        Client::open(Arc::new(target), number).await?.call().await?;
    }
    Ok(())
}

fn cpu_ms(process: &Process) -> Result<f64> {
    Ok(procfs::usage(process.child.id().into())?.cpu_us as f64 / 1000.0)
}

fn wait_for_log(deployment: &Deployment, words: &str, times: usize) -> Result<()> {
    let began = Instant::now();
    while fs::read_to_string(deployment.folder.join("log"))?.matches(words).count() < times {
        if began.elapsed() > Duration::from_secs(120) {
            return Err(format!("the log does not say {words:?} {times} times").into());
        }
        sleep(Duration::from_millis(20));
    }
    Ok(())
}
