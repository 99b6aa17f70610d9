//! Takes the steps to one upstream in turn.

use std::path::Path;
use std::sync::Arc;

use toolgate_adapter::UpstreamError;
use toolgate_catalog::Listing;
use toolgate_config::{Endpoint, HttpEndpoint, Namespace, Program, Source, Spec};
use toolgate_core::{Secrets, cpu_heavy};
use toolgate_engine::fetch_listing;
use toolgate_http::{DialStep, Dialer};

use crate::adapters;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Variables,
    Command,
    Dns,
    Connection,
    Tls,
    Credentials,
    Handshake,
    Description,
    Pins,
}

pub struct Fault {
    pub step: Step,
    pub what: String,
    pub fix: String,
}

#[derive(Default)]
pub struct Chart {
    pub passed: Vec<Step>,
    pub fault: Option<Fault>,
    pub listing: Option<Listing>,
    pub summary: String,
}

impl Step {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Variables => "variables",
            Self::Command => "command",
            Self::Dns => "dns",
            Self::Connection => "connection",
            Self::Tls => "tls",
            Self::Credentials => "credentials",
            Self::Handshake => "handshake",
            Self::Description => "description",
            Self::Pins => "pins",
        }
    }

    pub fn fails(self, what: impl Into<String>, fix: impl Into<String>) -> Fault {
        Fault { step: self, what: what.into(), fix: fix.into() }
    }
}

pub async fn examine(namespace: Arc<Namespace>, secrets: Secrets) -> Chart {
    let mut chart = Chart::default();
    chart.fault = chart.take_steps(&namespace, &secrets).await.err();
    chart
}

impl Chart {
    fn pass(&mut self, step: Step) {
        self.passed.extend(Some(step).filter(|step| !self.passed.contains(step)));
    }

    async fn take_steps(
        &mut self,
        namespace: &Arc<Namespace>,
        secrets: &Secrets,
    ) -> Result<(), Fault> {
        let file = format!("namespaces/{}.toml", namespace.name);
        let adapter = adapters::for_namespace(namespace, secrets).map_err(|why| {
            Step::Variables
                .fails(why, format!("provide it wherever the gateway starts, or edit {file}"))
        })?;
        let (mut is_remote, mut last) = (
            false,
            (
                Step::Handshake,
                "run its command by hand to see why; it gets only the variables in `env`, and `start_timeout` to start",
            ),
        );
        match &namespace.source {
            Source::Mcp(mcp) => match &mcp.endpoint {
                Endpoint::Stdio(program) => self.find(program, &file)?,
                Endpoint::Http(endpoint) => {
                    self.dial(endpoint, &file).await?;
                    (is_remote, last.1) = (
                        true,
                        "check that `url` is the server's MCP endpoint, path included, and any `protocol`",
                    );
                }
            },
            Source::OpenApi(api) => {
                if let Spec::Url(url) = &api.spec {
                    self.dial(
                        &HttpEndpoint {
                            url: url.clone(),
                            headers: Default::default(),
                            ca_file: api.ca_file.clone(),
                        },
                        &file,
                    )
                    .await?;
                }
                last = (Step::Description, "correct `spec`, or the description itself");
            }
            Source::Command(commands) => {
                commands.tools.iter().try_for_each(|tool| self.find(&tool.program, &file))?;
                last.0 = Step::Command;
            }
            Source::Unavailable(_) => {}
        }
        let judge = |UpstreamError { message, .. }| match is_remote
            && ["HTTP 401", "HTTP 403", "toolgate login"]
                .iter()
                .any(|words| message.contains(words))
        {
            true => Step::Credentials.fails(
                message,
                format!(
                    "correct the credential in {file}, or for OAuth run `toolgate login {}`",
                    namespace.name
                ),
            ),
            false => last.0.fails(message, last.1),
        };
        let connection = adapter.connect().await.map_err(judge)?;
        let listing = fetch_listing(&*connection, namespace).await;
        connection.close().await;
        (self.listing, self.summary) = (Some(listing.map_err(judge)?), connection.describe());
        is_remote.then(|| self.pass(Step::Credentials));
        self.pass(last.0);

        let Source::OpenApi(api) = &namespace.source else { return Ok(()) };
        for url in connection.untried_servers().iter().filter_map(|url| url.parse().ok()) {
            self.dial(
                &HttpEndpoint { url, headers: Default::default(), ca_file: api.ca_file.clone() },
                &file,
            )
            .await?;
        }
        let inspected = cpu_heavy(|| adapters::inspect_offline(namespace)).and_then(Result::ok);
        match inspected.as_ref().map(|found| &found.lacking_credentials[..]) {
            Some(all @ [first, ..]) => Err(Step::Credentials.fails(
                format!("none is configured for {} of its operations, such as {first}", all.len()),
                format!("add `[openapi.auth]` to {file}; `toolgate check` names the schemes"),
            )),
            _ => Ok(()),
        }
    }

    fn find(&mut self, Program { path, env, cwd, .. }: &Program, file: &str) -> Result<(), Fault> {
        let own_path = env.iter().find(|(name, _)| name == "PATH").map(|(_, value)| value.into());
        let folders = own_path.or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        let places = if path.is_absolute() {
            vec![path.clone()]
        } else {
            std::env::split_paths(&folders).map(|folder| cwd.join(folder).join(path)).collect()
        };
        let shown = path.display();
        if !cwd.is_dir() {
            return Err(Step::Command.fails(
                format!("its `cwd` is not a folder: {}", cwd.display()),
                format!("create it, or edit {file}"),
            ));
        } else if !places.iter().any(|place| place.is_file()) {
            return Err(Step::Command.fails(
                format!("the program `{shown}` was not found"),
                format!(
                    "{}; the command is in {file}",
                    toolgate_process::how_to_get(&shown.to_string())
                ),
            ));
        } else if !places.iter().any(|place| is_executable(place)) {
            return Err(Step::Command.fails(
                format!("`{shown}` is not executable"),
                "run `chmod +x` on it, or put its interpreter first in `command`",
            ));
        }
        self.pass(Step::Command);
        Ok(())
    }

    async fn dial(&mut self, endpoint: &HttpEndpoint, file: &str) -> Result<(), Fault> {
        let dialer = Dialer::new(endpoint).await.map_err(|error| {
            Step::Tls.fails(error.message, format!("correct `ca_file` in {file}"))
        })?;
        let (failure, is_tls) =
            (dialer.probe().await.err(), endpoint.url.scheme_str() == Some("https"));
        for (own, step, fix) in [
            (DialStep::Dns, Step::Dns, "check the host's spelling, and your network or VPN"),
            (
                DialStep::Connection,
                Step::Connection,
                "start the server, or check its port, any firewall, and HTTPS_PROXY",
            ),
            (
                DialStep::Tls,
                Step::Tls,
                "check that the port speaks TLS for this host; `ca_file` names a private authority",
            ),
        ] {
            match &failure {
                Some((failed, what)) if *failed == own => {
                    return Err(step.fails(what, format!("{fix} ({file})")));
                }
                _ if step == Step::Tls && !is_tls => {}
                _ => self.pass(step),
            }
        }
        Ok(())
    }
}

fn is_executable(file: &Path) -> bool {
    #[cfg(unix)]
    return file.metadata().is_ok_and(|about| {
        about.is_file() && std::os::unix::fs::MetadataExt::mode(&about) & 0o111 != 0
    });
    #[cfg(not(unix))]
    file.is_file()
}
