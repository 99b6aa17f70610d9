//! Ends a connection whose peer is slow to finish a request's head, or has stopped reading.
//!
//! hyper's own timer cannot tell a slow head from a connection that is idle between requests. So
//! the stream tracks the phase itself. A connection starts *in a head*. It is *serving* from when
//! hyper has parsed that head until the response is ready, and then *idle* until the next bytes
//! begin another head. The header timeout runs only in a head.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
const TOO_SLOW: &[u8] =
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// Shared between the stream and the service that answers its requests.
pub struct ConnectionPhase {
    is_in_head: AtomicBool,
    is_serving: AtomicBool,
}

impl ConnectionPhase {
    pub fn set_serving(&self, is_serving: bool) {
        self.is_serving.store(is_serving, Ordering::Relaxed);
        self.is_in_head.store(false, Ordering::Relaxed);
    }
}

pub struct PacedStream<S> {
    stream: S,
    phase: Arc<ConnectionPhase>,
    header_timeout: Duration,
    head_deadline: Option<Pin<Box<Sleep>>>,
    write_deadline: Option<Pin<Box<Sleep>>>,
}

impl<S> PacedStream<S> {
    pub fn new(stream: S, header_timeout: Duration) -> (Self, Arc<ConnectionPhase>) {
        let phase = Arc::new(ConnectionPhase { is_in_head: true.into(), is_serving: false.into() });
        let paced = Self {
            stream,
            phase: Arc::clone(&phase),
            header_timeout,
            head_deadline: None,
            write_deadline: None,
        };
        (paced, phase)
    }

    fn unless_stalled<T>(
        &mut self,
        cx: &mut Context<'_>,
        written: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if written.is_ready() {
            self.write_deadline = None;
            return written;
        }
        self.write_deadline
            .get_or_insert_with(|| Box::pin(sleep(WRITE_TIMEOUT)))
            .as_mut()
            .poll(cx)
            .map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for PacedStream<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let read = Pin::new(&mut this.stream).poll_read(cx, buffer);
        let ConnectionPhase { is_in_head, is_serving } = &*this.phase;
        if !is_in_head.load(Ordering::Relaxed) {
            this.head_deadline = None;
            let begins_head = read.is_ready() && !is_serving.load(Ordering::Relaxed);
            is_in_head.store(begins_head, Ordering::Relaxed);
        } else if read.is_pending() {
            let timeout = this.header_timeout;
            let deadline = this.head_deadline.get_or_insert_with(|| Box::pin(sleep(timeout)));
            if deadline.as_mut().poll(cx).is_ready() {
                let _ = Pin::new(&mut this.stream).poll_write(cx, TOO_SLOW);
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
        }
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for PacedStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.unless_stalled(cx, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, parts);
        self.unless_stalled(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.stream).poll_flush(cx);
        self.unless_stalled(cx, flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let closed = Pin::new(&mut self.stream).poll_shutdown(cx);
        self.unless_stalled(cx, closed)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
    use tokio::time::{Instant, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_trickling_head_and_a_stalled_reader_time_out_but_an_idle_connection_does_not() {
        let (mut client, server) = duplex(100);
        let (mut paced, phase) = PacedStream::new(server, Duration::from_secs(10));
        phase.set_serving(false);
        assert!(
            timeout(Duration::from_secs(500), paced.read_u8()).await.is_err(),
            "idle is no offence"
        );

        let began = Instant::now();
        tokio::spawn(async move {
            while client.write_all(b"x").await.is_ok() {
                sleep(Duration::from_secs(3)).await;
            }
        });
        while paced.read_u8().await.is_ok() {}
        assert_eq!(began.elapsed().as_secs(), 10);
        assert!(paced.write_all(&[0; 200]).await.is_err());
        assert_eq!(began.elapsed().as_secs(), 70);
    }
}
