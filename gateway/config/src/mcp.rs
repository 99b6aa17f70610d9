//! `[mcp]`: an MCP server to start, or one to connect to.

use std::fmt;
use std::path::{Path, PathBuf};

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use toolgate_wire::Version;

use crate::field::Field;
use crate::namespace::TOP_KEYS;
use crate::secrets::is_credential_name;
use crate::table::Table;
use crate::{Diagnostic, Gateway, exposure};

/// Headers that the gateway sets itself, besides those that begin `mcp-`.
const OWN_HEADERS: [&str; 5] =
    ["accept", "connection", "content-length", "content-type", "transfer-encoding"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mcp {
    pub endpoint: Endpoint,
    /// `None` to detect it.
    pub protocol: Option<Version>,
    pub max_message_bytes: usize,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Endpoint {
    Stdio(Program),
    Http(HttpEndpoint),
}

// Both kinds hold credentials, so neither shows its contents.
impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Program(..)")
    }
}

impl fmt::Debug for HttpEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("HttpEndpoint(..)")
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Program {
    pub path: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
}

#[derive(Clone, PartialEq, Eq)]
pub struct HttpEndpoint {
    pub url: Uri,
    pub headers: HeaderMap,
    /// Certificates to trust besides the system's.
    pub ca_file: Option<PathBuf>,
}

impl Mcp {
    pub(crate) fn read(mut table: Table<'_>, gateway: &Gateway) -> Option<Self> {
        let (command, env, cwd) = (table.take("command"), table.take("env"), table.take("cwd"));
        let (url, headers, ca_file) =
            (table.take("url"), table.take("headers"), table.take("ca_file"));
        let protocols: Vec<_> = [None].into_iter().chain(Version::ALL.map(Some)).collect();
        let protocol = table.take("protocol").and_then(|field| {
            field.one_of(&protocols, |version| version.map_or("auto", Version::as_str))
        });
        let max_message_bytes = table.take("max_message").and_then(Field::size);
        table.misplaced(
            &["args"],
            r#"put the arguments in `command`, as in `["npx", "-y", "some-server"]`"#,
        );
        let misspelt = table.finish(TOP_KEYS);

        let endpoint = match (command, url) {
            (Some(command), None) => {
                refuse_beside("command", [headers, ca_file]);
                Endpoint::Stdio(Program::read(command, env, cwd, gateway)?)
            }
            (None, Some(url)) => {
                refuse_beside("url", [env, cwd]);
                let headers = headers.and_then(Field::table).map(|table| read_headers(&table));
                let ca_file = ca_file.and_then(Field::path);
                let url = read_url(url)?;
                Endpoint::Http(HttpEndpoint { url, headers: headers.unwrap_or_default(), ca_file })
            }
            (Some(_), Some(url)) => {
                return url.reject("cannot stand beside `command`", "keep one of the two");
            }
            (None, None) if misspelt.iter().any(|key| ["command", "url"].contains(key)) => {
                return None;
            }
            (None, None) => {
                let problem = Diagnostic::error("`[mcp]` names no server")
                    .help("add `command = [\"PROGRAM\", …]` or `url = \"https://…\"`");
                table.reader.report(problem.at(&table.place()));
                return None;
            }
        };
        let max_message_bytes = max_message_bytes.unwrap_or(64 << 20);
        Some(Self { endpoint, protocol: protocol.flatten(), max_message_bytes })
    }
}

