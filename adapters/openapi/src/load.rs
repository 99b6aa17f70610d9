//! Reads a description on a thread that may block, while this task fetches what it asks for.

use std::sync::Arc;

use http::HeaderValue;
use http::header::{ACCEPT, LOCATION};
use tokio::sync::mpsc;
use toolgate_adapter::SendGate;
use toolgate_config::{OpenApi, Spec};
use toolgate_core::memory::Claim;
use toolgate_http::CookieJar;
use toolgate_wire::text::excerpt;
use url::Url;

use crate::client::{Exchange, HttpClient, Reach};
use crate::convert::LoadError;
use crate::description::{DocumentSource, Fetched, MAX_DOCUMENT_BYTES};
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
    let cookies = CookieJar::default();
    while let Some((url, reply)) = asked.recv().await {
        let _ = reply.send(fetch(api, client, &cookies, url).await);
    }
    working.await.unwrap_or_else(|error| Err(LoadError::Unreadable(error.to_string())))
}

async fn fetch(
    api: &OpenApi,
    client: &HttpClient,
    cookies: &CookieJar,
    url: Url,
) -> Result<Fetched, String> {
    let Spec::Url(spec) = &api.spec else { return Err("`spec` is not a URL".into()) };
    let home = Url::parse(&spec.to_string()).map_err(|error| error.to_string())?;
    let mut request = HttpRequest::get(url);
    // A description that lies elsewhere must not be sent the service's credentials.
    if api.base_url.is_some()
        && request.url.origin() == home.origin()
        && template::base(api, None).is_ok_and(|base| base.origin() == request.url.origin())
    {
        request.headers = api.headers.clone();
    }
    request
        .headers
        .insert(ACCEPT, HeaderValue::from_static("application/json, application/yaml, */*;q=0.5"));
    let exchange = Exchange {
        home: &home,
        reach: Reach::PublicOrSameHost,
        is_read: true,
        takes_any_connection: false,
        max_bytes: MAX_DOCUMENT_BYTES,
        cookies,
        memory: &Claim::default(),
    };
    let sent = client.send(request, &SendGate::default(), &exchange).await;
    let response = sent.map_err(|error| error.into_cause().message)?;
    match response.head.status {
        status if status.is_success() => {
            let bytes =
                response.body.map_err(|error| error.message.replace(" (`max_message`)", ""));
            Ok(Fetched { url: response.url, bytes: bytes? })
        }
        status if status.is_redirection() => {
            let to = response.head.headers.get(LOCATION).and_then(|to| to.to_str().ok());
            // A query may hold a signature.
            let to = to.and_then(|to| to.split('?').next()).unwrap_or("where that leads");
            let to = cookies.secrets().redact(to);
            Err(format!("it answered HTTP {status}; set `spec` to {}", excerpt(&to, 200)))
        }
        status => Err(format!("it answered HTTP {status}")),
    }
}
