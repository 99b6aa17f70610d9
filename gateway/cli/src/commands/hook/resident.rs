//! The process that answers a deployment's hooks.
//!
//! It is only a cache: all that outlasts an event is in the store, so it can stop at any time. It
//! never reloads. It looks at the files for each event, and stops if they have changed, so that an
//! event is judged by the files as they are, whether or not a resident was running. It also stops
//! when it has been idle, when the store has failed, and when its socket is gone.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, timeout};
use tokio_util::sync::CancellationToken;
use toolgate_config::{Config, FileWatcher, Fingerprint, Purpose};
use toolgate_core::cpu_heavy;
use toolgate_engine::{Engine, Notifier};
use toolgate_hooks::{Answer, HookClient};
use toolgate_ops::audit::changes;
use toolgate_server::hooks::{Answered, HookEvent, answer};
use toolgate_store::Store;

use super::socket::{Bound, Opening, Request, Response, Socket};
use super::{HookError, MAX_EVENT_BYTES, usable};
use crate::error::Error;
use crate::process::{self, record_inventory};
use crate::signals::Signals;

const MAX_IDLE: Duration = Duration::from_secs(600);
/// After a session's end, only another session could need it.
const MAX_IDLE_AFTER_SESSION: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_secs(1);
/// Further hooks wait in the socket's queue.
const MAX_CONNECTIONS: usize = 64;
const MAX_OPENING_BYTES: u64 = 64 << 10;
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// Starts a resident, and says whether one is listening now.
pub fn start(config: &Path, client: HookClient) -> bool {
    let spawn = || {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["hook", client.into(), "--resident", "--config"]).arg(config);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let stdout = command.spawn()?.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        BufReader::new(stdout).read_line(&mut String::new())
    };
    spawn().is_ok_and(|bytes| bytes > 0)
}

/// Is the resident. It writes a line once hooks are answered.
pub fn run(path: &Path) -> Result<(), HookError> {
    // A client may end a hook's whole process group, and so does Ctrl-C in its terminal.
    let _ = rustix::process::setsid();
    let watched = path.to_owned();
    let mut files = FileWatcher::new(move || toolgate_config::files(&watched));
    let loaded_from = files.poll_blocking();
    let config = load(path)?;
    let waiting_for_the_end = with_engine(&config, async |engine, mut signals| {
        let bound = Socket::of(&config.gateway).and_then(Socket::bind).map_err(Error::Process)?;
        writeln!(io::stdout())?;
        let Some((listener, bound)) = bound else { return Ok(Vec::new()) };
        listener.set_nonblocking(true).map_err(Error::Process)?;
        let listener = UnixListener::from_std(listener).map_err(Error::Process)?;
        let resident = Arc::new(Resident {
            engine: Arc::clone(engine),
            files: Mutex::new(files),
            loaded_from,
            bound,
            stop: CancellationToken::new(),
        });
        Ok(resident.serve(listener, &mut signals).await)
    })?;
    drop(waiting_for_the_end);
    Ok(())
}

/// Answers one event in this process, for a state folder that can hold no socket. If the resident
/// could not start for another reason, this fails for the same.
pub fn answer_alone(path: &Path, request: Request, event: &str) -> Result<Answer, HookError> {
    let config = load(path)?;
    let answered = with_engine(&config, async |engine, mut signals| {
        let cancel = CancellationToken::new();
        let answering = answer_request(engine, request, event.to_owned(), cancel.clone());
        signals.cancelling(&cancel, answering).await
    })?;
    Ok(answered.answer)
}

/// A client's environment need not have the variables that only `serve` or a namespace uses.
fn load(path: &Path) -> Result<Arc<Config>, HookError> {
    let loaded = toolgate_config::load(path, Purpose::Check);
    let is_whole = !loaded.has_errors();
    let mut config = usable(loaded)?;
    if !is_whole {
        // To record these files would accept the loss of a namespace.
        config.inventory = Default::default();
    }
    Ok(Arc::new(config))
}

fn with_engine<T>(
    config: &Arc<Config>,
    work: impl AsyncFnOnce(&Arc<Engine>, Signals) -> Result<T, Error>,
) -> Result<T, Error> {
    process::run(async |signals| {
        let store = Store::open(&config.gateway).await?;
        if config.inventory != Default::default() {
            record_inventory(config)?;
        }
        Notifier::register(&store, config).await;
        changes::record_edits(config, &store, changes::Cause::Found).await;
        let engine = Engine::start_for_hooks(Arc::clone(config), store)?;
        let outcome = work(&engine, signals).await;
        engine.close().await?;
        outcome
    })
}

async fn answer_request(
    engine: &Engine,
    request: Request,
    text: String,
    cancel: CancellationToken,
) -> Result<Answered, Error> {
    let Request { client, principal, home, project } = request;
    let client = client.parse().map_err(|_| Error::Usage(format!("no client is `{client}`")))?;
    let principal = principal.as_str().into();
    let event =
        HookEvent { client, text, principal, home, project, hop: Default::default(), cancel };
    Ok(answer(engine, event).await)
}