fn refuse_beside(kind: &str, fields: [Option<Field<'_>>; 2]) {
    for field in fields.into_iter().flatten() {
        let problem = Diagnostic::error(format!("`{}` does not go with `{kind}`", field.key))
            .help("`command` takes `env` and `cwd`; `url` takes `headers` and `ca_file`");
        field.reader.report(problem.at(&field.key_place()));
    }
}

impl Program {
    fn read(
        command: Field<'_>,
        env: Option<Field<'_>>,
        cwd: Option<Field<'_>>,
        gateway: &Gateway,
    ) -> Option<Self> {
        const EXAMPLE: &str = r#"["npx", "-y", "some-server"]"#;
        let env = env.and_then(Field::table).map(|table| read_env(&table)).unwrap_or_default();
        let cwd = cwd.and_then(Field::path).unwrap_or_else(|| gateway.folder.clone());
        let elements = command.elements(EXAMPLE)?;
        let words: Vec<_> = elements.iter().map(|element| element.string()).collect();
        for (element, word) in elements.iter().zip(&words).skip(1) {
            if let Some(warning) = word.as_ref().and_then(|w| exposure::check(w, &cwd, gateway)) {
                command.reader.report(warning.at(&element.place()));
            }
        }
        let mut args: Vec<String> = words.into_iter().collect::<Option<_>>()?;
        if args.first().is_none_or(|program| program.trim().is_empty()) {
            return command.reject("names no program", format!("write it like `{EXAMPLE}`"));
        }
        let path = program_path(args.remove(0).trim(), &command.reader.folder, &cwd);
        option_credentials(&args).for_each(|secret| command.reader.keep_secret(secret));
        Some(Self { path, args, env, cwd })
    }
}

/// A bare name is left for `PATH`. A relative path is tried from the file that holds it, like any
/// other, and then from the working folder, like the arguments beside it.
fn program_path(program: &str, folder: &Path, cwd: &Path) -> PathBuf {
    if let Some((rest, home)) = program.strip_prefix("~/").zip(std::env::home_dir()) {
        return home.join(rest);
    } else if !program.contains('/') {
        return program.into();
    }
    Some(folder.join(program)).filter(|path| path.exists()).unwrap_or_else(|| cwd.join(program))
}

/// The values in `--api-key VALUE` and `--api-key=VALUE`.
fn option_credentials(args: &[String]) -> impl Iterator<Item = &str> {
    args.iter().enumerate().filter(|(_, arg)| arg.starts_with("--")).filter_map(|(index, arg)| {
        let next = || Some((arg.as_str(), args.get(index + 1)?.as_str()));
        let (option, value) = arg.split_once('=').or_else(next)?;
        (is_credential_name(option) && !is_path_or_option(value)).then_some(value)
    })
}

/// `GOOGLE_APPLICATION_CREDENTIALS` and its like name a credential's file, which is no secret.
fn is_path_or_option(value: &str) -> bool {
    value.starts_with("--") || Path::new(value).exists()
}

fn warn_of_bare_variable(field: Field<'_>, value: &str) {
    let name = value.rsplit(' ').next().and_then(|word| word.strip_prefix('$')).unwrap_or_default();
    if !name.is_empty() && name.chars().all(|c| c.is_ascii_uppercase() || c == '_') {
        let problem = Diagnostic::warning("a `$NAME` without braces is passed on as it is");
        field.reader.report(problem.at(&field.place()).help("write `${NAME}` to use a variable"));
    }
}

fn read_env(table: &Table<'_>) -> Vec<(String, String)> {
    let variable = |field: Field<'_>| {
        let value = field.string()?;
        warn_of_bare_variable(field, &value);
        if field.key.is_empty() || field.key.contains(['=', '\0']) {
            return field.reject("cannot name a variable", "use letters, digits and `_`");
        }
        if is_credential_name(field.key) && !is_path_or_option(&value) {
            field.reader.keep_secret(&value);
        }
        Some((field.key.to_owned(), value))
    };
    table.fields().filter_map(variable).collect()
}

fn read_headers(table: &Table<'_>) -> HeaderMap {
    let header = |field: Field<'_>| {
        let Ok(name) = HeaderName::try_from(field.key.trim()) else {
            return field.reject("cannot name a header", "use letters, digits and `-`");
        };
        if OWN_HEADERS.contains(&name.as_str()) || name.as_str().starts_with("mcp-") {
            return field.reject("is set by the gateway itself", "remove it");
        }
        let expanded = field.expanded()?;
        let text = expanded.text.trim();
        warn_of_bare_variable(field, text);
        expanded.inserted.iter().for_each(|inserted| field.reader.keep_secret(&inserted.text));
        if name == http::header::COOKIE {
            let cookies = text.split(';').filter_map(|cookie| cookie.split_once('='));
            cookies.for_each(|(_, value)| field.reader.keep_secret(value));
        } else if is_credential_name(field.key) {
            // Without its scheme, as in `Bearer TOKEN`.
            let scheme =
                text.split_once(' ').filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic));
            field.reader.keep_secret(scheme.map_or(text, |(_, token)| token));
        }
        let Ok(mut value) = HeaderValue::try_from(text) else {
            return field.reject("holds a line break or control character", "remove it");
        };
        value.set_sensitive(true);
        Some((name, value))
    };
    table.fields().filter_map(header).collect()
}

pub(crate) fn read_url(field: Field<'_>) -> Option<Uri> {
    let expanded = field.expanded()?;
    let url = expanded.text.trim().parse::<Uri>().ok().filter(|url| {
        let has_bad_port = |authority: &http::uri::Authority| {
            authority.port().is_none() && !authority.as_str().ends_with(authority.host())
        };
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|a| !a.host().is_empty() && !has_bad_port(a))
    });
    let Some(url) = url else {
        return field.reject("is not an HTTP URL", r#"write it like "https://example.com/mcp""#);
    };
    if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
        let help = r#"send it as `headers = { Authorization = "Basic ${CREDENTIAL}" }`"#;
        return field.reject("holds a user name or password", help);
    }
    let query = url.query().unwrap_or_default();
    let named = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .filter(|(name, _)| is_credential_name(name));
    let inserted =
        expanded.inserted.iter().map(|part| part.text.as_str()).filter(|part| query.contains(part));
    for secret in named.map(|(_, value)| value).chain(inserted) {
        field.reader.keep_secret(secret);
        field.reader.keep_secret(&percent_encoding::percent_decode_str(secret).decode_utf8_lossy());
    }
    Some(url)
}
