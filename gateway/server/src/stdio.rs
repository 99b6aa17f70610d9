//! One client on stdin and stdout, in either era or both.

use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::mpsc;
use toolgate_core::memory::Claim;
use toolgate_wire::json::single_line;
use toolgate_wire::lines::{Line, LineSplitter};
use toolgate_wire::request::{Incoming, Request, RequestKind};
use toolgate_wire::rpc::{self, Malformed};
use toolgate_wire::{ClientCapabilities, Version};
use ulid::Ulid;

use crate::handshake::{check_modern, claims_modern};
use crate::outgoing::{ClientSender, OutgoingMessage};
use crate::service::RequestContext;
use crate::session::Session;
use crate::{
    MAX_MESSAGE_BYTES, Requester, SMALL_MESSAGE_BYTES, Service, TOO_LARGE, decode_message,
    standard_streams,
};

const OUTPUT_MESSAGES: usize = 256;

/// Returns when stdin ends. Replies that are still owed go out while the service drains.
///
/// `run` is that of the calls which name none.
pub async fn serve(service: Arc<Service>, requester: Requester, run: Arc<str>) {
    let (to_client, outbound) = mpsc::channel(OUTPUT_MESSAGES);
    service.tasks.spawn(write(outbound));
    let (stdin, _guard) = standard_streams::input();
    let mut client = StdioClient {
        service,
        process_id: Ulid::generate(),
        run,
        requester,
        session: None,
        to_client,
    };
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

async fn write(mut outbound: mpsc::Receiver<OutgoingMessage>) {
    let (stdout, _guard) = standard_streams::output();
    let mut stdout = BufWriter::new(stdout);
    while let Some(mut message) = outbound.recv().await {
        let line = single_line(std::mem::take(&mut message.text)) + "\n";
        // Messages that are ready together go out together.
        if stdout.write_all(line.as_bytes()).await.is_err()
            || (outbound.is_empty() && stdout.flush().await.is_err())
        {
            return;
        }
    }
}

struct StdioClient {
    service: Arc<Service>,
    /// Stands in for a session's id.
    process_id: Ulid,
    run: Arc<str>,
    requester: Requester,
    session: Option<Session>,
    to_client: ClientSender,
}

impl StdioClient {
    async fn receive(&mut self, line: Line) {
        // Reading waits for writing, so a client that does not read cannot pile up replies.
        let Ok(slot) = self.to_client.clone().reserve_owned().await else { return };
        let had_session = self.session.is_some();
        if let Err(malformed) = self.start_line(&line).await {
            slot.send(OutgoingMessage::response(malformed.response()));
        } else if self.session.is_some() && !had_session {
            self.service
                .open_stream(self.process_id, &self.requester, self.to_client.clone())
                .await;
        }
    }

    async fn start_line(&mut self, line: &Line) -> Result<(), Malformed> {
        let text = match line {
            Line::Whole(bytes) => decode_message(bytes)?,
            Line::TooLong { head, tail } => {
                let id = rpc::id_from_edges(head, tail, &["method", "params"])
                    .unwrap_or_else(|| rpc::NO_ID.into());
                return Err(Malformed::new(&id, rpc::INVALID_REQUEST, TOO_LARGE));
            }
        };
        let text = text.trim();
        if text.is_empty() {
            return Ok(());
        }
        let to_client = self.to_client.clone();
        let memory = Claim::default();
        // The next line is not read until there is room for this one.
        if text.len() > SMALL_MESSAGE_BYTES
            && let Err(why) = memory.hold_request(text.len()).await
        {
            let id = rpc::id_from_edges(text.as_bytes(), text.as_bytes(), &["method", "params"]);
            let id = id.as_deref().unwrap_or(rpc::NO_ID);
            return Err(Malformed::new(id, rpc::INTERNAL_ERROR, why.to_string()));
        }
        let Some(batch) = rpc::batch(text) else {
            return self.start_message(text, memory, to_client);
        };
        let service = Arc::clone(&self.service);
        service.spawn_batch(&batch, memory.holder().clone(), to_client, |message, to_client| {
            self.start_message(message, Claim::default(), to_client)
        })
    }

    fn start_message(
        &mut self,
        text: &str,
        memory: Claim,
        to_client: ClientSender,
    ) -> Result<(), Malformed> {
        let incoming = Incoming::parse(text)?;
        let session = if let Incoming::Request(request) = &incoming {
            self.session_for(request)?
        } else {
            None
        };
        let context = RequestContext {
            requester: self.requester.clone(),
            session,
            scope: Some(self.process_id),
            default_run: Some(Arc::clone(&self.run)),
            named_run: None,
            hop: Default::default(),
            body_reservation: None,
            memory,
            request_bytes: text.len(),
        };
        self.service.receive(incoming, context, to_client)
    }

    /// `None` for a modern request.
    fn session_for(&mut self, request: &Request) -> Result<Option<Session>, Malformed> {
        if let Some(session) = Session::opened_by(request, || self.process_id) {
            self.session = Some(session);
            return Ok(self.session.clone());
        }
        match (&self.session, &request.kind) {
            _ if claims_modern(request) => {}
            (Some(session), _) => return Ok(Some(session.clone())),
            // The one legacy request that may come before `initialize`.
            (None, RequestKind::Ping) => {
                return Ok(Some(Session {
                    id: self.process_id,
                    version: Version::NEWEST_LEGACY,
                    client: None,
                    abilities: ClientCapabilities::NONE,
                }));
            }
            (None, _) => {}
        }
        check_modern(request)
            .map(|()| None)
            .map_err(|error| Malformed { id: request.id.clone(), error })
    }
}
