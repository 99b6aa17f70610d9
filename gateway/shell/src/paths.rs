//! Paths as text. They use `/` on every system, as the shell does.

use std::path::Path;

pub fn text_of(path: &Path) -> String {
    normalise(&path.to_string_lossy())
}

/// Resolves `.`, `..` and repeated slashes. A `..` stays where what comes before it is unknown.
pub fn normalise(path: &str) -> String {
    let is_absolute = path.starts_with('/');
    let mut parts: Vec<&str> = Vec::new();
    for part in path.split('/').filter(|part| !["", "."].contains(part)) {
        match parts.last() {
            _ if part != ".." => parts.push(part),
            None if is_absolute => {}
            Some(last) if !is_unresolved(last) => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    match parts.join("/") {
        path if is_absolute => format!("/{path}"),
        path if path.is_empty() => ".".into(),
        path => path,
    }
}

fn is_unresolved(part: &str) -> bool {
    part == ".." || part.starts_with(['~', '$', '`']) || part.ends_with([')', '`'])
}

/// What is left of `path` below `folder`: nothing if they are the same.
pub fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// Whether writing to `path` writes to a disk below its file system.
pub fn is_disk(path: &str) -> bool {
    const DISKS: [&str; 13] = [
        "sd", "hd", "vd", "xvd", "nvme", "mmcblk", "disk", "rdisk", "md", "dm-", "mapper/", "root",
        "ada",
    ];
    path.strip_prefix("/dev/").is_some_and(|name| DISKS.iter().any(|disk| name.starts_with(disk)))
}

/// Whether `path` is a device or a descriptor that stores nothing.
pub fn is_stream(path: &str) -> bool {
    const STREAMS: [&str; 8] =
        ["null", "zero", "random", "urandom", "tty", "stdin", "stdout", "stderr"];
    path.strip_prefix("/dev/")
        .is_some_and(|name| STREAMS.contains(&name) || name.starts_with("fd/"))
}
