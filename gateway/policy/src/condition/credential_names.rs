//! The files and folders that hold credentials. All text here is in lower case.

use toolgate_shell::Pattern;

/// One with a slash must be there with all its parts.
const NAMES: [&str; 33] = [
    ".env",
    ".ssh",
    ".aws",
    ".azure",
    ".gnupg",
    ".kube",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".git-credentials",
    ".my.cnf",
    ".toolgate",
    ".vault-token",
    "id_rsa",
    "id_ecdsa",
    "id_ed25519",
    "id_dsa",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".cline/data/secrets.json",
    ".codex/auth.json",
    ".config/gcloud",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".docker/config.json",
    ".gem/credentials",
    ".gemini/oauth_creds.json",
    ".terraform.d/credentials.tfrc.json",
    ".config/glab-cli/config.yml",
    ENVIRONMENT,
];
/// A process's variables. The `*` stands for any part.
const ENVIRONMENT: &str = "proc/*/environ";
/// `.env.example` and its like are made to be read.
const TEMPLATE_ENDINGS: [&str; 6] = ["example", "sample", "template", "dist", "tpl", "schema"];
/// What a Python environment holds, which some call `.env`.
const VIRTUALENV: [&str; 7] = ["bin", "include", "lib", "lib64", "pyvenv.cfg", "scripts", "share"];
const USUAL_ENV_FILES: [&str; 4] = [".env", ".env.local", ".env.development", ".env.production"];
/// A pattern with fewer plain characters, such as `*_*`, is not aimed at any file.
const MIN_LITERALS: usize = 3;

/// Whether a project's set-up ordinarily writes the file.
pub fn is_projects_own(name: &str) -> bool {
    [".env", ".npmrc"].contains(&name)
}

/// The names that `path` leads to or through. If it `climbs` with `..`, then what follows a folder
/// does not show where it ends.
pub fn names_in(path: &str, climbs: bool) -> Vec<&'static str> {
    let mut found = Vec::new();
    let mut parts = Vec::new();
    let mut written = path.split(['/', '\\']).map(str::trim).peekable();
    let last = path.rsplit(['/', '\\']).next().unwrap_or_default();
    while let Some(part) = written.next() {
        // Windows ignores a trailing dot, and a trailing `*` also matches the file itself.
        match part.trim_end_matches(['.', '*']) {
            _ if part == ".." => _ = parts.pop(),
            _ if part == "*" => parts.push(part),
            "" => continue,
            name => parts.push(if is_env_variant(name) { ".env" } else { name }),
        }
        let is_public = |name: &str, next: &str| !climbs && is_public(name, next, last);
        let next = written.peek().copied().unwrap_or_default();
        let latest = parts.last().copied().unwrap_or_default();
        let names =
            NAMES.into_iter().filter(|name| name.ends_with(latest) && ends_with(&parts, name));
        found.extend(names.filter(|name| !is_public(name, next)));
    }
    found
}

fn ends_with(parts: &[&str], name: &str) -> bool {
    let mut parts = parts.iter().rev();
    name.rsplit('/').all(|wanted| parts.next().is_some_and(|part| [part, "*"].contains(&wanted)))
}

/// Whether a file in the folder `name` holds no credentials, by the `next` and the `last` part of
/// its path.
fn is_public(name: &str, next: &str, last: &str) -> bool {
    match name {
        _ if last.contains(char::is_whitespace) => false,
        ".env" => VIRTUALENV.contains(&next),
        ".ssh" => last.ends_with(".pub") || last == "known_hosts",
        // Projects keep their pipelines there.
        ".azure" => [".yml", ".yaml", ".bicep"].iter().any(|ending| last.ends_with(ending)),
        _ => false,
    }
}

/// Whether a file's name is like `.env.local`, and unlike the template `.env.local.example`.
fn is_env_variant(name: &str) -> bool {
    let ending = name.strip_prefix(".env.").and_then(|rest| rest.rsplit('.').next());
    ending.is_some_and(|ending| !TEMPLATE_ENDINGS.contains(&ending))
}

/// The names that the wildcards of a shell's `pattern` would match.
pub fn names_matching(pattern: &str) -> Vec<&'static str> {
    let parts = Vec::from_iter(pattern.split('/'));
    // A project's own `.git*` or `.cargo/*` is not after the files of the home folder.
    let may_be_home = ["~", "..", "/home/", "/users/", "/root/", "/proc/"]
        .iter()
        .any(|start| pattern.starts_with(start));
    let mut found = Vec::new();
    for (at, part) in parts.iter().enumerate() {
        let wildcards = Pattern::with_wildcards(part);
        // The patterns of `find` match a leading dot too.
        let is_found = at > 0 && parts.get(at - 1) == Some(&"**");
        let matches = |name: &str| match &wildcards {
            None => *part == name,
            Some(pattern) if part.starts_with('.') => pattern.matches(name),
            Some(pattern) if pattern.literal_count() < MIN_LITERALS => false,
            Some(pattern) if is_found && name == ".env" => pattern.matches(name),
            Some(pattern) => pattern.matches_file(name),
        };
        for name in NAMES {
            let mut wanted = name.split('/');
            let first = wanted.next().unwrap_or_default();
            let is_anywhere =
                is_projects_own(name) || name == ".toolgate" || name.starts_with("id_");
            let is_match = match name {
                ".env" => USUAL_ENV_FILES.into_iter().any(matches),
                _ => (is_anywhere || may_be_home) && matches(first),
            };
            // A plain name is for `names_in`, which knows what below it is public.
            let is_new = wildcards.is_some() || name.contains('/');
            let mut rest = parts.get(at + 1..).unwrap_or_default().iter();
            if is_match && is_new && wanted.all(|it| rest.next().is_some_and(|part| fits(part, it)))
            {
                found.push(name);
            }
        }
    }
    found
}

fn fits(part: &str, wanted: &str) -> bool {
    [part, "*"].contains(&wanted)
        || Pattern::with_wildcards(part).is_some_and(|pattern| pattern.matches_file(wanted))
}
