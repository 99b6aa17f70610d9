//! `serve` and `stdio`.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::time::sleep;
use toolgate_config::Config;
use toolgate_engine::Engine;
use toolgate_server::Service;

use super::{Outcome, Verdict};
use crate::args::Client;
use crate::error::Error;
use crate::output::shell_word;
use crate::process::{Signals, with_engine};
use crate::reload::Watch;

pub fn serve(config: &Arc<Config>, watch: Watch) -> Outcome {
    // Bound first, so that a taken port starts no upstream.
    let address = config.gateway.listen;
    let cannot_listen = |source| Error::Listen { address, source };
    let socket = toolgate_server::http::bind(address).map_err(cannot_listen)?;
    let address = socket.local_addr().map_err(cannot_listen)?;
    with_engine(
        config,
        |_| true,
        async |engine, signals| {
            let service = Service::new(Arc::clone(engine));
            let listener = tokio::net::TcpListener::from_std(socket).map_err(cannot_listen)?;
            tracing::info!(url = %format_args!("http://{address}/mcp"), "listening");
            // A supervisor may have closed stdout, which is no reason not to serve.
            let _ = io::stdout().write_all(welcome(address, config).as_bytes());
            let front = toolgate_server::http::serve(Arc::clone(&service), listener);
            run_front(front, &service, engine, watch, signals).await
        },
    )
}

pub fn stdio(config: &Arc<Config>, watch: Watch, client: &Client) -> Outcome {
    let audience = client.audience(config)?;
    with_engine(config, client.reaches(config), async |engine, signals| {
        let service = Service::new(Arc::clone(engine));
        let front = toolgate_server::stdio::serve(Arc::clone(&service), audience);
        run_front(front, &service, engine, watch, signals).await
    })
}

/// Serves until the front ends or a signal comes, and then drains. A further signal cuts that short.
async fn run_front(
    front: impl Future<Output = ()> + Send + 'static,
    service: &Service,
    engine: &Arc<Engine>,
    watch: Watch,
    mut signals: Signals,
) -> Outcome {
    let reloading = tokio::spawn(watch.run(Arc::clone(engine), signals.take_hang_ups()));
    engine.start_canaries();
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

fn welcome(address: SocketAddr, config: &Config) -> String {
    let needs_key = config.gateway.principals.authenticate(None).is_none();
    let header = if needs_key { r#" --header "Authorization: Bearer $TOOLGATE_KEY""# } else { "" };
    let url = format!("http://{address}/mcp");
    let word = shell_word(&url);
    format!(
        "toolgate is serving {url}\n\n\
         Claude Code:  claude mcp add --transport http toolgate {word}{header}\n\
         Cline:        cline mcp add toolgate --yes --transport http {word}{header}\n\n"
    )
}
