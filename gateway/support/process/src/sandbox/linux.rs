//! Landlock for files and signals, seccomp for sockets, and resource limits. None needs privileges.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, Scope, path_beneath_rules,
};
use rustix::process::{Resource, Rlimit, getrlimit, getuid, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use toolgate_config::Sandbox;

use super::grants::{self, PathAccess};
use super::{Confinement, Gap};

/// Before this version of Landlock, a file that cannot be written can still be truncated.
const NEEDED: ABI = ABI::V3;
const WANTED: ABI = ABI::V6;
/// Marks the same calls in x86-64's other numbering.
const X32: i64 = 0x4000_0000;
const CANNOT_RUN: &str = "it must exist, and `read` must cover all that it loads";

type SetupResult<T> = Result<T, Box<dyn Error>>;

/// What this machine cannot enforce of `sandbox`. Blocks.
pub fn gaps(sandbox: &Sandbox) -> Vec<Gap> {
    let mut gaps = Vec::new();
    let landlock = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(NEEDED));
    if landlock.is_err() {
        gaps.push(Gap { part: "files", reason: "this kernel lacks Landlock as of Linux 6.2" });
    }
    if !Path::new("/proc/sys/kernel/seccomp").exists() || socket_filter(false).is_err() {
        gaps.push(Gap { part: "network", reason: "there is no seccomp filter for this machine" });
    }
    if sandbox.processes.is_some() && getuid().is_root() {
        gaps.push(Gap { part: "processes", reason: "`processes` does not bind root" });
    }
    gaps
}

/// Confines this process, and becomes the program. `args` are a `Confinement` as JSON, the program
/// and its arguments. Returns only with what went wrong.
pub fn confine(mut args: impl Iterator<Item = OsString>) -> String {
    let confinement = args.next().unwrap_or_default();
    let program = args.next().unwrap_or_default();
    let confinement = serde_json::from_slice(confinement.as_encoded_bytes()).map_err(Into::into);
    if let Err(error) = confinement.and_then(|confinement| restrict(confinement, &program)) {
        return format!("the sandbox cannot be set up: {error}");
    }
    let error = std::process::Command::new(&program).args(args).exec();
    format!("cannot run `{}` in its sandbox: {error}; {CANNOT_RUN}", program.display())
}

fn restrict(mut confinement: Confinement, program: &OsStr) -> SetupResult<()> {
    let unless_optional = |result| if confinement.best_effort { Ok(()) } else { result };
    let processes = confinement.processes.map(|more| more + running_threads());
    confinement.read.extend(locate(program));
    confinement.closed.extend(std::env::current_exe());
    set_no_new_privs(true)?;
    unless_optional(restrict_files(&confinement))?;
    unless_optional(restrict_sockets(confinement.network))?;
    // Root would otherwise keep the means to undo the rest.
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    // Runtimes reserve far more address space than they use, so it is data that is limited.
    limit(Resource::Data, confinement.memory)?;
    limit(Resource::Nproc, processes)
}

fn limit(resource: Resource, most: Option<usize>) -> SetupResult<()> {
    let Some(most) = most else { return Ok(()) };
    let most = (most as u64).min(getrlimit(resource).maximum.unwrap_or(u64::MAX));
    Ok(setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })?)
}

fn restrict_sockets(has_network: bool) -> SetupResult<()> {
    Ok(seccompiler::apply_filter(&socket_filter(has_network)?)?)
}

fn restrict_files(Confinement { read, write, closed, .. }: &Confinement) -> SetupResult<()> {
    let mut rules = Ruleset::default()
        .handle_access(AccessFs::from_all(WANTED))?
        .scope(Scope::from_all(WANTED))?
        .create()?;
    for (path, right) in grants::all(read, write, closed) {
        let access = match right {
            PathAccess::List => AccessFs::ReadDir.into(),
            PathAccess::Read => AccessFs::from_read(WANTED),
            PathAccess::Write => AccessFs::from_all(WANTED),
        };
        rules = rules.add_rules(path_beneath_rules([path], access))?;
    }
    if rules.restrict_self()?.ruleset == RulesetStatus::NotEnforced {
        Err("Landlock is off".into())
    } else {
        Ok(())
    }
}

/// Unix sockets are refused even with the network on, as Docker's or the session bus's leads out of
/// any sandbox.
fn socket_filter(has_network: bool) -> SetupResult<BpfProgram> {
    let test = |index, op, value: i32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, value.unsigned_abs().into())
    };
    let mut sockets = Vec::new();
    if has_network {
        let others = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]
            .map(|family| test(0, SeccompCmpOp::Ne, family));
        sockets.push(SeccompRule::new(others.into_iter().collect::<Result<_, _>>()?)?);
    }
    // A pair is a pipe, unless it is of datagrams, which can be sent anywhere.
    let of_kind = |kind| SeccompRule::new(vec![test(1, SeccompCmpOp::MaskedEq(0xf), kind)?]);
    let pairs = vec![of_kind(libc::SOCK_DGRAM)?, of_kind(libc::SOCK_RAW)?];
    // A ring can open sockets without these calls, and the keyring holds the user's credentials.
    let always =
        [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_request_key, libc::SYS_add_key]
            .map(|call| (call, Vec::new()));
    let refused =
        [(libc::SYS_socket, sockets), (libc::SYS_socketpair, pairs)].into_iter().chain(always);
    let refused: BTreeMap<_, _> =
        refused.flat_map(|(call, rules)| [(call, rules.clone()), (call | X32, rules)]).collect();
    let denial = SeccompAction::Errno(libc::EACCES.unsigned_abs());
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(refused, SeccompAction::Allow, denial, architecture)?.try_into()?)
}

fn locate(program: &OsStr) -> Option<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return Some(PathBuf::from(program)).filter(|path| path.is_file());
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

/// The kernel counts all of a user's threads, so the limit is set above those that run now.
fn running_threads() -> usize {
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let own = processes.filter(|entry| {
        entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit)
            && entry.metadata().is_ok_and(|about| about.uid() == getuid().as_raw())
    });
    own.filter_map(|entry| Some(std::fs::read_dir(entry.path().join("task")).ok()?.count())).sum()
}
