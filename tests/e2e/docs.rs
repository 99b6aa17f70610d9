//! The checked-in deployment, and the examples in the manual.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::manual::blocks_in;
use crate::support::peers::Node;
use crate::support::*;

/// A copy of the project's own deployment, on a free port, that holds no call for approval.
fn checked_in() -> Deployment {
    let d = Deployment::new();
    let mut copy = Command::new("cp");
    copy.args([
        "-R",
        "gateway.toml",
        "gateway.lock",
        "namespaces",
        "policies",
        "docs",
        "examples",
        "agents",
        "evals",
    ])
    .arg(d.root());
    assert!(copy.current_dir(project_root()).status().unwrap().success());
    d.write(
        "gateway.toml",
        d.read("gateway.toml").replace(":8700", ":0").replace("\"45s\"", "\"0s\""),
    );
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
    let docs = docs.filter(|page| page.extension().is_some_and(|kind| kind == "md"));
    docs.chain([project_root().join("README.md")]).collect()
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
    d.run(&["check", "--strict"]).exits(0);
    d.run(&["policy", "test", "--strict"]).exits(0);
    let gateway = Gateway::start(d.command(&[]));
    let readme = fs::read_to_string(project_root().join("README.md")).unwrap();
    let welcome = gateway.welcome.replace(&gateway.address, "127.0.0.1:8700");
    assert_contains(&readme, &welcome.replace(gateway.admin_address(), "127.0.0.1:8701"));

    let read = |path| gateway.legacy().call("files__read_text_file", json!({ "path": path }));
    assert_eq!(text(&read("limits.md")), d.read("docs/limits.md"));
    assert_contains(text(&read("../gateway.toml")), "Access denied");
    assert_eq!(names(&gateway.modern().list()).len(), 17);
    gateway.stop();
    assert_eq!(
        d.read("gateway.lock"),
        fs::read_to_string(project_root().join("gateway.lock")).unwrap()
    );
}

#[test]
fn the_git_namespace_reads_the_repository_and_nothing_else() {
    let d = checked_in();
    fs::remove_file(d.path("namespaces/files.toml")).unwrap();
    let git = |words: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=Tester", "-c", "user.email=tester@example.com"])
            .args(words.split(' '));
        assert!(git.current_dir(d.root()).output().unwrap().status.success());
    };
    let files = ["notes.md", ".env", "app/.ENV.local", "app/.ssh/config"];
    files.iter().for_each(|file| d.write(file, "one\n"));
    let gateway = d.serve();
    let call = |tool, arguments| gateway.modern().call(tool, arguments);
    let two_files =
        call("git__diff", json!({ "revision": "app/../notes.md", "path": "gateway.toml" }));
    assert_contains(text(&two_files), "not a git repository");

    ["init", "add -f notes.md .env app", "commit --no-gpg-sign -m Begin"].into_iter().for_each(git);
    files.iter().for_each(|file| d.write(file, "two\n"));
    assert_eq!(text(&call("git__diff", json!({}))).matches("+two").count(), 1);
    for path in [".en?", "app", "*", "--output=made"] {
        assert_eq!(text(&call("git__diff", json!({ "path": path }))), "");
    }
    assert_contains(text(&call("git__log", json!({}))), "Tester: Begin");
    assert_contains(text(&call("git__status", json!({}))), " M notes.md");
    assert_contains(text(&call("git__diff", json!({ "path": "notes.md" }))), "-one\n+two");
    assert_contains(text(&call("git__diff", json!({ "summary": true }))), "1 file changed");
    for arguments in
        [json!({ "revision": "--output=made" }), json!({ "revision": "HEAD:notes.md" })]
    {
        assert_eq!(outcome(&call("git__diff", arguments)), "args_invalid");
    }
    assert_contains(
        text(&call("git__diff", json!({ "path": "../outside" }))),
        "outside repository",
    );
    assert!(!d.path("made").exists());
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
fn examples(page: &Path) -> Vec<(String, String)> {
    let file = |text: &str| {
        text.strip_prefix("# ").and_then(|rest| rest.lines().next()).unwrap().to_owned()
    };
    blocks_in(page, "toml").into_iter().map(|text| (file(&text), text)).collect()
}

