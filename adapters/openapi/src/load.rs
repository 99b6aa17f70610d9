//! Reads a description on a thread that may block, while this task fetches what it asks for.

use std::sync::Arc;

use http::HeaderValue;
use http::header::ACCEPT;
use tokio::sync::mpsc;
use toolgate_config::OpenApi;
use url::Url;

use crate::client::HttpClient;
use crate::convert::LoadError;
use crate::description::{DocumentSource, MAX_DOCUMENT_BYTES};
use crate::request::{HttpRequest, template};

/// Runs `work` on the description's source. If the future is dropped, whatever `work` still asks
/// for fails at once.
pub async fn with_source<T: Send + 'static>(
    api: &Arc<OpenApi>,
    client: &HttpClient,
    work: impl FnOnce(&OpenApi, &DocumentSource) -> Result<T, LoadError> + Send + 'static,
) -> Result<T, LoadError> {
    let (fetches, mut asked) = mpsc::channel(1);
    let settings = Arc::clone(api);
    let working = tokio::task::spawn_blocking(move || {
        work(&settings, &DocumentSource::new(&settings, fetches).map_err(LoadError::Unreadable)?)
    });
    while let Some((url, reply)) = asked.recv().await {
        let _ = reply.send(fetch(api, client, url).await);
    }
    working.await.unwrap_or_else(|error| Err(LoadError::Unreadable(error.to_string())))
}

async fn fetch(api: &OpenApi, client: &HttpClient, url: Url) -> Result<Vec<u8>, String> {
    let mut request = HttpRequest::get(url);
    // A description that lies elsewhere must not be sent the service's credentials.
    if api.base_url.is_some()
        && template::base(api, None).is_ok_and(|base| base.origin() == request.url.origin())
    {
        request.headers = api.headers.clone();
    }
    request
        .headers
        .insert(ACCEPT, HeaderValue::from_static("application/json, application/yaml, */*;q=0.5"));
    let response =
        client.fetch(request, MAX_DOCUMENT_BYTES).await.map_err(|error| error.message)?;
    match response.head.status {
        status if status.is_success() => {
            response.body.map_err(|error| error.message.replace(" (`max_message`)", ""))
        }
        status if status.is_redirection() => {
            Err(format!("it answered HTTP {status}; set `spec` to where that leads"))
        }
        status => Err(format!("it answered HTTP {status}")),
    }
}
