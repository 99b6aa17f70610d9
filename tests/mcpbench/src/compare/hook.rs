//! What `toolgate hook` takes beyond `toolgate --version`, in a deployment as `init` writes it.
//!
//! One session of Claude Code goes through rounds of a command, a read, an edit and a fetch. Its
//! run remembers each result, so the guard has more to load in each round.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Bench, Verdict, median};
use crate::Result;

const NAMESPACES: usize = 20;
const ROUNDS: usize = 100;
const COLD_ROUNDS: usize = 9;
const MAX_ADDED_MS: f64 = 10.0;
/// A model takes far longer between calls, so the resident process is idle when one comes.
const PAUSE: Duration = Duration::from_millis(25);
const OLD_TEXT: &str = "value_1 ";
const NEW_TEXT: &str = "first ";

struct Project<'a> {
    toolgate: &'a Path,
    folder: PathBuf,
}

pub fn measure(bench: &Bench) -> Result<Vec<Verdict>> {
    let project = Project::new(bench)?;
    let mut added: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    for round in 0..ROUNDS {
        for (tool, input, response) in project.calls(round)? {
            let id = format!("{tool}-{round}");
            let mut call = json!({ "tool_name": tool, "tool_input": input, "tool_use_id": id });
            let before = project.added_ms("PreToolUse", call.clone())?;
            added.entry(format!("before {tool}")).or_default().push(before);
            if tool == "Edit" {
                let file = project.source_file(round);
                fs::write(&file, fs::read_to_string(&file)?.replacen(OLD_TEXT, NEW_TEXT, 1))?;
            }
            call.as_object_mut().ok_or("no object")?.insert("tool_response".into(), response);
            let after = project.added_ms("PostToolUse", call)?;
            added.entry(format!("after {tool}")).or_default().push(after);
            std::thread::sleep(PAUSE);
        }
    }
    project.check_ledger(ROUNDS * 4)?;

    let mut cold = Vec::new();
    for round in 0..COLD_ROUNDS {
        // A change of the files ends the resident process.
        fs::write(project.folder.join("policies/empty.toml"), format!("# {round}"))?;
        cold.push(project.added_ms("UserPromptSubmit", json!({ "prompt": "Go on." }))?);
    }
    project.added_ms("SessionEnd", json!({}))?;
    println!("\nA hook that starts the resident process adds {:.0} ms.", median(cold));

    let verdicts = added.into_iter().map(|(event, times)| {
        let ms = median(times);
        Verdict {
            work: format!("a hook {event}"),
            target: "≤ 10 ms over `--version`",
            measured: format!("{ms:.1} ms"),
            is_met: ms <= MAX_ADDED_MS,
        }
    });
    Ok(verdicts.collect())
}

impl<'a> Project<'a> {
    fn new(bench: &'a Bench) -> Result<Self> {
        let project = Self { toolgate: &bench.toolgate, folder: bench.scratch.path().join("hook") };
        fs::create_dir(&project.folder)?;
        project.run(&["init"], "")?;
        let url = format!("http://127.0.0.1:{}/mcp", bench.upstream.port);
        for number in 0..NAMESPACES {
            let file = project.folder.join(format!("namespaces/server{number}.toml"));
            fs::write(file, format!("trust = 'guarded'\n[mcp]\nurl = '{url}'"))?;
        }
        project.run(&["lock"], "")?;
        Ok(project)
    }

    fn source_file(&self, round: usize) -> PathBuf {
        self.folder.join(format!("part{round}.rs"))
    }

    /// The tool, its input and its response, for each call of one round.
    fn calls(&self, round: usize) -> Result<[(&'static str, Value, Value); 4]> {
        let line = |n| format!("let value_{n} = compute(step_{round}, {n}); // the next part\n");
        let source = String::from_iter((0..200).map(line));
        let file = self.source_file(round);
        fs::write(&file, &source)?;
        let command = format!("cargo test part{round} 2>&1 | tail -n 20 && git status --short");
        let page = json!({ "url": format!("https://docs.rs/part{round}"), "prompt": "Sum it up" });
        Ok([
            ("Bash", json!({ "command": command }), json!({ "stdout": line(round).repeat(20) })),
            ("Read", json!({ "file_path": file }), json!({ "file": { "content": source } })),
            (
                "Edit",
                json!({ "file_path": file, "old_string": OLD_TEXT, "new_string": NEW_TEXT }),
                json!({ "filePath": file, "originalFile": source }),
            ),
            ("WebFetch", page, json!({ "result": "A crate that does one thing. ".repeat(50) })),
        ])
    }

    /// Fails unless the hook has no objection.
    fn added_ms(&self, name: &str, mut event: Value) -> Result<f64> {
        let common = [("hook_event_name", json!(name)), ("session_id", json!("bench"))];
        let common = common.into_iter().chain([("cwd", json!(self.folder))]);
        event.as_object_mut().ok_or("no object")?.extend(common.map(|(k, v)| (k.into(), v)));
        let (_, least) = self.run(&["--version"], "")?;
        match self.run(&["hook", "claude-code"], &event.to_string())? {
            (answer, ms) if answer.is_empty() => Ok(ms - least),
            (answer, _) => Err(format!("the hook has answered {answer}").into()),
        }
    }

    fn check_ledger(&self, expected: usize) -> Result<()> {
        let list = ["ledger", "list", "--json", "--limit", "0", "--state", "succeeded"];
        match self.run(&list, "")?.0.lines().count() {
            found if found == expected => Ok(()),
            found => Err(format!("{found} of {expected} calls are recorded").into()),
        }
    }

    /// The command's output, and its time in milliseconds.
    fn run(&self, words: &[&str], input: &str) -> Result<(String, f64)> {
        let mut command = Command::new(self.toolgate);
        command.args(words).current_dir(&self.folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        let began = Instant::now();
        let mut child = command.spawn()?;
        child.stdin.take().ok_or("no stdin")?.write_all(input.as_bytes())?;
        let output = child.wait_with_output()?;
        let ms = began.elapsed().as_secs_f64() * 1000.0;
        if !output.status.success() {
            return Err(format!("toolgate {words:?} has failed").into());
        }
        Ok((String::from_utf8(output.stdout)?, ms))
    }
}
