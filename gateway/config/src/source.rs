//! A text file as people really save it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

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
    let invalid = |why: String| io::Error::new(io::ErrorKind::InvalidData, why);
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map_err(|_| invalid("it is not valid UTF-16".into()))
    };
    let text = match bytes.first_chunk() {
        Some([0xff, 0xfe]) => utf16(u16::from_le_bytes)?,
        Some([0xfe, 0xff]) => utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = error.as_bytes().iter().take(error.utf8_error().valid_up_to());
            let line = valid.filter(|byte| **byte == b'\n').count() + 1;
            invalid(format!("line {line} is not UTF-8"))
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
