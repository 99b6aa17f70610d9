//! For the commands that write configuration files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use toolgate_wire::json::quote;

/// In one step, as a running gateway may be reading the folder.
pub fn write(path: &Path, text: &str, is_private: bool) -> io::Result<()> {
    let draft =
        path.with_file_name(format!(".{}.draft", path.file_name().unwrap_or_default().display()));
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if is_private { 0o600 } else { 0o666 });
    let _ = fs::remove_file(&draft);
    options.write(true).create_new(true).open(&draft)?.write_all(text.as_bytes())?;
    fs::rename(draft, path)
}

/// A path within the deployment stays relative, so that the deployment can be moved.
pub fn from_namespaces(path: &str, folder: &Path) -> String {
    if path.contains("${") {
        return path.to_owned();
    }
    let real = |path: &Path| {
        path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
    };
    let (path, folder) = (real(Path::new(path)), real(folder));
    let relative = path
        .strip_prefix(folder.join("namespaces"))
        .map(PathBuf::from)
        .or_else(|_| path.strip_prefix(&folder).map(|rest| Path::new("..").join(rest)));
    relative.unwrap_or(path).to_string_lossy().into_owned()
}

pub fn array(words: &[String]) -> String {
    format!("[{}]", Vec::from_iter(words.iter().map(|word| quote(word))).join(", "))
}

pub fn key(name: &str) -> String {
    let is_bare =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if is_bare { name.to_owned() } else { quote(name) }
}
