//! Sends spans to a collector. A call only adds to a bounded queue, and what does not fit is dropped.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::HeaderValue;
use http::header::CONTENT_ENCODING;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use toolgate_config::Telemetry;
use toolgate_http::{Dialer, Outbound, Pool, SendError};
use toolgate_wire::trace::Context;

use crate::{Traced, otlp};

const PAUSES: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// How long a collector can hold up the end of the process.
const FLUSH: Duration = Duration::from_secs(3);

pub struct Exporter {
    pub settings: Telemetry,
    queue: Mutex<VecDeque<Traced>>,
    has_batch: Notify,
    dropped: AtomicU64,
}

struct Failure {
    words: String,
    /// `None` if the same would fail again.
    wait: Option<Duration>,
}

impl Exporter {
    pub fn new(settings: Telemetry) -> Arc<Self> {
        let (queue, has_batch, dropped) = Default::default();
        Arc::new(Self { settings, queue, has_batch, dropped })
    }

    pub fn samples(&self, context: &Context, has_parent: bool) -> bool {
        // By the W3C's rule, the last 56 bits of a trace's id are the random ones.
        let chance = ((context.trace as u64) << 8 >> 11) as f64 / (1_u64 << 53) as f64;
        if has_parent && self.settings.follows_parent {
            context.is_sampled
        } else {
            chance < self.settings.ratio
        }
    }

    pub fn add(&self, call: Traced) {
        let mut queue = self.queue.lock();
        if queue.len() >= self.settings.queue {
            self.dropped.fetch_add(1, Ordering::Relaxed);
            return;
        }
        queue.push_back(call);
        if queue.len() == self.settings.batch {
            self.has_batch.notify_one();
        }
    }

    /// The calls whose spans no collector has taken.
    pub fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    /// Exports until `stop`, and then what is left.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let (mut pool, mut is_failing) = (None, false);
        let export = async {
            loop {
                let is_last = stop
                    .run_until_cancelled(timeout(self.settings.delay, self.has_batch.notified()))
                    .await
                    .is_none();
                while let Some((request, calls)) = self.next_request().await {
                    let delivered = self.deliver(&mut pool, request, &stop).await;
                    match (&delivered, is_failing) {
                        (Err(words), false) => {
                            tracing::warn!("traces cannot be exported, and are dropped: {words}")
                        }
                        (Ok(()), true) => tracing::info!("traces are exported again"),
                        _ => {}
                    }
                    is_failing = delivered.is_err();
                    self.dropped.fetch_add(if is_failing { calls } else { 0 }, Ordering::Relaxed);
                    if self.queue.lock().len() < self.settings.batch && !stop.is_cancelled() {
                        break;
                    }
                }
                if is_last {
                    return;
                }
            }
        };
        tokio::select! {
            () = export => {}
            () = async { stop.cancelled().await; sleep(FLUSH).await } => tracing::warn!("the collector did not take the last traces in time"),
        }
    }

    async fn next_request(self: &Arc<Self>) -> Option<(Outbound, u64)> {
        let batch = {
            let mut queue = self.queue.lock();
            let size = queue.len().min(self.settings.batch);
            (size > 0).then(|| Vec::from_iter(queue.drain(..size)))?
        };
        let own = Arc::clone(self);
        tokio::task::spawn_blocking(move || (encode(&batch, &own.settings), batch.len() as u64))
            .await
            .ok()
    }

    async fn deliver(
        &self,
        pool: &mut Option<Pool>,
        request: Outbound,
        stop: &CancellationToken,
    ) -> Result<(), String> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let late = |_| Failure {
                words: "it did not answer in time".into(),
                wait: Some(Duration::ZERO),
            };
            let posted = timeout(self.settings.timeout, self.post(pool, request.clone())).await;
            let Err(Failure { words, wait }) = posted.map_err(late).flatten() else {
                return Ok(());
            };
            let (wait, pause) =
                wait.zip(pauses.next()).filter(|_| !stop.is_cancelled()).ok_or(words)?;
            stop.run_until_cancelled(sleep(wait.clamp(pause, MAX_PAUSE))).await;
        }
    }

    async fn post(&self, pool: &mut Option<Pool>, mut request: Outbound) -> Result<(), Failure> {
        let passing = |error: toolgate_adapter::UpstreamError| Failure {
            words: error.message,
            wait: Some(Duration::ZERO),
        };
        let pool = match pool {
            Some(pool) => pool,
            None => {
                pool.insert(Pool::new(Dialer::new(&self.settings.endpoint).await.map_err(passing)?))
            }
        };
        pool.dialer.address(&mut request);
        let sent = pool.send(request, &Default::default(), true).await;
        let (response, lease) =
            sent.map_err(|(SendError::NotSent(error) | SendError::Unknown(error))| passing(error))?;
        let (head, mut body) = response.into_parts();
        if toolgate_http::whole(&mut body, 64 << 10).await.is_ok() {
            pool.put_back(lease);
        }
        let wait = matches!(head.status.as_u16(), 429 | 502..=504)
            .then(|| toolgate_http::retry_after(&head).unwrap_or_default());
        head.status
            .is_success()
            .then_some(())
            .ok_or_else(|| Failure { words: format!("it answered HTTP {}", head.status), wait })
    }
}

fn encode(batch: &[Traced], settings: &Telemetry) -> Outbound {
    let (media_type, mut body) = match settings.is_json {
        true => ("application/json", otlp::to_json(batch, &settings.resource).into_bytes()),
        false => {
            ("application/x-protobuf", otlp::request(batch, &settings.resource).encode_to_vec())
        }
    };
    if settings.is_gzipped {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        body = encoder.write_all(&body).and_then(|()| encoder.finish()).unwrap_or_default();
    }
    let mut request = toolgate_http::post(media_type, String::new()).map(|_| body.into());
    request
        .headers_mut()
        .extend(settings.is_gzipped.then(|| (CONTENT_ENCODING, HeaderValue::from_static("gzip"))));
    request.headers_mut().extend(settings.endpoint.headers.clone());
    request
}
