//! `login`: a person authorizes the gateway at a remote MCP server.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use toolgate_adapter::UpstreamError;
use toolgate_config::{Config, GrantType, HttpEndpoint, Mcp, McpTransport, OAuth, UpstreamSource};
use toolgate_oauth::{Accounts, Login, OAuthUpstream};
use toolgate_wire::text::printable;

use super::{CommandResult, Verdict};
use crate::error::Error;
use crate::process::with_store_interruptible;
use crate::signals::Signals;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(600);
const TIMED_OUT: &str = "nobody authorized it within 10 minutes";
const SHARED_LOGIN: &str =
    "all principals share its login; drop `--principal`, or set `per_principal` in `[mcp.oauth]`";
const TAKES_NO_LOGIN: &str =
    "only an `[mcp]` server with a `url`, and no other credential or grant, takes a login";

#[derive(Debug, clap::Args)]
pub struct LoginArgs {
    namespace: String,
    /// For this principal alone, where the namespace has `per_principal`
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// Only print the address to open
    #[arg(long)]
    no_browser: bool,
    /// Delete the login instead
    #[arg(long)]
    forget: bool,
}

pub fn login(config: &Config, args: &LoginArgs) -> CommandResult {
    let name = &args.namespace;
    let (endpoint, oauth) = settings(config, args)?;
    let failed = |cause: UpstreamError| Error::NotLoggedIn {
        namespace: name.clone(),
        cause: config.secrets.redact(&cause.message).into_owned(),
    };
    let principal = args.principal.as_deref();
    let upstream = OAuthUpstream::new(name, endpoint, Arc::clone(oauth)).map_err(failed)?;
    let outcome = with_store_interruptible(config, async |store| {
        let mut signals = Signals::new().map_err(Error::Process)?;
        let accounts = Accounts::new(store.clone(), &config.gateway);
        if args.forget {
            if accounts.disconnect(name, principal, Some(&upstream)).await?.is_none() {
                return Err(Error::NotFound(format!("nobody is logged in to `{name}`")));
            }
            return Ok("The login is deleted");
        }
        signals.or_interrupted(authorize(&accounts, upstream, args)).await?.map_err(failed)?;
        Ok("Logged in")
    })?;
    writeln!(io::stdout(), "{name}: {outcome}.")?;
    Ok(Verdict::Good)
}

fn settings<'a>(
    config: &'a Config,
    LoginArgs { namespace: name, principal, .. }: &LoginArgs,
) -> Result<(&'a HttpEndpoint, &'a Arc<OAuth>), Error> {
    let namespace = config
        .namespace(name)
        .ok_or_else(|| Error::Usage(format!("there is no namespaces/{name}.toml")))?;
    let refuse = |cause: &str| Error::NotLoggedIn { namespace: name.clone(), cause: cause.into() };
    if let UpstreamSource::Unavailable(why) = &namespace.source {
        return Err(refuse(why));
    }
    let Some(Mcp { endpoint: McpTransport::Http(endpoint), oauth: Some(oauth), .. }) =
        namespace.mcp()
    else {
        return Err(refuse(TAKES_NO_LOGIN));
    };
    if oauth.grant != GrantType::Login {
        return Err(refuse(TAKES_NO_LOGIN));
    }
    if let Some(principal) = principal {
        let principals = &config.gateway.principals;
        if !oauth.per_principal {
            return Err(refuse(SHARED_LOGIN));
        }
        if principals.provider.is_none() && principals.named(principal).is_none() {
            return Err(refuse("gateway.toml has no such principal"));
        }
    }
    Ok((endpoint, oauth))
}

async fn authorize(
    accounts: &Accounts,
    upstream: OAuthUpstream,
    args: &LoginArgs,
) -> Result<(), UpstreamError> {
    let login = Login::begin(accounts, upstream, args.principal.as_deref()).await?;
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
    if !args.no_browser {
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
    let address = tokio::select! {
        address = login.redirected() => address?,
        Ok(address) = pasted => address,
        () = tokio::time::sleep(LOGIN_TIMEOUT) => return Err(UpstreamError::unavailable(TIMED_OUT)),
    };
    login.finish(&address).await.map(drop)
}
