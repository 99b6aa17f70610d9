//! `serve` and `stdio`.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use toolgate_config::{Config, Gateway, Namespace};
use toolgate_engine::Engine;
use toolgate_ops::status::keep_reporting;
use toolgate_server::Service;
use toolgate_server::http::{Certificate, Listeners};
use toolgate_store::{Presence, Store};
use toolgate_wire::call::is_run_name;
use ulid::Ulid;

use super::{CommandResult, Verdict};
use crate::args::ClientArgs;
use crate::auditing::{self, HeadPublishing};
use crate::error::Error;
use crate::output::shell_word;
use crate::process::with_engine;
use crate::reload::Reloader;
use crate::signals::{HangUps, Signals};

/// Claude Code gives each server the id of its session in this variable.
const SESSION_VARIABLE: &str = "CLAUDE_CODE_SESSION_ID";
const USUAL_PORT: u16 = 8700;
/// Connections that the system may hold until they are accepted.
const BACKLOG: u32 = 1024;

pub fn serve(config: &Arc<Config>, reloader: Reloader) -> CommandResult {
    // Bound first, so that a taken port starts no upstream.
    let tls = config.gateway.network.tls.as_ref().map(Certificate::load).transpose()?;
    let address = config.gateway.network.listen;
    let cannot_listen = |source| Error::Listen { address, source };
    let mcp = toolgate_server::http::reserve(address).map_err(cannot_listen)?;
    let admin = listen_for_operators(&config.gateway)?;
    auditing::check_key(config)?;
    let mut heads = HeadPublishing::default();
    let verdict = with_engine(
        config,
        |_| true,
        async |engine, store, signals| {
            let service = Service::new(Arc::clone(engine), store.clone());
            // Only now, so that a gateway which refuses to start has never seemed to be up.
            let mcp = mcp.listen(BACKLOG).map_err(cannot_listen)?;
            let admin = tokio::net::TcpListener::from_std(admin).map_err(Error::Process)?;
            let scheme = if tls.is_some() { "https" } else { "http" };
            let base = format!("{scheme}://{}", mcp.local_addr().map_err(Error::Process)?);
            let admin_url = format!("{scheme}://{}", admin.local_addr().map_err(Error::Process)?);
            if let Err(error) = engine.accounts().check_keys().await {
                tracing::error!("{error}");
            }
            advertise(engine, store, &mcp, tls.is_some()).await?;
            start_background_tasks(engine);
            let url = Some(format!("{base}/mcp"));
            report_status(engine, store, |_| true, Presence { url, ..Presence::default() }).await?;
            let recording = auditing::keep_settings_recorded(Arc::clone(engine), store.clone());
            let _recording = AbortOnDropHandle::new(tokio::spawn(recording));
            let admin_token = store.admin_token().await?;
            let _announced = store.announce_admin(&on_this_machine(&admin_url));
            tracing::info!(url = %format_args!("{base}/mcp"), admin = %admin_url, "listening");
            // A supervisor may have closed stdout, which is no reason not to serve.
            let _ = io::stdout().write_all(welcome(&base, &admin_url, &config.gateway).as_bytes());
            let front = toolgate_server::http::serve(
                Arc::clone(&service),
                Listeners { mcp, admin, admin_token, tls },
            );
            let serving = run_front(front, &service, engine, store, reloader, signals);
            heads.during(engine, store, serving).await
        },
    );
    heads.finish();
    verdict
}

/// Tells the other replicas, if there can be any, where this one is.
async fn advertise(
    engine: &Engine,
    store: &Store,
    listener: &tokio::net::TcpListener,
    is_tls: bool,
) -> Result<(), Error> {
    let Some(replicas) = store.replicas() else { return Ok(()) };
    let stores = &engine.snapshot().config.gateway.stores;
    let url = match &stores.advertise {
        Some(url) => url.to_string(),
        None => format!(
            "http{}://{}",
            if is_tls { "s" } else { "" },
            replicas.own_address(listener.local_addr().map_err(Error::Process)?).await?
        ),
    };
    if stores.redis.is_none() {
        tracing::warn!(
            "without `redis` in `[store]`, each replica has its own concurrency caps, and its own \
             rates of under a minute"
        );
    }
    tracing::info!(replica = &*replicas.id, url, "joined the replicas");
    Ok(replicas.advertise(&url).await?)
}

pub(super) fn listen(address: SocketAddr) -> Result<TcpListener, Error> {
    toolgate_server::http::bind(address).map_err(|source| Error::Listen { address, source })
}

/// Several gateways on one machine must not stop each other over a port that none has asked for.
fn listen_for_operators(gateway: &Gateway) -> Result<TcpListener, Error> {
    let on_any_port = || listen((Ipv4Addr::LOCALHOST, 0).into());
    match (gateway.admin.listen, usual_admin_address(gateway)) {
        (Some(address), _) => listen(address),
        (None, Some(address)) => listen(address).or_else(|_| on_any_port()),
        (None, None) => on_any_port(),
    }
}

