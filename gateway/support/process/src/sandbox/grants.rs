//! Which paths a sandbox opens.
//!
//! Landlock can only allow. So a folder that holds something closed is opened entry by entry,
//! around it, and the folder itself can only be listed.

use std::fs;
use std::path::{Path, PathBuf};

/// Enough to run a program, resolve names and check certificates.
const SYSTEM: &str = "/bin /sbin /lib /lib32 /lib64 /usr /proc /sys/devices/system/cpu \
    /sys/fs/cgroup /dev/random /dev/urandom /etc/alternatives /etc/ca-certificates /etc/gitconfig \
    /etc/group /etc/host.conf /etc/hosts /etc/gai.conf /etc/ld.so.cache /etc/localtime \
    /etc/mime.types /etc/nsswitch.conf /etc/os-release /etc/passwd /etc/pki/ca-trust \
    /etc/pki/tls/certs /etc/resolv.conf /etc/ssl/certs /etc/ssl/openssl.cnf";
const SINKS: [&str; 2] = ["/dev/null", "/dev/zero"];

#[derive(Clone, Copy)]
pub enum PathAccess {
    /// Only the names in a folder.
    List,
    Read,
    Write,
}

pub fn all(read: &[PathBuf], write: &[PathBuf], closed: &[PathBuf]) -> Vec<(PathBuf, PathAccess)> {
    let closed = Vec::from_iter(
        closed.iter().flat_map(|path| with_linked_entries(path)).flat_map(|path| places(&path)),
    );
    let readable = SYSTEM
        .split_whitespace()
        .map(Path::new)
        .chain(read.iter().map(PathBuf::as_path))
        .map(|path| (path, PathAccess::Read));
    let writable = SINKS
        .iter()
        .map(Path::new)
        .chain(write.iter().map(PathBuf::as_path))
        .map(|path| (path, PathAccess::Write));
    let mut grants = Vec::new();
    for (path, right) in readable.chain(writable) {
        if let Ok(path) = path.canonicalize() {
            open_around(path, right, &closed, &mut grants);
        }
    }
    grants
}

fn open_around(
    path: PathBuf,
    right: PathAccess,
    closed: &[PathBuf],
    grants: &mut Vec<(PathBuf, PathAccess)>,
) {
    if closed.iter().any(|own| path.starts_with(own)) {
        return;
    } else if !closed.iter().any(|own| own.starts_with(&path)) {
        return grants.push((path, right));
    }
    // Opening a link would open wherever it leads.
    for entry in entries(&path).filter(|entry| !entry.is_symlink()) {
        open_around(entry, right, closed, grants);
    }
    grants.push((path, PathAccess::List));
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A policy may be a link to a file elsewhere.
fn with_linked_entries(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(path).filter(|entry| entry.is_symlink()).chain([path.to_owned()])
}

/// Where `path` is or would be, and each link on the way there, which must not be replaced.
fn places(path: &Path) -> Vec<PathBuf> {
    let own_place = |step: &Path| Some(step.parent()?.canonicalize().ok()?.join(step.file_name()?));
    let steps = path.ancestors().filter(|step| step.is_symlink() || !step.exists());
    steps.filter_map(own_place).chain(path.canonicalize()).collect()
}
