//! `init`: the files of a new deployment. It replaces none.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::{Outcome, Verdict};
use crate::args::Format;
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
    let (policies, namespaces) =
        (main.with_file_name("policies"), main.with_file_name("namespaces"));
    let has_policy = fs::read_dir(&policies).is_ok_and(|mut files| files.next().is_some());
    let files = [(policies.join("baseline.toml"), BASELINE)]
        .into_iter()
        .filter(|_| !has_policy)
        .chain([(main, GATEWAY)]);
    let write = |(file, text): (std::path::PathBuf, &str)| {
        let written = [&policies, &namespaces]
            .into_iter()
            .try_for_each(fs::create_dir_all)
            .and_then(|()| File::create_new(&file)?.write_all(text.as_bytes()));
        written
            .map(|()| file.display().to_string())
            .map_err(|error| Error::NotEdited { file, cause: error.to_string() })
    };
    files.map(write).collect()
}

pub fn init(config: &Path, format: Format) -> Outcome {
    let (written, out) = (create(config)?, &mut io::stdout().lock());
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
