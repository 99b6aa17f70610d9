//! `console`: a link into a running gateway's console, or else a console of its own.
//!
//! Its own starts no upstream. A second copy of a server costs memory, can break one that takes a
//! lock, and says nothing of how the copy that an agent uses is doing.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;

use toolgate_config::{Config, Purpose};
use toolgate_engine::Notifier;
use toolgate_ops::status::keep_observing;
use toolgate_server::Service;
use toolgate_store::Store;

use super::serve::{listen, run_front};
use super::{CommandResult, Verdict};
use crate::args::FormatArgs;
use crate::browser;
use crate::error::Error;
use crate::logging::Logs;
use crate::process::{with_observer, with_store};
use crate::reload::Reloader;

const NOT_LOOPBACK: &str = "--listen must be a loopback address; for other machines, use `serve` \
    with `[admin]` and `[tls]`";

#[derive(Debug, clap::Args)]
pub struct ConsoleArgs {
    /// Serve it on this loopback address, even beside a running `serve` [default: a free port]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    format: FormatArgs,
}

/// `config` need only say where the state is, so that a broken file cannot hide a running console.
pub fn console(
    config: &Config,
    reloader: Reloader,
    args: &ConsoleArgs,
    logs: &Logs,
) -> CommandResult {
    if args.listen.is_some_and(|address| !address.ip().is_loopback()) {
        return Err(Error::Usage(NOT_LOOPBACK.into()));
    }
    let link_to_running = async |store: &Store| {
        let Some(url) = store.announced_admin() else { return Ok(None) };
        print_link(store, &url, args, "").await.map(Some)
    };
    if args.listen.is_none() && with_store(config, link_to_running)?.is_some() {
        return Ok(Verdict::Good);
    }
    let loaded = toolgate_config::load(&config.gateway.file, Purpose::Run);
    config.secrets.absorb(&loaded.config.secrets);
    logs.report(&loaded.diagnostics);
    if loaded.has_errors() {
        return Ok(Verdict::Bad);
    }
    let config = &Arc::new(Config { secrets: config.secrets.clone(), ..loaded.config });
    let socket = listen(args.listen.unwrap_or(([127, 0, 0, 1], 0).into()))?;
    with_observer(config, async |engine, store, signals| {
        Notifier::register(store, config).await;
        let listener = tokio::net::TcpListener::from_std(socket).map_err(Error::Process)?;
        let url = format!("http://{}", listener.local_addr().map_err(Error::Process)?);
        let _announced = store.announce_admin(&url);
        print_link(store, &url, args, " Press Ctrl-C to stop the console.").await?;
        let service = Service::new(Arc::clone(engine), store.clone());
        let token = store.admin_token().await?;
        let front = toolgate_server::http::serve_admin(Arc::clone(&service), listener, token);
        tokio::select! {
            verdict = run_front(front, &service, engine, store, reloader, signals) => verdict,
            () = keep_observing(engine, store) => Ok(Verdict::Good),
        }
    })
}

async fn print_link(store: &Store, url: &str, args: &ConsoleArgs, hint: &str) -> Result<(), Error> {
    // A browser does not send the fragment, so the ticket reaches no log.
    let link = format!("{url}/#ticket={}", store.issue_ticket(&store.admin_token().await?));
    if args.format.json {
        writeln!(io::stdout(), "{}", serde_json::json!({ "url": link }))?;
    } else {
        writeln!(io::stdout(), "{link}")?;
    }
    let _ = writeln!(io::stderr(), "This link signs one browser in, within 10 minutes.{hint}");
    if !args.no_open {
        browser::open(&link);
    }
    Ok(())
}
