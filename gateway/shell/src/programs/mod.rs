//! What each program does with its arguments.
//!
//! Most programs are a row in `table`. Those whose operands depend on their options have a
//! function.

mod archives;
mod code;
mod containers;
mod copies;
mod editors;
mod effects;
mod find;
mod git;
mod hosts;
mod interpreters;
mod mail;
mod options;
mod printers;
mod remote;
mod table;
mod unknown;
mod web;
mod wrappers;

pub use code::describe_code;
pub use effects::{Effects, Language, Run, Runnable, Scope, Touch};
pub use options::Options;

use crate::value::{Stream, Value};

pub struct Invocation<'a> {
    /// As [`canonical_name`] gives it.
    pub name: &'a str,
    pub args: &'a [Value],
    pub input: &'a Stream,
    pub disk: &'a dyn Disk,
}

/// The files as a program would find them. `None` means that the answer is unknown.
pub trait Disk {
    fn is_folder(&self, path: &Value) -> Option<bool>;
    fn exists(&self, path: &Value) -> Option<bool>;
    fn is_link(&self, path: &Value) -> bool;
    /// Known only if the script has written the file itself.
    fn contents(&self, path: &Value) -> Stream;
    fn absolute(&self, path: &Value) -> Option<Value>;
    fn project(&self) -> Option<Value>;
}

type Describe = fn(&Invocation<'_>, &mut Effects);

/// The name under which a program is listed: `python` for `Python3.12.exe`, `mkfs` for `mkfs.ext4`.
pub fn canonical_name(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    let name = name.strip_suffix(".exe").unwrap_or(&name);
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    match unversioned {
        "python" | "pypy" | "pip" | "ruby" | "perl" | "php" | "lua" => unversioned.into(),
        _ if name.starts_with("mkfs.") || name.starts_with("newfs_") => "mkfs".into(),
        _ => name.into(),
    }
}

pub fn is_known(name: &str) -> bool {
    function_for(name).is_some() || table::row(name).is_some()
}

pub fn describe(call: &Invocation<'_>) -> Effects {
    let mut effects = Effects::default();
    if wrappers::describe(call, &mut effects) {
        return effects;
    }
    match (function_for(call.name), table::row(call.name)) {
        (Some(describe), _) => describe(call, &mut effects),
        (None, Some(row)) => row.describe(call, &mut effects),
        (None, None) => unknown::describe(call, &mut effects),
    }
    effects
}

fn function_for(name: &str) -> Option<Describe> {
    Some(match name {
        "echo" => printers::echo,
        "printf" => printers::printf,
        "cat" => printers::cat,
        "tee" => printers::tee,
        "mktemp" => printers::mktemp,
        "printenv" => printers::printenv,
        "basename" | "dirname" | "realpath" | "readlink" | "which" => printers::path,
        "test" | "[" | "[[" => printers::test,
        "cp" | "mv" | "ln" | "install" | "ditto" => copies::copy,
        "rm" | "rimraf" | "trash" => copies::remove,
        "dd" => copies::dd,
        "mkfs" | "mke2fs" | "mkswap" | "wipefs" | "blkdiscard" | "fdisk" | "sfdisk" | "sgdisk"
        | "parted" | "diskutil" => copies::format,
        "tar" | "bsdtar" | "gtar" => archives::tar,
        "zip" | "unzip" => archives::zip,
        "gzip" | "gunzip" | "bzip2" | "bunzip2" | "xz" | "unxz" => archives::compress,
        "sed" | "gsed" => editors::sed,
        "awk" | "gawk" | "mawk" | "nawk" => editors::awk,
        "jq" | "yq" | "gojq" => editors::jq,
        "find" | "gfind" => find::find,
        "fd" | "fdfind" => find::fd,
        "xargs" | "parallel" => find::xargs,
        "git" => git::git,
        "mail" | "mailx" | "s-nail" | "mutt" | "neomutt" => mail::mail,
        "sendmail" | "msmtp" | "swaks" => mail::mail,
        "curl" => web::curl,
        "wget" => web::wget,
        "http" | "https" | "xh" => web::httpie,
        "iwr" | "irm" | "invoke-webrequest" | "invoke-restmethod" | "aria2c" => web::downloader,
        "ssh" | "sftp" | "mosh" | "ssh-copy-id" => remote::ssh,
        "scp" | "rsync" => remote::copy,
        "nc" | "ncat" | "netcat" | "telnet" | "ftp" | "socat" => remote::socket,
        "dig" | "nslookup" | "host" | "ping" | "ping6" | "traceroute" | "whois" => remote::lookup,
        "docker" | "podman" | "nerdctl" | "docker-compose" | "kubectl" => containers::describe,
        "sh" | "bash" | "zsh" | "dash" | "ksh" | "ash" | "fish" | "csh" | "tcsh" => {
            interpreters::shell
        }
        "eval" | "iex" | "invoke-expression" | "trap" | "su" | "script" => interpreters::evaluator,
        "python" | "pypy" | "py" | "node" | "nodejs" | "tsx" | "ts-node" | "deno" | "ruby"
        | "perl" | "php" | "lua" | "rscript" | "osascript" => interpreters::interpreter,
        "pwsh" | "powershell" | "cmd" => interpreters::windows_shell,
        _ => return None,
    })
}

/// Whether `word` is among the space-separated `words`.
fn is_among(word: &str, words: &str) -> bool {
    words.split_ascii_whitespace().any(|known| known == word)
}