/// Where the admin listener is without a `listen` of its own, unless that is left to chance.
pub(super) fn usual_admin_address(gateway: &Gateway) -> Option<SocketAddr> {
    let is_usual = gateway.network.listen.port() == USUAL_PORT;
    is_usual.then_some((Ipv4Addr::LOCALHOST, USUAL_PORT + 1).into())
}

pub fn stdio(config: &Arc<Config>, reloader: Reloader, client: &ClientArgs) -> CommandResult {
    let requester = client.requester(config)?;
    let mut heads = HeadPublishing::default();
    let verdict = with_engine(config, client.reaches(config), async |engine, store, signals| {
        let service = Service::new(Arc::clone(engine), store.clone());
        start_background_tasks(engine);
        let run =
            report_status(engine, store, client.reaches(config), presence_for(client)).await?;
        let run = run.unwrap_or_default().into();
        let front = toolgate_server::stdio::serve(Arc::clone(&service), requester, run);
        let serving = run_front(front, &service, engine, store, reloader, signals);
        heads.during(engine, store, serving).await
    });
    heads.finish();
    verdict
}

/// A client starts a gateway for each of its entries, and what one has read must count for the
/// calls of the others. So they share a run: the client's session if it names one, or else the run
/// of the first gateway that its process started.
fn presence_for(client: &ClientArgs) -> Presence {
    if let Some(session) = std::env::var(SESSION_VARIABLE).ok().filter(|id| is_run_name(id)) {
        return Presence { run: Some(session), ..Presence::default() };
    }
    let client_pid = client.is_for_one_namespace().then(std::os::unix::process::parent_id);
    Presence { client_pid, run: Some(Ulid::generate().to_string()), ..Presence::default() }
}

/// Lets `toolgate status` see this gateway for as long as it runs. Returns the run that it is in.
async fn report_status(
    engine: &Arc<Engine>,
    store: &Store,
    serves: impl Fn(&Namespace) -> bool + Send + Sync + 'static,
    presence: Presence,
) -> Result<Option<String>, Error> {
    let presence = Presence { pid: std::process::id(), ..presence };
    match store.join_serving(presence.clone()).await {
        Ok((file, joined)) => {
            let run = joined.run.clone();
            let engine = Arc::clone(engine);
            tokio::spawn(async move { keep_reporting(&engine, serves, file, joined).await });
            Ok(run)
        }
        // A run of its own would have none of the labels that the client's has gathered.
        Err(error) if presence.client_pid.is_some() => Err(error.into()),
        Err(error) => {
            tracing::warn!("`toolgate status` will not show this gateway: {error}");
            Ok(presence.run)
        }
    }
}

/// What a process does of its own accord while it serves clients.
fn start_background_tasks(engine: &Arc<Engine>) {
    engine.start_canaries();
    engine.start_retention();
}

/// Serves until the front ends or a signal comes, and then drains. A further signal ends the drain.
pub(super) async fn run_front(
    front: impl Future<Output = ()> + Send + 'static,
    service: &Service,
    engine: &Arc<Engine>,
    store: &Store,
    reloader: Reloader,
    mut signals: Signals,
) -> CommandResult {
    // A gateway reloads at SIGHUP. A console of its own stops, as its terminal has closed.
    let hang_ups = if engine.is_observer() { HangUps::default() } else { signals.take_hang_ups() };
    let reloading = tokio::spawn(reloader.run(Arc::clone(engine), store.clone(), hang_ups));
    let mut front = tokio::spawn(front);
    if signals.or_interrupted(&mut front).await.is_err() {
        front.abort();
        let _ = front.await;
    }
    reloading.abort();
    let drain = engine.snapshot().config.gateway.drain;
    tracing::info!("shutting down");
    service.drain(async { drop(signals.or_interrupted(sleep(drain)).await) }).await;
    Ok(Verdict::Good)
}

/// `url` with an unspecified address replaced by loopback.
pub fn on_this_machine(url: &str) -> String {
    url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
}

fn welcome(base: &str, admin_url: &str, gateway: &Gateway) -> String {
    let Gateway { network, principals, sign_on, .. } = gateway;
    let needs_key = !principals.is_open() && principals.provider.is_none();
    let header = if needs_key { r#" --header "Authorization: Bearer $TOOLGATE_KEY""# } else { "" };
    let public = format!("{}/mcp", network.base().unwrap_or(base));
    let word = shell_word(&public);
    let accounts = match sign_on {
        Some(_) => format!("People:       {}/account\n", network.base().unwrap_or(base)),
        None => String::new(),
    };
    format!(
        "toolgate is serving {base}/mcp\n\n\
         Claude Code:  claude mcp add --transport http toolgate {word}{header}\n\
         Cline:        cline mcp add toolgate --yes --transport http {word}{header}\n\
         Admin API:    {admin_url}/api\n\
         Console:      toolgate console\n{accounts}\n"
    )
}
