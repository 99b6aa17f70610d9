//! Sends the events of a Claude Code session to `toolgate hook`.

use std::cell::Cell;
use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::*;

/// A deployment as `init` writes it, which is also the agent's project. Its home is beside it.
pub fn project() -> Deployment {
    let mut d = Deployment::new();
    std::fs::remove_file(d.path("gateway.toml")).unwrap();
    d.run(&["init"]).exits(0);
    d.configure("");
    d.set_env("HOME", "/home/ann");
    d
}

/// Runs `command` with `input` on its stdin.
pub fn with_input(mut command: Command, input: &[u8]) -> Output {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // A hook may refuse its input unread.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

impl Deployment {
    /// `toolgate hook CLIENT` on one event.
    pub fn hook(&self, client: &str, event: &Value) -> Output {
        with_input(self.command(&["hook", client]), event.to_string().as_bytes())
    }

    pub fn session(&self, id: &str) -> Session<'_> {
        Session { d: self, id: id.to_owned(), uses: Cell::new(0) }
    }
}

pub struct Session<'a> {
    d: &'a Deployment,
    pub id: String,
    uses: Cell<u32>,
}

/// A use of a tool that the hook has been asked about.
pub struct ToolUse {
    pub event: Value,
    /// `none`, `ask` or `deny`.
    pub decision: String,
    pub reason: String,
    pub answer: Output,
}

impl Session<'_> {
    pub fn event(&self, name: &str, members: Value) -> Value {
        let mut event = json!({
            "hook_event_name": name,
            "session_id": self.id,
            "cwd": self.d.root(),
            "permission_mode": "default",
        });
        event.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
        event
    }

    /// Sends an event that must get no answer.
    #[track_caller]
    pub fn tell(&self, name: &str, members: Value) {
        assert_eq!(self.d.hook("claude-code", &self.event(name, members)).exits(0).stdout, "");
    }

    /// The event before a new use of `tool`.
    pub fn announcement(&self, tool: &str, input: Value) -> Value {
        self.uses.set(self.uses.get() + 1);
        let id = format!("toolu_{}_{}", self.id, self.uses.get());
        self.event(
            "PreToolUse",
            json!({ "tool_name": tool, "tool_input": input, "tool_use_id": id }),
        )
    }

    pub fn before(&self, tool: &str, input: Value) -> ToolUse {
        let event = self.announcement(tool, input);
        ToolUse::of(self.d.hook("claude-code", &event), event)
    }

    pub fn bash(&self, command: &str) -> ToolUse {
        self.before("Bash", json!({ "command": command }))
    }

    /// The answer to the event after `tool_use`, which is `null` if there is none.
    #[track_caller]
    pub fn after(&self, tool_use: &ToolUse, response: Value) -> Value {
        let answer = self.d.hook("claude-code", &tool_use.report(response)).exits(0);
        if answer.stdout.is_empty() { Value::Null } else { answer.json() }
    }

    /// A whole use that must pass without a word.
    #[track_caller]
    pub fn works(&self, tool: &str, input: Value, response: Value) {
        let tool_use = self.before(tool, input).passes();
        assert_eq!(self.after(&tool_use, response), Value::Null);
    }

    #[track_caller]
    pub fn runs(&self, command: &str, stdout: &str) {
        self.works("Bash", json!({ "command": command }), printed(stdout));
    }
}

impl ToolUse {
    pub fn of(answer: Output, event: Value) -> Self {
        let mut decision = "none".to_owned();
        let mut reason = String::new();
        if !answer.stdout.is_empty() {
            let output = &answer.json()["hookSpecificOutput"];
            decision = output["permissionDecision"].as_str().unwrap().to_owned();
            reason = output["permissionDecisionReason"].as_str().unwrap().to_owned();
        }
        Self { event, decision, reason, answer }
    }

    /// The event after it.
    pub fn report(&self, response: Value) -> Value {
        let mut event = self.event.clone();
        event["hook_event_name"] = "PostToolUse".into();
        event["tool_response"] = response;
        event
    }

    #[track_caller]
    pub fn passes(self) -> Self {
        let input = &self.event["tool_input"];
        assert_eq!((self.answer.code, &*self.answer.stdout), (0, ""), "{input}");
        self
    }

    #[track_caller]
    pub fn gets(self, decision: &str, words: &str) -> Self {
        assert_eq!(self.decision, decision, "{}: {}", self.event["tool_input"], self.reason);
        assert_contains(&self.reason, words);
        self
    }
}

/// What Claude Code reports of a command.
pub fn printed(stdout: &str) -> Value {
    json!({ "stdout": stdout, "stderr": "", "interrupted": false, "isImage": false })
}

/// What it reports of a read.
pub fn file_read(content: &str) -> Value {
    json!({ "type": "text", "file": { "filePath": "x", "content": content, "numLines": 1 } })
}

/// The processes that answer the deployment's hooks.
pub fn residents(d: &Deployment) -> Vec<u32> {
    let folder = d.path(".toolgate/hooks").canonicalize().unwrap();
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let is_resident = |entry: &std::fs::DirEntry| {
        std::fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd == folder)
    };
    processes.filter(is_resident).filter_map(|it| it.file_name().to_str()?.parse().ok()).collect()
}
