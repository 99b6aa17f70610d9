//! Writes configuration files for `add`, `import` and `policy suggest`, and spells the TOML in them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use toolgate_wire::json::quote;

use crate::checkout::{self, real_path, relative_path};

/// Writes atomically, as a running gateway may be reading the folder.
pub fn write(path: &Path, text: &str, is_private: bool) -> io::Result<()> {
    let draft =
        path.with_file_name(format!(".{}.draft", path.file_name().unwrap_or_default().display()));
    let mut options = File::options();
    options.mode(if is_private { 0o600 } else { 0o666 });
    let _ = fs::remove_file(&draft);
    let mut file = options.write(true).create_new(true).open(&draft)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, path)
}

/// `path` as a file in `namespaces/` must spell it. One within the deployment, or within its
/// checkout, becomes relative, so that it holds in a clone.
pub fn path_from_namespaces(path: &str, folder: &Path) -> String {
    if path.contains("${") {
        return path.to_owned();
    }
    let path = real_path(Path::new(path));
    let folder = real_path(folder);
    let top = checkout::root(&folder).unwrap_or(&folder);
    let path =
        if path.starts_with(top) { relative_path(&folder.join("namespaces"), &path) } else { path };
    path.to_string_lossy().into_owned()
}

pub fn toml_array(words: &[String]) -> String {
    format!("[{}]", Vec::from_iter(words.iter().map(|word| quote(word))).join(", "))
}

pub fn toml_key(name: &str) -> String {
    let is_bare =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if is_bare { name.to_owned() } else { quote(name) }
}
