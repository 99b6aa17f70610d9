//! `init`: the files of a new deployment. It replaces none.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::{CommandResult, Verdict};
use crate::args::FormatArgs;
use crate::error::Error;

const GATEWAY: &str = include_str!("../../templates/gateway.toml");
const BASELINE: &str = include_str!("../../templates/baseline.toml");

/// Returns the files that it wrote, which are none if there is a deployment already.
pub fn create(config: &Path) -> Result<Vec<String>, Error> {
    let main = toolgate_config::main_file(config);
    let main =
        if main.extension().is_none() && !main.exists() { main.join("gateway.toml") } else { main };
    if main.exists() {
        return Ok(Vec::new());
    }
    let policies = main.with_file_name("policies");
    let namespaces = main.with_file_name("namespaces");
    let mut files = Vec::new();
    let has_policy = fs::read_dir(&policies).is_ok_and(|mut entries| entries.next().is_some());
    if !has_policy {
        files.push((policies.join("baseline.toml"), BASELINE));
    }
    files.push((main, GATEWAY));

    let write = |file: &Path, text: &str| {
        fs::create_dir_all(&policies)?;
        fs::create_dir_all(&namespaces)?;
        File::create_new(file)?.write_all(text.as_bytes())
    };
    let mut written = Vec::new();
    for (file, text) in files {
        if let Err(error) = write(&file, text) {
            return Err(Error::NotEdited { file, cause: error.to_string() });
        }
        written.push(file.display().to_string());
    }
    Ok(written)
}

pub fn init(config: &Path, format: FormatArgs) -> CommandResult {
    let written = create(config)?;
    let out = &mut io::stdout().lock();
    if format.json {
        writeln!(out, "{}", serde_json::json!({ "written": written }))?;
    } else if written.is_empty() {
        writeln!(
            out,
            "{} exists already, so nothing was written.",
            toolgate_config::main_file(config).display()
        )?;
    } else {
        writeln!(out, "Wrote {}.\n\nNext:", written.join(" and "))?;
        writeln!(out, "  toolgate import                  adopt the servers that a client has")?;
        writeln!(out, "  toolgate add NAME -- COMMAND…    or add one")?;
    }
    Ok(Verdict::Good)
}
