//! Queries and long jobs on a large ledger, timed as a user sees them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;
use toolgate_core::{Attempt, AttemptOutcome, CallRecord, CallState, Code, Detail, Stage};
use toolgate_policy::Effect;
use toolgate_store::Store;
use ulid::Ulid;

use crate::process::{Process, free_port};
use crate::{Flags, Result, http};

const MAX_QUERY_MS: f64 = 100.0;
const SPAN: Duration = Duration::from_secs(30 * 86_400);
const CALLS_PER_RUN: u32 = 40;
/// The one call of its principal, tool and code. It is old, so a query has to look far back.
const RARE: u32 = 1000;

/// A month of reads by 20 principals of 200 tools, of which one in 50 is denied.
pub fn fill(state: &Path, calls: u32) -> Result<()> {
    let first = SystemTime::now() - SPAN;
    crate::runtime()?.block_on(async {
        let store = Store::open_folder(state).await?;
        for number in 0..calls {
            store.wait_for_room().await?;
            store.append(call(number, first + SPAN / calls * number));
        }
        Ok(store.close().await?)
    })
}

fn call(number: u32, started_at: SystemTime) -> CallRecord {
    let (run, hash) = (number / CALLS_PER_RUN, || Some(format!("sha256:{number:064x}")));
    let name = |kind, count| if number == RARE { "rare".into() } else { format!("{kind}{count}") };
    let (state, code) = match number {
        RARE => (CallState::Failed, Some(Code::ToolTimeout)),
        _ if number % 50 == 7 => (CallState::Refused, Some(Code::PolicyDenied)),
        _ => (CallState::Succeeded, None),
    };
    let stages = [
        Stage::Resolve,
        Stage::Validate,
        Stage::Authorize,
        Stage::Limit,
        Stage::Record,
        Stage::Dispatch,
        Stage::Shape,
    ];
    let attempt = Attempt {
        outcome: AttemptOutcome::Answered,
        start_us: 40,
        duration_us: 900,
        error: None,
        tool: None,
        call: None,
    };
    let detail = Detail {
        schema_hash: hash(),
        policy_hash: hash(),
        result_hash: hash(),
        effect: Some(Effect::Read),
        attempts: vec![attempt],
        duration_us: Some(1000 + u64::from(number % 9000)),
        stages: stages.into_iter().zip((0..).step_by(7)).collect(),
        ..Detail::default()
    };
    CallRecord {
        id: Ulid::from_datetime(started_at).to_string(),
        started_at,
        run: format!("run{run}"),
        run_is_implicit: false,
        step: None,
        principal: name("user", run % 20),
        client: Some("mcpbench 0.1.0".into()),
        tool: format!("ns{}__{}", number % 10, name("tool", number / 10 % 20)),
        state,
        code,
        arguments: Some(format!(r#"{{"path":"src/module{number}/file.rs","head":40}}"#)),
        detail: Box::new(detail),
        result: None,
    }
}

pub fn run(args: &[String]) -> Result<()> {
    let (flags, me) = (Flags::parse(args, &["--toolgate", "--calls"])?, std::env::current_exe()?);
    let toolgate = flags.get::<PathBuf>("--toolgate")?.unwrap_or(me.with_file_name("toolgate"));
    let (calls, scratch) = (
        flags.get("--calls")?.unwrap_or(1_000_000),
        tempfile::tempdir_in(me.parent().ok_or("no folder")?)?,
    );
    let (folder, admin) = (scratch.path(), free_port()?);
    fill(&folder.join(".toolgate"), calls)?;
    let _gateway = Process::start("0,1", &toolgate, |command, port| {
        fs::write(
            folder.join("gateway.toml"),
            format!("listen = '127.0.0.1:{port}'\nadmin.listen = '127.0.0.1:{admin}'"),
        )?;
        command.args(["serve", "--log-level", "off", "-c"]).arg(folder);
        Ok(())
    })?;
    let command = |words: &str| {
        let mut command = Command::new(&toolgate);
        let output =
            command.args(words.split(' ')).current_dir(folder).stderr(Stdio::null()).output()?;
        if output.status.success() {
            Result::Ok(String::from_utf8(output.stdout)?)
        } else {
            Err(format!("`{words}` failed").into())
        }
    };

    println!(
        "{calls} calls take {} MB.\n\n| Query | Calls | ms |\n|---|--:|--:|",
        fs::metadata(folder.join(".toolgate/ledger.db"))?.len() / 1_000_000
    );
    let mut slowest = 0.0_f64;
    for (filter, expected) in [
        ("", 50),
        (" --since 20d --until 19d", 50),
        (" --run run30", 40),
        (" --principal rare", 1),
        (" --tool *__rare", 1),
        (" --state failed", 1),
        (" --code policy_denied --principal user3", 50),
        (" --state refused --tool ns1__*", 0),
    ] {
        let list = || Ok(command(&format!("ledger list --json{filter}"))?.lines().count());
        slowest = slowest.max(time(&format!("ledger list{filter}"), expected, list)?);
    }
    let length = |json: String, key| {
        Ok(serde_json::from_str::<Value>(&json)?[key].as_array().map_or(0, Vec::len))
    };
    slowest = slowest.max(time("trace show run30", 40, || {
        length(command("trace show run30 --json")?, "steps")
    })?);
    let token = fs::read_to_string(folder.join(".toolgate/admin.token"))?;
    let get = |path| http::get(admin, path, token.trim());
    slowest = slowest.max(time("GET /api/calls?state=refused", 50, || {
        length(get("/api/calls?state=refused")?, "calls")
    })?);
    slowest = slowest.max(time("GET /api/overview?window=31d", calls as usize, || {
        let overview: Value = serde_json::from_str(&get("/api/overview?window=31d")?)?;
        let buckets = overview["buckets"].as_array().into_iter().flatten();
        let counts = buckets
            .flat_map(|bucket| ["succeeded", "refused", "failed"].map(|state| &bucket[state]));
        Ok(counts.filter_map(Value::as_u64).sum::<u64>() as usize)
    })?);

    println!("\n| Job | s |\n|---|--:|");
    for job in ["ledger verify", "ledger export -o all.csv", "ledger prune --before 0s"] {
        let began = Instant::now();
        command(job)?;
        println!("| `{job}` | {:.1} |", began.elapsed().as_secs_f64());
    }
    if !command("ledger list --json")?.is_empty() {
        return Err("pruning left calls".into());
    }
    if slowest < MAX_QUERY_MS {
        Ok(())
    } else {
        Err(format!("missed: a query under {MAX_QUERY_MS} ms").into())
    }
}

/// Prints and returns the median milliseconds of a query that must find `expected` calls.
fn time(label: &str, expected: usize, query: impl Fn() -> Result<usize>) -> Result<f64> {
    let mut times = [0.0; 5];
    for time in &mut times {
        let (began, found) = (Instant::now(), query()?);
        *time = began.elapsed().as_secs_f64() * 1000.0;
        if found != expected {
            return Err(format!("`{label}` found {found} calls, not {expected}").into());
        }
    }
    times.sort_by(f64::total_cmp);
    println!("| `{label}` | {expected} | {:.0} |", times[2]);
    Ok(times[2])
}
