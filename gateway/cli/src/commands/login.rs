//! `login`: a person authorizes the gateway at an upstream, or gives it their token.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::time::Duration;

use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};
use toolgate_adapter::UpstreamError;
use toolgate_config::{AccountKind, Config, Namespace, UpstreamSource};
use toolgate_oauth::{AccountKey, Accounts, Login, OAuthUpstream, Revocation};
use toolgate_wire::text::{decode, printable};

use super::{CommandResult, Verdict};
use crate::error::Error;
use crate::process::with_store_interruptible;
use crate::signals::Signals;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(600);
/// More than any token, so that too long a one is refused and not cut short.
const MAX_INPUT_BYTES: u64 = 64 << 10;
const TIMED_OUT: &str = "nobody authorized it within 10 minutes";
const SHARED_LOGIN: &str =
    "all principals share its login; drop `--principal`, or set `per_principal` in its `oauth`";
const TAKES_NO_LOGIN: &str = "it takes no login; that needs an `[mcp]` server with a `url` and no \
    other credential or grant, `[openapi.oauth]`, or `${principal:token}`";
const PER_REPLICA: &str = "Only gateways with this state folder can read it. For all replicas to \
    share it, give them the same `encryption_key` in `[store]`, and log in again.";

#[derive(Debug, clap::Args)]
pub struct LoginArgs {
    namespace: String,
    /// For this principal alone, where each has an account of their own
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// Only print the address to open
    #[arg(long)]
    no_browser: bool,
    /// Delete the login or the token instead
    #[arg(long)]
    forget: bool,
}

pub fn login(config: &Config, args: &LoginArgs) -> CommandResult {
    let namespace = namespace_for(config, args)?;
    let principal = args.principal.as_deref();
    let outcome = if args.forget {
        forget(config, namespace, principal)?
    } else if let Some(upstream) = OAuthUpstream::of(namespace) {
        log_in(config, &namespace.name, upstream, principal, args.no_browser)?;
        "Logged in"
    } else {
        paste_token(config, namespace, principal)?;
        "The token is stored"
    };
    writeln!(io::stdout(), "{}: {outcome}.", namespace.name)?;
    Ok(Verdict::Good)
}

/// Has a person authorize the gateway, and stores the login.
pub fn log_in(
    config: &Config,
    name: &str,
    upstream: OAuthUpstream,
    principal: Option<&str>,
    no_browser: bool,
) -> Result<(), Error> {
    with_accounts(config, async |accounts, mut signals| {
        let failed = |cause: UpstreamError| refusal(name, config.secrets.redact(&cause.message));
        let login = signals.or_interrupted(Login::begin(accounts, upstream, principal)).await?;
        let login = login.map_err(failed)?;
        let address = signals.or_interrupted(authorize(&login, no_browser)).await?;
        let connected = login.finish(&address.map_err(failed)?).await.map_err(failed)?;
        if let Some(end) = connected.ends_at {
            let _ = writeln!(
                io::stderr(),
                "No refresh token came, so this login ends at {}. Most services give one for the \
                 scope `offline_access`, or for a parameter in `authorization_params`, such as \
                 `access_type = \"offline\"`.",
                humantime::format_rfc3339_seconds(end)
            );
        }
        warn_if_per_replica(accounts);
        Ok(())
    })
}

pub fn forget(
    config: &Config,
    namespace: &Namespace,
    principal: Option<&str>,
) -> Result<&'static str, Error> {
    let name = &namespace.name;
    let upstream = OAuthUpstream::of(namespace);
    let removed = with_accounts(config, async |accounts, _| {
        Ok(accounts.disconnect(name, principal, upstream.as_ref()).await?)
    })?;
    let removed =
        removed.ok_or_else(|| Error::NotFound(format!("nobody is logged in to `{name}`")));
    Ok(match removed?.revocation {
        Revocation::Done => "The login is deleted and revoked",
        Revocation::NotOffered if upstream.is_none() => "The token is deleted",
        Revocation::NotOffered => "The login is deleted",
        Revocation::Failed(why) => {
            let why = config.secrets.redact(&why);
            let _ = writeln!(io::stderr(), "The service has not revoked it: {why}");
            "The login is deleted"
        }
    })
}

