//! Spells an entry for the gateway in a client's own terms.
//!
//! An entry in a private file has absolute paths, because a client that starts from a desktop lacks
//! the shell's `PATH`. An entry in a project's file has none, because every clone gets a copy.

use std::io::{self, Write};

use jsonc_parser::cst::CstInputValue as Json;
use toolgate_config::{Config, LOCAL_PRINCIPAL};
use url::{Host, Url};

use super::ConnectArgs;
use crate::checkout::{are_copied_together, real_path, relative_path};
use crate::clients::{ClientApp, ClientFile, PROJECT_ENTRY, served_url};
use crate::error::Error;

const KEY_VARIABLE: &str = "TOOLGATE_KEY";
const PROGRAM: &str = "toolgate";

pub struct EntryWriter<'a> {
    config: &'a Config,
    app: ClientApp,
    transport: EntryTransport<'a>,
}

enum EntryTransport<'a> {
    Stdio { principal: &'a str },
    Http { base: String, needs_key: bool },
}

fn object<'a>(members: impl IntoIterator<Item = (&'a str, Json)>) -> Json {
    Json::Object(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

fn text(text: impl Into<String>) -> Json {
    Json::String(text.into())
}

impl<'a> EntryWriter<'a> {
    pub fn new(config: &'a Config, args: &ConnectArgs) -> Result<Self, Error> {
        let app = args.client;
        if !args.http {
            let principal = &args.caller.principal(config)?.name;
            return Ok(Self { config, app, transport: EntryTransport::Stdio { principal } });
        }
        let base = served_url(config).ok_or_else(|| {
            Error::Usage("`listen` has no fixed port; give it one, or leave out --http".into())
        })?;
        if app == ClientApp::ClaudeDesktop {
            return Err(Error::Usage(
                "Claude Desktop's file takes only stdio servers; leave out --http".into(),
            ));
        }
        let principals = &config.gateway.principals;
        let needs_key = !principals.is_open() && principals.provider.is_none();
        Ok(Self { config, app, transport: EntryTransport::Http { base, needs_key } })
    }

    /// Whether the entry has a URL that means another gateway on each machine.
    pub fn is_loopback(&self) -> bool {
        let EntryTransport::Http { base, .. } = &self.transport else { return false };
        Url::parse(base).is_ok_and(|url| match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            Some(Host::Domain(name)) => name == "localhost",
            None => false,
        })
    }

    /// The entry `name` in `file`, for one namespace or for all.
    pub fn entry(
        &self,
        file: &ClientFile,
        name: &str,
        namespace: Option<&str>,
    ) -> Result<Json, Error> {
        let entry = match &self.transport {
            EntryTransport::Stdio { principal } => {
                self.over_stdio(file, name, namespace, principal)?
            }
            EntryTransport::Http { base, needs_key } => self.over_http(base, namespace, *needs_key),
        };
        // Cline's older extension reads only the flat shape.
        let is_nested =
            self.app == ClientApp::Cline && self.app.user_files().get(1) != Some(&file.path);
        Ok(if is_nested { object([("transport", entry)]) } else { entry })
    }

    /// Says on stderr what the entry needs and does not have yet.
    pub fn advise(&self, file: &ClientFile) {
        let advice = match &self.transport {
            EntryTransport::Http { needs_key: true, .. } if self.app == ClientApp::Cline => {
                "Put a key from `toolgate keys add` in place of YOUR_KEY.".into()
            }
            EntryTransport::Http { needs_key: true, .. } => format!(
                "Put a key from `toolgate keys add` in the client's variable {KEY_VARIABLE}."
            ),
            EntryTransport::Stdio { .. } if self.is_portable(file) && !is_on_path() => {
                format!(
                    "Put `{PROGRAM}` on the client's PATH: a shared file cannot say where it is."
                )
            }
            _ => return,
        };
        let _ = writeln!(io::stderr(), "{advice}");
    }

    fn is_portable(&self, file: &ClientFile) -> bool {
        file.location.is_shared
            && are_copied_together(&file.location.project, &self.config.gateway.folder)
    }

    fn over_stdio(
        &self,
        file: &ClientFile,
        name: &str,
        namespace: Option<&str>,
        principal: &str,
    ) -> Result<Json, Error> {
        let gateway = &self.config.gateway;
        // Cline takes `--config` for an option of its own.
        let mut args = vec![text("stdio"), text("-c")];
        let program = if self.is_portable(file) {
            let main_file =
                real_path(&gateway.folder).join(gateway.file.file_name().unwrap_or_default());
            let path = relative_path(&file.location.project, &main_file).display().to_string();
            if file.location.app == Some(ClientApp::ClaudeCode) {
                args.extend([text(path), text(PROJECT_ENTRY), text(name)]);
            } else {
                args.push(text(format!("${{workspaceFolder}}/{path}")));
            }
            PROGRAM.into()
        } else {
            args.push(text(gateway.file.to_string_lossy()));
            std::env::current_exe().map_err(Error::Process)?
        };
        if let Some(namespace) = namespace {
            args.extend([text("--namespace"), text(namespace)]);
        }
        if principal != LOCAL_PRINCIPAL {
            args.extend([text("--principal"), text(principal)]);
        }

        let mut members = Vec::new();
        if self.app != ClientApp::ClaudeDesktop {
            members.push(("type", text("stdio")));
        }
        members.push(("command", text(program.to_string_lossy())));
        members.push(("args", Json::Array(args)));
        Ok(object(members))
    }

    fn over_http(&self, base: &str, namespace: Option<&str>, needs_key: bool) -> Json {
        let (kind, key) = match self.app {
            ClientApp::Cursor | ClientApp::VsCode => ("http", format!("${{env:{KEY_VARIABLE}}}")),
            // Cline's CLI expands no variables.
            ClientApp::Cline => ("streamableHttp", "YOUR_KEY".into()),
            ClientApp::ClaudeCode | ClientApp::ClaudeDesktop => {
                ("http", format!("${{{KEY_VARIABLE}}}"))
            }
        };
        let url = match namespace {
            Some(namespace) => format!("{base}/mcp/{namespace}"),
            None => format!("{base}/mcp"),
        };
        let mut members = vec![("type", text(kind)), ("url", text(url))];
        if needs_key {
            members.push(("headers", object([("Authorization", text(format!("Bearer {key}")))])));
        }
        object(members)
    }
}

fn is_on_path() -> bool {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders).any(|folder| folder.join(PROGRAM).is_file())
}