/// A page's policies are tried one at a time, beside its other files.
#[test]
fn every_example_passes_check_and_every_recipe_its_cases() {
    let mut recipes = 0;
    for page in pages() {
        let mut d = checked_in();
        d.set_env("DLP_SECRET", "a-secret-for-the-example");
        let (policies, others): (Vec<_>, Vec<_>) =
            examples(&page).into_iter().partition(|(file, _)| file.starts_with("policies/"));
        others.iter().for_each(|(file, text)| d.write(file, text));
        d.run(&["check"]).exits(0);
        for (file, text) in policies {
            fs::remove_dir_all(d.path("policies")).unwrap();
            d.write(&file, &text);
            d.run(&["check", "--strict"]).exits(0);
            if text.contains("[[rule]]") {
                d.run(&["policy", "test", "--strict"]).exits(0);
                recipes += 1;
            }
        }
    }
    assert!(recipes >= 5);
}

#[test]
fn the_example_agent_and_every_contract_and_case_in_the_manual_pass() {
    let (d, files) =
        (checked_in(), Vec::from_iter(pages().iter().flat_map(|page| blocks_in(page, "yaml"))));
    files
        .iter()
        .for_each(|text| d.write(text.lines().next().unwrap().strip_prefix("# ").unwrap(), text));
    d.run(&["check", "--strict"]).exits(0);
    assert_eq!(d.run(&["eval", "--json"]).exits(0).json()["cases"].as_array().unwrap().len(), 3);
}

fn json_schema(file: &str) -> Value {
    let kind = [
        ("agents/", "agent"),
        ("policies/", "policy"),
        ("namespaces/", "namespace"),
        ("", "gateway"),
    ];
    let (_, name) = kind.iter().find(|(folder, _)| file.starts_with(folder)).unwrap();
    serde_json::from_str(
        &fs::read_to_string(project_root().join(format!("schemas/{name}.json"))).unwrap(),
    )
    .unwrap()
}

#[test]
fn the_json_schemas_accept_the_deployment_and_every_example() {
    let own =
        ["gateway.toml", "namespaces/files.toml", "namespaces/git.toml", "policies/baseline.toml"];
    let own =
        own.map(|file| (file.to_owned(), fs::read_to_string(project_root().join(file)).unwrap()));
    for (file, text) in pages().iter().flat_map(|page| examples(page)).chain(own) {
        let value = json!(toml::from_str::<toml::Table>(&text).unwrap());
        jsonschema::validate(&json_schema(&file), &value)
            .unwrap_or_else(|error| panic!("{file}: {error}"));
    }
}

/// Each table of `schema`, with a header that opens it and its keys.
fn tables(schema: &Value, path: &[&str]) -> Vec<(String, Vec<String>)> {
    let (mut found, name) = (Vec::new(), path.join("."));
    if schema["additionalProperties"].is_object() {
        return tables(&schema["additionalProperties"], &[path, &["any"]].concat());
    }
    let (table, header) = match &schema["items"] {
        _ if path.is_empty() => (schema, name),
        Value::Null => (schema, format!("[{name}]")),
        items => (items, format!("[[{name}]]")),
    };
    let Some(keys) = table["properties"].as_object() else { return found };
    found.push((header.clone(), keys.keys().cloned().collect()));
    for (key, inner) in keys {
        // A table within an array of tables needs an element to be in.
        let element = if header.starts_with("[[") { header.as_str() } else { "" };
        let within = tables(inner, &[path, &[key]].concat()).into_iter();
        found.extend(within.map(|(header, keys)| (format!("{element}\n{header}"), keys)));
    }
    found
}

#[test]
fn the_json_schemas_and_the_manual_have_exactly_the_keys_that_are_read() {
    let manual: String = pages().iter().map(|page| fs::read_to_string(page).unwrap()).collect();
    for file in ["gateway.toml", "namespaces/a.toml", "policies/a.toml"] {
        for (header, keys) in tables(&json_schema(file), &[]) {
            let d = Deployment::new();
            d.write(file, format!("{header}\nzzzzzzzzzz = 1"));
            let report = d.run(&["check", "--json"]).exits(1).json();
            let helps = each(report["problems"].as_array().unwrap(), "help");
            let expected = helps
                .iter()
                .find_map(|help| help.as_str()?.strip_prefix("expected "))
                .unwrap_or_else(|| panic!("{file} {header}: {report}"));
            let mut read: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
            read.sort_unstable();
            assert_eq!(read, keys, "{file} {header}");
            for key in keys {
                assert!(
                    manual.contains(&format!("`{key}`")) || manual.contains(&format!("[{key}")),
                    "`{key}` is not in the manual"
                );
            }
        }
    }
}

