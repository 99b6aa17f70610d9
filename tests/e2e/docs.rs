//! The checked-in deployment, and the examples in the manual.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::peers::Node;
use crate::support::*;

/// A copy of the project's own deployment, on a free port.
fn checked_in() -> Deployment {
    let d = Deployment::new();
    let mut copy = Command::new("cp");
    copy.args(["-R", "gateway.toml", "gateway.lock", "namespaces", "policies", "docs"])
        .arg(d.root());
    assert!(copy.current_dir(project_root()).status().unwrap().success());
    d.write("gateway.toml", d.read("gateway.toml").replace(":8700", ":0"));
    d
}

/// The same, where `npx` finds the pinned server installed already.
fn checked_in_with_node() -> Option<Deployment> {
    let (node, mut d) = (Node::find()?, checked_in());
    std::os::unix::fs::symlink(&node.modules, d.path("node_modules")).unwrap();
    d.write(".npmrc", "offline=true");
    let folders = [node.program.parent()?, toolgate_binary().parent()?]
        .map(|folder| folder.display().to_string());
    d.set_env("PATH", format!("{}:{}", folders.join(":"), std::env::var("PATH").unwrap()));
    d.set_env("HOME", d.root().to_str()?.to_owned());
    Some(d)
}

fn pages() -> Vec<PathBuf> {
    let docs =
        fs::read_dir(project_root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.chain([project_root().join("README.md")]).collect()
}

fn blocks(page: &PathBuf, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n').map(str::to_owned))
        .collect()
}

/// `…` in `expected` stands for any text.
fn fits(actual: &str, expected: &str) -> bool {
    match expected.split_once('…') {
        None => actual == expected,
        Some((start, rest)) => actual.strip_prefix(start).is_some_and(|actual| {
            (0..=actual.len()).filter_map(|at| actual.get(at..)).any(|tail| fits(tail, rest))
        }),
    }
}

#[test]
fn the_deployment_is_clean_and_prints_the_lines_that_the_readme_shows() {
    let Some(d) = checked_in_with_node() else { return };
    assert_contains(&d.run(&["check"]).exits(0).stdout, "0 errors, 0 warnings");
    let gateway = Gateway::start(d.command(&[]));
    let readme = fs::read_to_string(project_root().join("README.md")).unwrap();
    assert_contains(&readme, &gateway.welcome.replace(&gateway.address, "127.0.0.1:8700"));

    let read = |path| gateway.legacy().call("files__read_text_file", json!({ "path": path }));
    assert_eq!(text(&read("architecture.md")), d.read("docs/architecture.md"));
    assert_contains(text(&read("../gateway.toml")), "Access denied");
    assert_eq!(names(&gateway.modern().list()).len(), 14);
    gateway.stop();
    assert_eq!(
        d.read("gateway.lock"),
        fs::read_to_string(project_root().join("gateway.lock")).unwrap()
    );
}

#[test]
fn without_node_the_deployment_starts_and_says_what_is_missing() {
    let mut d = checked_in();
    d.set_env("PATH", "/nowhere");
    let gateway = d.serve();
    let advice = "the program `npx` was not found; install Node.js";
    gateway.wait_for_log(advice);
    let response = gateway.modern().call("files__list_directory", json!({ "path": "." }));
    assert_failure(&response, "upstream_unavailable", "files__list_directory");
    assert_contains(text(&response), advice);
}

/// Each `toml` block names its file in a first-line comment.
#[test]
fn every_configuration_example_passes_check() {
    let examples: Vec<_> = pages().iter().flat_map(|page| blocks(page, "toml")).collect();
    assert!(examples.len() >= 4);
    for example in examples {
        let d = Deployment::new();
        d.write(example.strip_prefix("# ").and_then(|rest| rest.lines().next()).unwrap(), &example);
        d.run(&["check"]).exits(0);
    }
}

/// A page's `console` blocks run in order, in a copy of the deployment.
#[test]
fn every_transcript_is_what_the_commands_print() {
    let mut commands = 0;
    for page in pages() {
        let Some(d) = checked_in_with_node() else { return };
        for step in format!("\n{}", blocks(&page, "console").concat()).split("\n$ ").skip(1) {
            let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
            let mut shell = Command::new("sh");
            shell.arg("-c").arg(format!("exec 2>&1; {command}")).current_dir(d.root());
            let printed =
                String::from_utf8(shell.env_clear().envs(d.env.clone()).output().unwrap().stdout)
                    .unwrap();
            assert!(
                fits(printed.trim_end(), expected.trim_end()),
                "{}: {command}\n{printed}",
                page.display()
            );
            commands += 1;
        }
    }
    assert!(commands >= 8);
}

#[test]
fn every_link_leads_to_a_file() {
    for page in pages() {
        for rest in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let target = rest.split([')', '#']).next().unwrap();
            assert!(
                target.starts_with("https:") || page.parent().unwrap().join(target).exists(),
                "{}: {target}",
                page.display()
            );
        }
    }
}
