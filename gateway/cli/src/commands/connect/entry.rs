//! Spells an entry for the gateway in a client's own terms.
//!
//! An entry in a private file has absolute paths, because a client that starts from a desktop lacks
//! the shell's `PATH`. An entry in a project's file has none, because every clone gets a copy.

use std::io::{self, Write};

use serde_json::{Value, json};
use toolgate_config::{Config, LOCAL_PRINCIPAL};
use url::{Host, Url};

use super::{ConnectArgs, forward};
use crate::checkout::{are_copied_together, real_path, relative_path};
use crate::clients::{
    ClientApp, ClientFile, FileLocation, Launch, PROJECT_ENTRY, ServerEntry, served_url,
};
use crate::commands::import::Variables;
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

    /// A new entry `name` in `file`, for one namespace or for all.
    pub fn new_entry(
        &self,
        file: &ClientFile,
        name: &str,
        namespace: Option<&str>,
    ) -> Result<Launch, Error> {
        let variables = forward::needed_by(self.config, self.app, namespace)?;
        let launch = self.launch(file, name, namespace, &variables, None)?;
        let is_nested =
            self.app == ClientApp::Cline && !FileLocation::is_cline_extension(&file.path);
        Ok(if is_nested { nested(launch) } else { launch })
    }

    /// What makes `entry` start the gateway for `namespace`, in place of its own server.
    pub fn redirection(
        &self,
        file: &ClientFile,
        entry: &ServerEntry,
        namespace: &str,
        variables: &Variables,
    ) -> Result<Launch, Error> {
        let launch = self.launch(file, &entry.name, Some(namespace), variables, Some(entry))?;
        Ok(in_shape_of(entry, launch))
    }

    /// The gateway's own `entry` for `namespace`, as it would be written now. It goes on handing
    /// over the variables that it does.
    pub fn renewal(
        &self,
        file: &ClientFile,
        entry: &ServerEntry,
        namespace: &str,
    ) -> Result<Launch, Error> {
        let variables = forward::needed_by(self.config, self.app, Some(namespace))?;
        let mut launch = self.launch(file, &entry.name, Some(namespace), &variables, None)?;
        if launch.contains_key("command") && entry.url().is_none() {
            for key in ["cwd", "env", "env_vars"] {
                match entry.settings.get(key) {
                    Some(value) => launch.insert(key.into(), value.clone()),
                    None => launch.remove(key),
                };
            }
        } else if let Some(headers) = entry.settings.get("headers")
            && launch.contains_key("headers")
        {
            // Cline's holds the key itself.
            launch.insert("headers".into(), headers.clone());
        }
        Ok(in_shape_of(entry, launch))
    }

    fn launch(
        &self,
        file: &ClientFile,
        name: &str,
        namespace: Option<&str>,
        variables: &Variables,
        earlier: Option<&ServerEntry>,
    ) -> Result<Launch, Error> {
        match &self.transport {
            EntryTransport::Stdio { principal } => {
                let mut launch = self.over_stdio(file, name, namespace, principal)?;
                launch.extend(forward::members(self.app, file, variables, earlier));
                Ok(launch)
            }
            EntryTransport::Http { base, needs_key } => {
                Ok(self.over_http(base, namespace, *needs_key))
            }
        }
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
    ) -> Result<Launch, Error> {
        let gateway = &self.config.gateway;
        // Cline takes `--config` for an option of its own.
        let mut args = vec!["stdio".to_owned(), "-c".to_owned()];
        let program = if self.is_portable(file) {
            let main_file =
                real_path(&gateway.folder).join(gateway.file.file_name().unwrap_or_default());
            let path = relative_path(&file.location.project, &main_file).display().to_string();
            if file.location.app.is_some_and(|app| ClientApp::IN_TERMINAL.contains(&app)) {
                args.extend([path, PROJECT_ENTRY.into(), name.into()]);
            } else {
                args.push(format!("${{workspaceFolder}}/{path}"));
            }
            PROGRAM.into()
        } else {
            args.push(gateway.file.to_string_lossy().into_owned());
            std::env::current_exe().map_err(Error::Process)?
        };
        if let Some(namespace) = namespace {
            args.extend(["--namespace".into(), namespace.into()]);
        }
        if principal != LOCAL_PRINCIPAL {
            args.extend(["--principal".into(), principal.into()]);
        }

        let mut launch = Launch::new();
        if !matches!(self.app, ClientApp::ClaudeDesktop | ClientApp::Gemini | ClientApp::Codex) {
            launch.insert("type".into(), "stdio".into());
        }
        launch.insert("command".into(), program.to_string_lossy().into());
        launch.insert("args".into(), args.into());
        Ok(launch)
    }

    fn over_http(&self, base: &str, namespace: Option<&str>, needs_key: bool) -> Launch {
        let url = match namespace {
            Some(namespace) => format!("{base}/mcp/{namespace}"),
            None => format!("{base}/mcp"),
        };
        let bearer = |key: &str| ("headers", json!({ "Authorization": format!("Bearer {key}") }));
        let typed = |kind: &str| vec![("type", json!(kind)), ("url", json!(url))];
        let (mut members, credential) = match self.app {
            ClientApp::Cursor | ClientApp::VsCode => {
                (typed("http"), bearer(&format!("${{env:{KEY_VARIABLE}}}")))
            }
            // Cline's CLI expands no variables.
            ClientApp::Cline => (typed("streamableHttp"), bearer("YOUR_KEY")),
            ClientApp::ClaudeCode | ClientApp::ClaudeDesktop => {
                (typed("http"), bearer(&format!("${{{KEY_VARIABLE}}}")))
            }
            ClientApp::Gemini => {
                (vec![("httpUrl", json!(url))], bearer(&format!("${{{KEY_VARIABLE}}}")))
            }
            ClientApp::Codex => {
                (vec![("url", json!(url))], ("bearer_token_env_var", json!(KEY_VARIABLE)))
            }
        };
        if needs_key {
            members.push(credential);
        }
        members.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }
}

fn in_shape_of(entry: &ServerEntry, launch: Launch) -> Launch {
    let is_nested = entry.written.get("transport").is_some_and(Value::is_object);
    if is_nested { nested(launch) } else { launch }
}

/// Cline's own shape for an entry.
fn nested(launch: Launch) -> Launch {
    Launch::from_iter([("transport".to_owned(), launch.into())])
}

fn is_on_path() -> bool {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders).any(|folder| folder.join(PROGRAM).is_file())
}