/// A page's `console` blocks run in order, in a copy of the deployment.
#[test]
fn every_transcript_is_what_the_commands_print() {
    let mut commands = 0;
    for page in pages() {
        let Some(d) = checked_in_with_node() else { return };
        for step in format!("\n{}", blocks_in(&page, "console").concat()).split("\n$ ").skip(1) {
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
fn the_json_schema_of_contracts_has_exactly_the_keys_that_are_read() {
    let (d, schema) = (Deployment::new(), json_schema("agents/"));
    for path in [&[][..], &["plan"], &["plan", "fallback"], &["observability"]] {
        let contract =
            path.iter().rev().fold(json!({ "zzzzzzzzzz": 1 }), |inner, key| json!({ *key: inner }));
        d.write("agents/a.agent.yaml", contract.to_string());
        let keys = path
            .iter()
            .fold(&schema["properties"], |keys, key| &keys[key]["properties"])
            .as_object()
            .unwrap();
        let report = d.run(&["check"]).exits(1).stdout;
        let mut read = Vec::from_iter(
            report
                .split_once("expected ")
                .unwrap()
                .1
                .lines()
                .next()
                .unwrap()
                .split('`')
                .skip(1)
                .step_by(2),
        );
        read.sort_unstable();
        assert_eq!(read, Vec::from_iter(keys.keys()));
    }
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

#[test]
fn each_test_that_the_security_page_names_exists() {
    let page = fs::read_to_string(project_root().join("SECURITY.md")).unwrap();
    let named = Vec::from_iter(page.split('`').filter_map(|code| code.rsplit_once("::")));
    assert!(named.len() > 20);
    for (module, test) in named {
        let path = project_root().join("tests/e2e").join(module.replace("::", "/"));
        let file = if path.is_dir() { path.join("mod.rs") } else { path.with_extension("rs") };
        let source = fs::read_to_string(file).unwrap();
        assert!(source.contains(&format!("#[test]\nfn {test}(")), "{module}::{test}");
    }
}

/// The rows of the table of crates, each as its cells.
fn crate_rows(page: &str) -> Vec<Vec<&str>> {
    let (_, section) = page.split_once("## Crates").unwrap();
    let (section, _) = section.split_once("\n## ").unwrap();
    let rows = section.lines().filter(|line| line.starts_with("| `"));
    rows.map(|row| row.split('|').skip(1).map(str::trim).collect()).collect()
}

fn code_spans(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

#[test]
fn each_crate_depends_only_on_those_below_it_on_the_architecture_page() {
    let page = fs::read_to_string(project_root().join("docs/architecture.md")).unwrap();
    let mut below = Vec::new();
    for row in crate_rows(&page).iter().rev() {
        let manifest = project_root().join(row[0].trim_matches('`')).join("Cargo.toml");
        let manifest: toml::Table = fs::read_to_string(manifest).unwrap().parse().unwrap();
        let name = manifest["package"]["name"].as_str().unwrap().to_owned();
        for dependency in manifest["dependencies"].as_table().unwrap().keys() {
            let is_ours = dependency.starts_with("toolgate");
            assert!(!is_ours || below.contains(dependency), "{name} depends on {dependency}");
        }
        below.push(name);
    }
    assert_eq!(below.last().unwrap(), "toolgate");
}

#[test]
fn each_path_on_the_architecture_page_exists() {
    let page = fs::read_to_string(project_root().join("docs/architecture.md")).unwrap();
    let prose = page.split("```").step_by(2).collect::<String>();
    let roots = ["gateway/", "adapters/", "tests/", ".ci/"];
    let from_root = code_spans(&prose).filter(|span| roots.iter().any(|r| span.starts_with(r)));
    let mut paths = Vec::from_iter(from_root.map(PathBuf::from));
    for row in crate_rows(&page) {
        let folder = PathBuf::from(row[0].trim_matches('`'));
        paths.extend(code_spans(row[2]).map(|file| folder.join(file)));
    }
    assert!(paths.len() > 50);
    for path in paths {
        assert!(project_root().join(&path).exists(), "{}", path.display());
    }
}
