//! Widely used servers, each driven by the official client directly and then through a gateway
//! that has just imported it. `servers.toml` has the servers and the calls. All that the client is
//! given must agree, and so must the files that are left, but for what `differences.rs` names.

use std::collections::BTreeSet;

use regex::Regex;

use super::differences;
use super::project::Project;
use crate::support::*;

macro_rules! servers {
    ($($name:ident),* $(,)?) => {
        $(#[test]
        fn $name() {
            works_as_it_does_directly(stringify!($name));
        })*

        #[test]
        fn each_server_has_a_test() {
            let mut described = Vec::from_iter(descriptions().as_object().unwrap().keys().cloned());
            described.sort();
            assert_eq!(described, [$(stringify!($name)),*]);
        }
    };
}

servers! {
    calculator, chrome_devtools, cli, dbhub, eslint, everything, excel, fetch, filesystem, git,
    git_by_cyanheads, memory, playwright, powerpoint, sequential_thinking, sqlite, time,
}

fn descriptions() -> Value {
    let file = project_root().join("tests/e2e/fidelity/servers.toml");
    toml::from_str(&std::fs::read_to_string(file).unwrap()).unwrap()
}

fn works_as_it_does_directly(name: &str) {
    let Some(project) = Project::new() else { return };
    let template = &descriptions()[name];
    if template.to_string().contains("{browser}") && project.add_browser().is_none() {
        return;
    }
    let server = project.fill_in(template);
    let (command, args) = server["command"].as_array().unwrap().split_first().unwrap();
    let env = server.get("env").cloned().unwrap_or(json!({}));
    let entry = json!({ "command": command, "args": args, "env": env });
    let steps = server["steps"].as_array().unwrap();

    let direct = project.session(&entry, steps);
    let entry = project.adopt(name, &entry);
    let mut through = std::thread::scope(|scope| {
        // A step that `asks` is approved, and must then go as it does directly.
        for _ in steps.iter().filter(|step| step["asks"] == true) {
            scope.spawn(|| project.d.rule_on_request("approve", &[]));
        }
        project.session(&entry, steps)
    });
    // On a busy machine a first start can outlast the handshake's wait. It is pinned by now.
    if through.seen["instructions"].is_null() && !direct.seen["instructions"].is_null() {
        through.seen["instructions"] = project.session(&entry, &[]).seen["instructions"].take();
    }

    let [own, given] = [&direct.seen, &through.seen].map(|seen| steady(seen, &server["varies"]));
    let mut faults = Vec::new();
    for list in ["instructions", "tools", "prompts", "resources", "templates"] {
        let [own, given] = [&own[list], &given[list]].map(differences::comparable);
        compare(list, &own, &given, &mut faults);
    }
    for (index, step) in steps.iter().enumerate() {
        let (own, given) = (&own["answers"][index], &given["answers"][index]);
        let place = format!("step {index}, {step}:");
        // Two answers can also agree because the server failed for a reason of the test's own.
        let said = own.to_string();
        if !said.contains(step["says"].as_str().unwrap()) {
            faults.push(format!("{place} the server itself answers {}", start_of(&said)));
        }
        match step["differs"].as_str() {
            None => compare(&place, own, given, &mut faults),
            Some(how) if differences::is_as_named(how, own, given) => {}
            Some(_) => faults.push(format!("{place} {own} became {given}")),
        }
    }
    compare("files", &json!(direct.files), &json!(through.files), &mut faults);
    assert!(faults.is_empty(), "{name} differs:\n{}", faults.join("\n"));
}

/// `seen` without what varies between two direct sessions too, such as the time.
fn steady(seen: &Value, varies: &Value) -> Value {
    let patterns = varies.as_array().into_iter().flatten();
    let patterns = patterns.map(|pattern| Regex::new(pattern.as_str().unwrap()).unwrap());
    let blank = |json: String, pattern: Regex| pattern.replace_all(&json, "0").into_owned();
    serde_json::from_str(&patterns.fold(seen.to_string(), blank)).unwrap()
}

/// Adds a line to `faults` for each place at which the two differ.
fn compare(place: &str, own: &Value, given: &Value, faults: &mut Vec<String>) {
    match (own, given) {
        _ if own == given => {}
        (Value::Array(own), Value::Array(given)) if own.len() == given.len() => {
            for (index, (own, given)) in own.iter().zip(given).enumerate() {
                compare(&format!("{place}/{index}"), own, given, faults);
            }
        }
        (Value::Object(own), Value::Object(given)) => {
            for key in BTreeSet::from_iter(own.keys().chain(given.keys())) {
                let absent = json!("(absent)");
                let [own, given] = [own, given].map(|members| members.get(key).unwrap_or(&absent));
                compare(&format!("{place}/{key}"), own, given, faults);
            }
        }
        _ => {
            let [own, given] = [own, given].map(|value| start_of(&value.to_string()));
            faults.push(format!("{place} {own}\n  became {given}"));
        }
    }
}

fn start_of(text: &str) -> String {
    text.chars().take(600).collect()
}
