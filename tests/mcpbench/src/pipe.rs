//! A server on stdio, which several clients share.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::Arc;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::{Mutex, oneshot};

use crate::Result;

type Waiting = Mutex<HashMap<u64, oneshot::Sender<Vec<u8>>>>;

pub struct Pipe {
    pub pid: u64,
    child: Mutex<Child>,
    stdin: Mutex<Option<ChildStdin>>,
    waiting: Arc<Waiting>,
}

impl Pipe {
    pub fn start(words: &[impl AsRef<std::ffi::OsStr>]) -> Result<Arc<Self>> {
        let (program, arguments) = words.split_first().ok_or("no command")?;
        let mut child = Command::new(program)
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // As a client does that keeps no log of its servers.
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        let (stdout, waiting) =
            (child.stdout.take().ok_or("no stdout")?, Arc::<Waiting>::default());
        let (mut lines, shared) =
            (BufReader::with_capacity(1 << 16, stdout).split(b'\n'), Arc::clone(&waiting));
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_segment().await {
                let id = serde_json::from_slice::<Value>(&line)
                    .ok()
                    .and_then(|message| message["id"].as_u64());
                if let Some(client) = shared.lock().await.remove(&id.unwrap_or_default()) {
                    let _ = client.send(line);
                }
            }
            shared.lock().await.clear();
        });
        Ok(Arc::new(Self {
            pid: child.id().ok_or("it has ended")?.into(),
            stdin: child.stdin.take().into(),
            child: child.into(),
            waiting,
        }))
    }

    /// The reply to the request `id`. A notification has neither.
    pub async fn exchange(&self, id: Option<u64>, message: &str) -> Result<Vec<u8>> {
        let (sender, reply) = oneshot::channel();
        self.waiting.lock().await.extend(id.map(|id| (id, sender)));
        self.stdin
            .lock()
            .await
            .as_mut()
            .ok_or("it is closed")?
            .write_all(format!("{message}\n").as_bytes())
            .await?;
        Ok(if id.is_some() { reply.await? } else { Vec::new() })
    }

    /// Waits for it, so that a gateway has written its ledger.
    pub async fn close(&self) -> Result<()> {
        self.stdin.lock().await.take();
        Ok(self.child.lock().await.wait().await.map(drop)?)
    }
}
