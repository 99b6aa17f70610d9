//! Where a description's documents come from, and where they may not.

use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use tokio::sync::{mpsc, oneshot};
use toolgate_config::{OpenApi, Spec};
use url::Url;

pub const MAX_DOCUMENT_BYTES: usize = 64 << 20;

/// A request from the thread that converts to the task that can fetch.
type Fetch = (Url, oneshot::Sender<Result<Fetched, String>>);

pub struct Fetched {
    /// Where any redirects have led.
    pub url: Url,
    pub bytes: Vec<u8>,
}

/// Reads a description's documents, and refuses those outside its folder or its origin.
pub struct DocumentSource {
    /// The URL of the main document, after any redirects. References are relative to it.
    pub url: Url,
    /// The main document, if it had to be fetched to find that URL and has not been read yet.
    main: Cell<Option<Vec<u8>>>,
    boundary: Boundary,
}

/// Where the documents must lie.
enum Boundary {
    Folder(PathBuf),
    Origin(mpsc::Sender<Fetch>),
}

impl DocumentSource {
    /// `fetches` is used only for a description at a URL. Blocks.
    pub fn new(api: &OpenApi, fetches: mpsc::Sender<Fetch>) -> Result<Self, String> {
        let path = match &api.spec {
            Spec::Url(url) => {
                let url = Url::parse(&url.to_string()).map_err(|error| error.to_string())?;
                let Fetched { url, bytes } = fetch(&fetches, url)?;
                let main = Cell::new(Some(bytes));
                return Ok(Self { url, main, boundary: Boundary::Origin(fetches) });
            }
            Spec::File(path) => path.canonicalize().map_err(|error| {
                format!("{}: {error}; `spec` is relative to the namespace's file", path.display())
            })?,
        };
        let folder = match &api.root {
            Some(root) => root
                .canonicalize()
                .map_err(|error| format!("`root` {}: {error}", root.display()))?,
            None => path.parent().unwrap_or(&path).to_owned(),
        };
        let url =
            Url::from_file_path(&path).map_err(|()| format!("{} has no URL", path.display()))?;
        Ok(Self { url, main: Cell::default(), boundary: Boundary::Folder(folder) })
    }

    /// Reads one document. Blocks.
    pub fn read(&self, url: &Url) -> Result<Vec<u8>, String> {
        if *url == self.url
            && let Some(bytes) = self.main.take()
        {
            return Ok(bytes);
        }
        match &self.boundary {
            Boundary::Origin(fetches) if url.origin() == self.url.origin() => {
                Ok(fetch(fetches, url.clone())?.bytes)
            }
            Boundary::Origin(_) => Err("it is not on the description's own origin".into()),
            Boundary::Folder(folder) => {
                let path = match url.to_file_path() {
                    Ok(path) if url.scheme() == "file" => path,
                    _ => return Err("a description in a file cannot refer to a URL".into()),
                };
                // Links are followed first, and whether a file outside exists is not told.
                match path.canonicalize() {
                    Ok(real) if *url == self.url || real.starts_with(folder) => read_file(&real),
                    Err(error) if path.starts_with(folder) => Err(error.to_string()),
                    _ => Err("it is outside the description's folder; `root` can name a wider one"
                        .into()),
                }
            }
        }
    }
}

fn fetch(fetches: &mpsc::Sender<Fetch>, url: Url) -> Result<Fetched, String> {
    let (reply, answer) = oneshot::channel();
    let _ = fetches.blocking_send((url, reply));
    answer.blocking_recv().unwrap_or_else(|_| Err("the reading was given up".into()))
}

fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let about = path.metadata().map_err(|error| error.to_string())?;
    if !about.is_file() {
        return Err("it is not a file".into());
    } else if about.len() > MAX_DOCUMENT_BYTES as u64 {
        return Err("it is larger than 64 MiB".into());
    }
    let mut bytes = Vec::new();
    let read = File::open(path)
        .and_then(|file| file.take(MAX_DOCUMENT_BYTES as u64).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| error.to_string())
}
