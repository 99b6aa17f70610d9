//! One client on stdin and stdout, in either era or both.

use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::mpsc;
use toolgate_wire::json::single_line;
use toolgate_wire::lines::{Line, LineSplitter};
use toolgate_wire::request::{Incoming, Kind, Request};
use toolgate_wire::rpc::{self, Malformed};
use toolgate_wire::{Abilities, Version};
use ulid::Ulid;

use crate::handshake::{check_modern, claims_modern};
use crate::outgoing::{Outbound, Outlet};
use crate::service::Peer;
use crate::session::Session;
use crate::{Audience, MAX_MESSAGE_BYTES, Service, standard_streams};

const OUTPUT_MESSAGES: usize = 256;

/// Returns when stdin ends. Replies that are still owed go out while the service drains.
pub async fn serve(service: Arc<Service>, audience: Audience) {
    let (outlet, outbound) = mpsc::channel(OUTPUT_MESSAGES);
    service.tasks.spawn(write(outbound));
    let (stdin, _unblocked) = standard_streams::input();
    let mut client = Client { service, process: Ulid::generate(), audience, session: None, outlet };
    let mut stdin = BufReader::with_capacity(64 << 10, stdin);
    let mut lines = LineSplitter::new(MAX_MESSAGE_BYTES);
    while let Ok(mut chunk @ [_, ..]) = stdin.fill_buf().await {
        let length = chunk.len();
        while let Some(line) = lines.next(&mut chunk) {
            client.receive(line).await;
        }
        stdin.consume(length);
    }
    if let Some(line) = lines.finish() {
        client.receive(line).await;
    }
}

async fn write(mut outbound: mpsc::Receiver<Outbound>) {
    let (stdout, _unblocked) = standard_streams::output();
    let mut stdout = BufWriter::new(stdout);
    while let Some(
        Outbound::Interim(message) | Outbound::Response(message) | Outbound::Rejection(message),
    ) = outbound.recv().await
    {
        let line = single_line(message) + "\n";
        // Messages that are ready together go out together.
        if stdout.write_all(line.as_bytes()).await.is_err()
            || (outbound.is_empty() && stdout.flush().await.is_err())
        {
            return;
        }
    }
}

struct Client {
    service: Arc<Service>,
    /// Names the process's run.
    process: Ulid,
    audience: Audience,
    session: Option<Session>,
    outlet: Outlet,
}

impl Client {
    async fn receive(&mut self, line: Line) {
        // Reading waits for writing, so a client that does not read cannot pile up replies.
        let Ok(room) = self.outlet.clone().reserve_owned().await else { return };
        let text = match &line {
            Line::Whole(bytes) => std::str::from_utf8(bytes).map_err(|_| {
                Malformed::new(rpc::NO_ID, rpc::PARSE_ERROR, "A message must be UTF-8")
            }),
            Line::TooLong { head, tail } => {
                let id = rpc::id_from_edges(head, tail, &["method", "params"])
                    .unwrap_or_else(|| rpc::NO_ID.into());
                Err(Malformed::new(&id, rpc::INVALID_REQUEST, crate::TOO_LARGE))
            }
        };
        let (outlet, had_session) = (self.outlet.clone(), self.session.is_some());
        let handled = text.and_then(|text| match text.trim_start_matches('\u{feff}').trim() {
            "" => Ok(()),
            text => match rpc::batch(text) {
                Some(messages) => {
                    let service = Arc::clone(&self.service);
                    service.spawn_batch(&messages, outlet, |message, outlet| {
                        self.start(message, outlet)
                    })
                }
                None => self.start(text, outlet),
            },
        });
        if let Err(refusal) = handled {
            room.send(Outbound::Response(refusal.response()));
        } else if self.session.is_some() && !had_session {
            self.service.open_stream(self.process, &self.audience, self.outlet.clone()).await;
        }
    }

    fn start(&mut self, text: &str, outlet: Outlet) -> Result<(), Malformed> {
        let incoming = Incoming::parse(text)?;
        let session = if let Incoming::Request(request) = &incoming {
            self.session_for(request)?
        } else {
            None
        };
        let peer = Peer {
            audience: self.audience.clone(),
            session,
            scope: Some(self.process),
            named_run: None,
            hop: Default::default(),
            room: None,
        };
        self.service.receive(incoming, peer, outlet)
    }

    /// `None` for a modern request.
    fn session_for(&mut self, request: &Request) -> Result<Option<Session>, Malformed> {
        if let Some(session) = Session::opened_by(request, || self.process) {
            self.session = Some(session);
            return Ok(self.session.clone());
        }
        match (&self.session, &request.kind) {
            _ if claims_modern(request) => {}
            (Some(session), _) => return Ok(Some(session.clone())),
            // The one legacy request that may come before `initialize`.
            (None, Kind::Ping) => {
                return Ok(Some(Session {
                    id: self.process,
                    version: Version::NEWEST_LEGACY,
                    client: None,
                    abilities: Abilities::NONE,
                }));
            }
            (None, _) => {}
        }
        check_modern(request)
            .map(|()| None)
            .map_err(|error| Malformed { id: request.id.clone(), error })
    }
}
