//! A text file as people really save it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use toolgate_wire::text::decode;

use crate::Diagnostic;

#[derive(Debug)]
pub struct SourceFile {
    /// As the user would type it, for messages.
    pub path: PathBuf,
    pub text: String,
}

impl SourceFile {
    pub fn read(path: &Path) -> Result<Self, Box<Diagnostic>> {
        let text = read_text(path).map_err(|error| {
            let help = match error.kind() {
                io::ErrorKind::NotFound => {
                    "run `toolgate init` (an empty gateway.toml is valid too), or name another file with `-c FILE`"
                }
                io::ErrorKind::InvalidData => "save it as UTF-8",
                io::ErrorKind::FileTooLarge => "check that this is the right file",
                _ => "check the file's type and permissions",
            };
            Diagnostic::error(format!("cannot read the file: {error}")).in_file(path).help(help)
        })?;
        Ok(Self { path: path.to_owned(), text })
    }
}

/// Reads UTF-8, or the UTF-16 that Windows PowerShell writes, and drops a byte order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    read_text_up_to(path, 1)
}

pub fn read_text_up_to(path: &Path, max_mib: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take((max_mib << 20) + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_mib << 20 {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("it is larger than {max_mib} MiB"),
        ));
    }
    Ok(decode(&bytes)?.into_owned())
}