fn namespace_for<'a>(config: &'a Config, args: &LoginArgs) -> Result<&'a Namespace, Error> {
    let name = &args.namespace;
    let namespace = config
        .namespace(name)
        .ok_or_else(|| Error::Usage(format!("there is no namespaces/{name}.toml")))?;
    if args.principal.as_deref() == Some("") {
        return Err(Error::Usage("`--principal` needs a name".into()));
    }
    // An account can be deleted even if its namespace no longer takes it, or its owner is gone.
    if args.forget {
        return Ok(namespace);
    }
    if let UpstreamSource::Unavailable(why) = &namespace.source {
        return Err(refusal(name, why));
    }
    let account = namespace.account().ok_or_else(|| refusal(name, TAKES_NO_LOGIN))?;
    if let Some(principal) = &args.principal {
        let principals = &config.gateway.principals;
        if !account.per_principal {
            return Err(refusal(name, SHARED_LOGIN));
        }
        if principals.provider.is_none() && principals.named(principal).is_none() {
            return Err(refusal(name, "gateway.toml has no such principal"));
        }
    }
    Ok(namespace)
}

fn with_accounts<T>(
    config: &Config,
    work: impl AsyncFnOnce(&Accounts, Signals) -> Result<T, Error>,
) -> Result<T, Error> {
    with_store_interruptible(config, async |store| {
        let signals = Signals::new().map_err(Error::Process)?;
        work(&Accounts::new(store.clone(), &config.gateway), signals).await
    })
}

/// Returns the address that the person's browser came back to.
async fn authorize(login: &Login, no_browser: bool) -> Result<String, UpstreamError> {
    let scopes = if login.scopes.is_empty() {
        String::new()
    } else {
        format!(" for `{}`", printable(&login.scopes.join(" ")))
    };
    let _ = writeln!(
        io::stderr(),
        "Open this address to authorize toolgate{scopes}:\n\n{}\n\n\
         If your browser is on another machine, paste the address that it ends up at here.",
        login.url
    );
    if !no_browser {
        crate::browser::open(login.url.as_str());
    }
    let (paste, pasted) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        io::stdin()
            .lines()
            .map_while(Result::ok)
            .find(|line| !line.trim().is_empty())
            .map(|line| paste.send(line))
    });
    tokio::select! {
        address = login.redirected() => address,
        Ok(address) = pasted => Ok(address),
        () = tokio::time::sleep(LOGIN_TIMEOUT) => Err(UpstreamError::unavailable(TIMED_OUT)),
    }
}

fn paste_token(
    config: &Config,
    namespace: &Namespace,
    principal: Option<&str>,
) -> Result<(), Error> {
    let name = &namespace.name;
    let key = AccountKey::of(namespace, principal).ok_or_else(|| refusal(name, TAKES_NO_LOGIN))?;
    with_accounts(config, async |accounts, mut signals| {
        let hidden = HiddenInput::begin();
        if hidden.is_some() {
            let kind = namespace.account().map(|account| &account.kind);
            if let Some(AccountKind::PastedToken { help: Some(help) }) = kind {
                let _ = writeln!(io::stderr(), "{}", printable(help));
            }
            let _ = write!(io::stderr(), "Paste the token for {name}, which is not shown: ");
        }
        let input = signals.or_interrupted(tokio::task::spawn_blocking(read_token)).await?;
        drop(hidden);
        let unread = |cause| refusal(name, format!("no token can be read from stdin: {cause}"));
        let token = input.map_err(|_| Error::Interrupted)?.map_err(unread)?;
        let stored = accounts.paste_token(&key, &token).await;
        stored.map_err(|problem| {
            refusal(name, format!("it takes a token on stdin, and {problem}"))
        })?;
        warn_if_per_replica(accounts);
        Ok(())
    })
}

/// One line from a terminal, and all of anything else. Blocks.
fn read_token() -> io::Result<String> {
    let mut bytes = Vec::new();
    let mut input = io::stdin().lock().take(MAX_INPUT_BYTES);
    if io::stdin().is_terminal() {
        input.read_until(b'\n', &mut bytes)?;
    } else {
        input.read_to_end(&mut bytes)?;
    }
    Ok(decode(&bytes)?.into_owned())
}

/// Keeps the terminal from showing what is typed, until it is dropped.
struct HiddenInput(Termios);

impl HiddenInput {
    /// `None` if stdin is no terminal.
    fn begin() -> Option<Self> {
        let before = tcgetattr(io::stdin()).ok()?;
        let mut hiding = before.clone();
        hiding.local_modes.remove(LocalModes::ECHO);
        hiding.local_modes.insert(LocalModes::ECHONL);
        tcsetattr(io::stdin(), OptionalActions::Now, &hiding).ok()?;
        Some(Self(before))
    }
}

impl Drop for HiddenInput {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}

fn warn_if_per_replica(accounts: &Accounts) {
    if accounts.is_per_replica() {
        let _ = writeln!(io::stderr(), "{PER_REPLICA}");
    }
}

fn refusal(namespace: &str, cause: impl ToString) -> Error {
    Error::NotLoggedIn { namespace: namespace.to_owned(), cause: cause.to_string() }
}
