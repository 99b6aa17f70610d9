//! Keeping the files that calls change, putting them back, and the diffs of requests.

mod built_in;
mod filesystem_server;
mod keeping;
mod previews;
mod restoring;
mod unfinished;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::*;

/// Programs that work on the files in `work/`.
const PROGRAMS: &str = r#"
trust = "trusted"
[command]
cwd = "../work"
[command.tools.write]
argv = ["sh", "../write.sh", "{path}", "{content}"]
input_schema.properties = { path.type = "string", content.type = "string" }
[command.tools.write_and_fail]
argv = ["sh", "../write.sh", "{path}", "{content}", "3"]
input_schema.properties = { path.type = "string", content.type = "string" }
[command.tools.remove]
argv = ["rm", "-r", "{paths}"]
input_schema.properties.paths = { type = "array", items.type = "string" }
[command.tools.move]
argv = ["mv", "{from}", "{to}"]
input_schema.properties = { from.type = "string", to.type = "string" }
[command.tools.make_executable]
argv = ["chmod", "+x", "{file}"]
input_schema.properties.file.type = "string"
"#;
const WRITE: &str = r#"mkdir -p "$(dirname "$1")" && printf %s "$2" > "$1"; exit "${3:-0}""#;

/// A deployment with [`PROGRAMS`] as the namespace `fs`, and these files in `work/`.
pub fn deployment(files: &[(&str, &str)]) -> Deployment {
    let d = Deployment::new();
    fs::create_dir(d.path("work")).unwrap();
    d.write("write.sh", WRITE);
    d.namespace("fs", PROGRAMS);
    for (file, content) in files {
        d.write(&format!("work/{file}"), content);
    }
    d
}

/// Makes a call in the run `job`, and returns its entry.
#[track_caller]
fn call(d: &Deployment, tool: &str, arguments: Value) -> Value {
    d.run(&["call", tool, "--run", "job", "--args", &arguments.to_string()]).exits(0);
    d.ledger().pop().unwrap()
}

#[track_caller]
fn write(d: &Deployment, path: &str, content: &str) -> Value {
    call(d, "fs__write", json!({ "path": path, "content": content }))
}

fn undo(d: &Deployment, id: &str) -> Output {
    d.run(&["undo", id, "--yes"])
}

fn id(entry: &Value) -> &str {
    entry["id"].as_str().unwrap()
}

fn hash(content: &str) -> String {
    use sha2::Digest;
    format!("sha256:{}", hex::encode(sha2::Sha256::digest(content)))
}

fn mode(path: &Path) -> u32 {
    path.symlink_metadata().unwrap().permissions().mode() & 0o7777
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// All that is below `folder`, each with its mode and its content or target.
fn tree(folder: &Path) -> BTreeMap<PathBuf, (u32, String)> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let path = entry.path();
        let kind = entry.file_type().unwrap();
        let mut content = String::new();
        if kind.is_dir() {
            found.extend(tree(&path));
        } else if kind.is_symlink() {
            content = format!("-> {}", path.read_link().unwrap().display());
        } else if kind.is_file() {
            content = fs::read(&path).unwrap().escape_ascii().to_string();
        }
        found.insert(path.clone(), (mode(&path), content));
    }
    found
}

/// The files of the state folder that hold `text`.
fn holding(d: &Deployment, text: &str) -> Vec<PathBuf> {
    let files = tree(&d.path(".toolgate")).into_iter();
    files.filter(|(_, (_, content))| content.contains(text)).map(|(path, _)| path).collect()
}