struct Resident {
    engine: Arc<Engine>,
    files: Mutex<FileWatcher>,
    loaded_from: Fingerprint,
    bound: Bound,
    stop: CancellationToken,
}

/// What became of one connection.
enum Served {
    Answered {
        has_session_ended: bool,
    },
    /// It asked the resident to stop, and is to be closed when that has happened.
    Stop(std::os::unix::net::UnixStream),
}

impl Resident {
    /// Returns the connections that wait for the end of the process.
    async fn serve(
        self: Arc<Self>,
        listener: UnixListener,
        signals: &mut Signals,
    ) -> Vec<std::os::unix::net::UnixStream> {
        let mut connections = JoinSet::new();
        let mut waiting = Vec::new();
        let mut idle_until = Instant::now() + MAX_IDLE;
        let mut polls = interval(POLL);
        let mut has_lost_socket = false;
        loop {
            let has_room = connections.len() < MAX_CONNECTIONS;
            tokio::select! {
                Ok((stream, _)) = listener.accept(), if has_room => {
                    connections.spawn(Arc::clone(&self).serve_one(stream));
                }
                Some(served) = connections.join_next() => match served {
                    Ok(Ok(Served::Stop(stream))) => {
                        waiting.push(stream);
                        self.engine.stop_holding();
                        break;
                    }
                    Ok(Ok(Served::Answered { has_session_ended: true })) => {
                        idle_until = Instant::now() + MAX_IDLE_AFTER_SESSION;
                    }
                    _ => idle_until = Instant::now() + MAX_IDLE,
                },
                _ = polls.tick() => {
                    let is_idle = connections.is_empty() && Instant::now() >= idle_until;
                    if is_idle || has_lost_socket {
                        break;
                    }
                    // Closing the store writes files, so it waits a poll for whoever may be in the
                    // middle of deleting the state folder.
                    has_lost_socket = !self.bound.is_in_place();
                }
                stopped = signals.or_interrupted(self.stop.cancelled()) => {
                    if stopped.is_err() {
                        self.engine.stop_holding();
                    }
                    break;
                }
            }
        }
        self.step_down();
        // A hook that has connected meanwhile must be told, as only Linux resets its connection.
        while let Ok(Ok((stream, _))) = timeout(Duration::ZERO, listener.accept()).await {
            connections.spawn(Arc::clone(&self).serve_one(stream));
        }
        drop(listener);
        while let Some(served) = connections.join_next().await {
            if let Ok(Ok(Served::Stop(stream))) = served {
                waiting.push(stream);
            }
        }
        waiting
    }

    /// From now on a hook starts another resident. This one still answers those that it has.
    fn step_down(&self) {
        // If the socket cannot be removed it refuses connections, once the listener is closed.
        let _ = cpu_heavy(|| self.bound.remove());
        self.stop.cancel();
    }

    async fn serve_one(self: Arc<Self>, stream: UnixStream) -> io::Result<Served> {
        let mut stream = tokio::io::BufReader::new(stream);
        let Some((request, text)) = timeout(READ_TIMEOUT, read_event(&mut stream)).await?? else {
            return Ok(Served::Stop(stream.into_inner().into_std()?));
        };
        let mut has_session_ended = false;
        let response = if self.files.lock().await.poll().await? == self.loaded_from {
            let cancel = CancellationToken::new();
            let mut answering =
                Box::pin(answer_request(&self.engine, request, text, cancel.clone()));
            let answered = tokio::select! {
                answered = &mut answering => answered,
                // The command sends nothing more, so this is the end of its process.
                _ = stream.read_u8() => {
                    cancel.cancel();
                    answering.await
                }
            };
            let answered = answered.map_err(io::Error::other)?;
            has_session_ended = answered.has_session_ended;
            let Answer { stdout, stderr, status } = answered.answer;
            Response::Answer { stdout, stderr, status }
        } else {
            Response::Outdated
        };
        if matches!(response, Response::Outdated) || self.engine.store_fault().is_some() {
            self.step_down();
        }
        stream.write_all(format!("{}\n", serde_json::to_string(&response)?).as_bytes()).await?;
        Ok(Served::Answered { has_session_ended })
    }
}

/// `None` if the resident is asked to stop.
async fn read_event(
    stream: &mut tokio::io::BufReader<UnixStream>,
) -> io::Result<Option<(Request, String)>> {
    let mut line = String::new();
    (&mut *stream).take(MAX_OPENING_BYTES).read_line(&mut line).await?;
    let Opening::Event { request, bytes } = serde_json::from_str(&line)? else { return Ok(None) };
    let mut event = vec![0; bytes.min(MAX_EVENT_BYTES)];
    stream.read_exact(&mut event).await?;
    Ok(Some((request, String::from_utf8(event).map_err(io::Error::other)?)))
}
