//! Reads text files, in the encodings that people save them in, up to a size.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use toolgate_wire::text::decode;

use crate::Diagnostic;
use crate::document::SourceDocument;

const NOT_FOUND_HELP: &str =
    "run `toolgate init` (an empty gateway.toml is valid too), or name another file with `-c FILE`";

/// Reads up to 1 MiB of UTF-8, or of the UTF-16 that Windows PowerShell writes. Blocks.
pub fn read_text(path: &Path) -> io::Result<String> {
    read_text_up_to(path, 1)
}

/// [`read_text`], with another limit.
pub fn read_text_up_to(path: &Path, max_mib: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take((max_mib << 20) + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_mib << 20 {
        let message = format!("it is larger than {max_mib} MiB");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(decode(&bytes)?.into_owned())
}

pub fn read_document(name: String, path: PathBuf) -> SourceDocument {
    let text = read_text(&path).map_err(|error| {
        let help = match error.kind() {
            io::ErrorKind::NotFound => NOT_FOUND_HELP,
            io::ErrorKind::InvalidData => "save it as UTF-8",
            io::ErrorKind::FileTooLarge => "check that this is the right file",
            _ => "check the file's type and permissions",
        };
        let problem = Diagnostic::error(format!("cannot read the file: {error}"));
        Box::new(problem.in_file(&path).help(help))
    });
    SourceDocument { name, path, text }
}

/// [`read_document`] for a YAML file, which `toolgate init` would not make if it is missing.
pub fn read_yaml_document(name: String, path: PathBuf) -> SourceDocument {
    let mut document = read_document(name, path);
    if !document.path.exists() {
        document.text = document.text.map_err(|problem| Box::new(problem.help("check the path")));
    }
    document
}
