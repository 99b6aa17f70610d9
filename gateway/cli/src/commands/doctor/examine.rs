//! Tries each step on the way to one upstream, and stops at the first that fails.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use toolgate_adapter::{Connection, UpstreamError};
use toolgate_catalog::Listing;
use toolgate_config::{HttpEndpoint, McpTransport, Namespace, Program, Spec, UpstreamSource};
use toolgate_core::{Secrets, cpu_heavy};
use toolgate_engine::{fetch_listing, may_work_for_callers};
use toolgate_http::{DialStep, Dialer};
use toolgate_oauth::Accounts;

use crate::adapters;

const FIX_STDIO: &str = "run its command by hand to see why; without `inherit_env` it gets few \
    variables besides its `env`, and it has `start_timeout` to start";
const FIX_HTTP: &str =
    "check that `url` is the server's MCP endpoint, path included, and any `protocol`";
const FIX_DESCRIPTION: &str = "correct `spec`, or the description itself";
/// How an adapter's error shows that a remote server wants another credential.
const SIGNS_OF_BAD_CREDENTIAL: [&str; 3] = ["HTTP 401", "HTTP 403", "toolgate login"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DoctorStep {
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

pub struct StepFailure {
    pub step: DoctorStep,
    pub what: String,
    pub fix: String,
}

#[derive(Default)]
pub struct Diagnosis {
    pub passed: Vec<DoctorStep>,
    pub failure: Option<StepFailure>,
    pub listing: Option<Listing>,
    pub summary: String,
    /// The `failure` may only be a refusal of the gateway itself, and not of its callers.
    pub is_left_to_callers: bool,
}

/// The last step, in which the adapter connects and lists the tools.
struct ListingStep {
    step: DoctorStep,
    fix: &'static str,
    /// Whether this step is also the test of a credential.
    is_remote: bool,
}

impl ListingStep {
    fn failure(
        &self,
        UpstreamError { message, .. }: UpstreamError,
        namespace: &str,
    ) -> StepFailure {
        if self.is_remote && is_about_credentials(&message) {
            let fix = format!(
                "correct the credential in namespaces/{namespace}.toml, or for OAuth run \
                 `toolgate login {namespace}`"
            );
            return DoctorStep::Credentials.fails(message, fix);
        }
        self.step.fails(message, self.fix)
    }
}

/// Whether a remote server's failure to connect says that it wants a credential.
pub fn is_about_credentials(message: &str) -> bool {
    SIGNS_OF_BAD_CREDENTIAL.iter().any(|sign| message.contains(sign))
}

impl DoctorStep {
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

    pub fn fails(self, what: impl Into<String>, fix: impl Into<String>) -> StepFailure {
        StepFailure { step: self, what: what.into(), fix: fix.into() }
    }
}

pub async fn examine(namespace: Arc<Namespace>, secrets: Secrets, accounts: Accounts) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    diagnosis.failure = diagnosis.take_steps(&namespace, &secrets, &accounts).await.err();
    diagnosis
}

impl Diagnosis {
    fn pass(&mut self, step: DoctorStep) {
        if !self.passed.contains(&step) {
            self.passed.push(step);
        }
    }

    async fn take_steps(
        &mut self,
        namespace: &Arc<Namespace>,
        secrets: &Secrets,
        accounts: &Accounts,
    ) -> Result<(), StepFailure> {
        let file = format!("namespaces/{}.toml", namespace.name);
        let adapter = adapters::for_namespace(namespace, secrets, accounts).map_err(|why| {
            DoctorStep::Variables
                .fails(why, format!("provide it wherever the gateway starts, or edit {file}"))
        })?;
        let last = self.reach_source(namespace, &file).await?;
        let failure = |error| last.failure(error, &namespace.name);
        let listed = async {
            let connection = adapter.connect().await?;
            let listing = fetch_listing(&*connection, namespace).await;
            connection.close().await;
            Ok((connection, listing?))
        };
        let listed = listed.await;
        self.is_left_to_callers =
            listed.as_ref().is_err_and(|cause| may_work_for_callers(namespace, cause));
        let (connection, listing) = listed.map_err(failure)?;
        self.listing = Some(listing);
        self.summary = connection.describe();
        if last.is_remote {
            self.pass(DoctorStep::Credentials);
        }
        self.pass(last.step);
        self.check_service(namespace, &*connection, &file).await
    }

    /// Takes the steps that come before the adapter's: finds programs, and dials servers.
    async fn reach_source(
        &mut self,
        namespace: &Namespace,
        file: &str,
    ) -> Result<ListingStep, StepFailure> {
        let local = |step, fix| ListingStep { step, fix, is_remote: false };
        match &namespace.source {
            UpstreamSource::Mcp(mcp) => match &mcp.endpoint {
                McpTransport::Stdio(program) => {
                    self.find_program(program, file)?;
                    Ok(local(DoctorStep::Handshake, FIX_STDIO))
                }
                McpTransport::Http(endpoint) => {
                    self.dial(endpoint, file).await?;
                    Ok(ListingStep { step: DoctorStep::Handshake, fix: FIX_HTTP, is_remote: true })
                }
            },
            UpstreamSource::OpenApi(api) => {
                if let Spec::Url(url) = &api.spec {
                    let endpoint = HttpEndpoint {
                        url: url.clone(),
                        headers: Default::default(),
                        ca_file: api.ca_file.clone(),
                    };
                    self.dial(&endpoint, file).await?;
                }
                Ok(local(DoctorStep::Description, FIX_DESCRIPTION))
            }
            UpstreamSource::Command(commands) => {
                for tool in &commands.tools {
                    self.find_program(&tool.program, file)?;
                }
                Ok(local(DoctorStep::Command, FIX_STDIO))
            }
            UpstreamSource::Unavailable(_) => Ok(local(DoctorStep::Handshake, FIX_STDIO)),
        }
    }

    /// Listing an OpenAPI namespace reads only its description, so its service is checked here.
    async fn check_service(
        &mut self,
        namespace: &Namespace,
        connection: &dyn Connection,
        file: &str,
    ) -> Result<(), StepFailure> {
        let UpstreamSource::OpenApi(api) = &namespace.source else { return Ok(()) };
        for url in connection.untried_servers().iter().filter_map(|url| url.parse().ok()) {
            let ca_file = api.ca_file.clone();
            self.dial(&HttpEndpoint { url, headers: Default::default(), ca_file }, file).await?;
        }
        let inspected = cpu_heavy(|| adapters::inspect_offline(namespace)).and_then(Result::ok);
        match inspected.as_ref().map(|found| &found.lacking_credentials[..]) {
            Some(all @ [first, ..]) => Err(DoctorStep::Credentials.fails(
                format!("none is configured for {} of its operations, such as {first}", all.len()),
                format!("add `[openapi.auth]` to {file}; `toolgate check` names the schemes"),
            )),
            _ => Ok(()),
        }
    }

    fn find_program(
        &mut self,
        Program { path, env, cwd, .. }: &Program,
        file: &str,
    ) -> Result<(), StepFailure> {
        let own_path = env.iter().find(|(name, _)| name == "PATH").map(|(_, value)| value.into());
        let folders = own_path.or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        let candidates = if path.is_absolute() {
            vec![path.clone()]
        } else {
            std::env::split_paths(&folders).map(|folder| cwd.join(folder).join(path)).collect()
        };
        let shown = path.display();
        if !cwd.is_dir() {
            return Err(DoctorStep::Command.fails(
                format!("its `cwd` is not a folder: {}", cwd.display()),
                format!("create it, or edit {file}"),
            ));
        }
        if !candidates.iter().any(|candidate| candidate.is_file()) {
            return Err(DoctorStep::Command.fails(
                format!("the program `{shown}` was not found"),
                format!(
                    "{}; the command is in {file}",
                    toolgate_process::how_to_get(&shown.to_string())
                ),
            ));
        }
        if !candidates.iter().any(|candidate| is_executable(candidate)) {
            return Err(DoctorStep::Command.fails(
                format!("`{shown}` is not executable"),
                "run `chmod +x` on it, or put its interpreter first in `command`",
            ));
        }
        self.pass(DoctorStep::Command);
        Ok(())
    }

    async fn dial(&mut self, endpoint: &HttpEndpoint, file: &str) -> Result<(), StepFailure> {
        let dialer = Dialer::new(endpoint).await.map_err(|error| {
            DoctorStep::Tls.fails(error.message, format!("correct `ca_file` in {file}"))
        })?;
        let failure = dialer.probe().await.err();
        let is_tls = endpoint.url.scheme_str() == Some("https");
        for (own, step, fix) in [
            (DialStep::Dns, DoctorStep::Dns, "check the host's spelling, and your network or VPN"),
            (
                DialStep::Connection,
                DoctorStep::Connection,
                "start the server, or check its port, any firewall, and HTTPS_PROXY",
            ),
            (
                DialStep::Tls,
                DoctorStep::Tls,
                "check that the port speaks TLS for this host; `ca_file` names a private authority",
            ),
        ] {
            match &failure {
                Some((failed, what)) if *failed == own => {
                    return Err(step.fails(what, format!("{fix} ({file})")));
                }
                _ if step == DoctorStep::Tls && !is_tls => {}
                _ => self.pass(step),
            }
        }
        Ok(())
    }
}

fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|about| about.is_file() && about.mode() & 0o111 != 0)
}
