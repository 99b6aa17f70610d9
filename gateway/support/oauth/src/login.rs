//! The authorization code flow, with PKCE, as MCP specifies it.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderValue;
use http::header::ACCEPT;
use serde_json::{Value, json};
use toolgate_adapter::UpstreamError;
use toolgate_config::HttpEndpoint;
use toolgate_core::{Digest, Secrets};
use toolgate_http::Dialer;
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::{Version, headers, meta, rpc};
use url::Url;

use crate::discovery::{self, Issuer, has};
use crate::grant::{self, Client};
use crate::redirect::Redirect;
use crate::store::Stored;
use crate::{Authorizer, Challenge, quoted, random_text, rejected};

const PROBE_PATIENCE: Duration = Duration::from_secs(15);

pub struct Login {
    /// For a person to open.
    pub url: Url,
    pub scopes: Vec<String>,
    authorizer: Arc<Authorizer>,
    issuer: Issuer,
    resource: String,
    client: Client,
    redirect: Redirect,
    state: String,
    verifier: String,
}

impl Login {
    pub async fn begin(
        authorizer: Arc<Authorizer>,
        endpoint: &HttpEndpoint,
    ) -> Result<Self, UpstreamError> {
        let Authorizer { settings, server, fetcher, .. } = &*authorizer;
        let challenge = provoke_challenge(endpoint).await?;
        let found = discovery::resource(fetcher, server, challenge.metadata.as_deref()).await?;
        let name = settings.issuer.as_ref().or(found.authorization_servers.first());
        let issuer = discovery::issuer(
            fetcher,
            name.ok_or_else(|| rejected("its metadata names no authorization server"))?,
        )
        .await?;
        // Some do support it and do not say so, which the operator vouches for by naming one.
        if !has(&issuer.code_challenge_methods_supported, "S256")
            && (issuer.code_challenge_methods_supported.is_some() || settings.issuer.is_none())
        {
            return Err(rejected(format!(
                "{} does not say that it supports PKCE; if it does, set `issuer`",
                quoted(&issuer.issuer)
            )));
        }
        let mut url =
            discovery::parse("authorization_endpoint", issuer.authorization_endpoint.as_deref())?;
        fetcher.vet(&url)?;
        fetcher.vet(&discovery::parse("token_endpoint", issuer.token_endpoint.as_deref())?)?;

        let earlier = authorizer.on_disk(|shelf| shelf.read()).await.ok().flatten();
        if let Some(earlier) = earlier.as_ref().filter(|own| {
            own.issuer != issuer.issuer
                && settings.issuer.is_none()
                && settings.client_id.as_ref() == Some(&own.client.id)
        }) {
            let (old, new) = (quoted(&earlier.issuer), quoted(&issuer.issuer));
            return Err(rejected(format!(
                "`client_id` is a client of {old}, and the server now names {new}; if that is right, set `issuer`"
            )));
        }
        let asked =
            challenge.scope.map(|scope| scope.split_whitespace().map(String::from).collect());
        let mut scopes = Some(settings.scopes.clone())
            .filter(|own| !own.is_empty())
            .or(asked)
            .or(found.scopes_supported)
            .unwrap_or_default();
        scopes.extend(
            earlier
                .filter(|own| own.issuer == issuer.issuer && settings.scopes.is_empty())
                .into_iter()
                .flat_map(|own| own.scopes),
        );
        scopes.extend(
            (!scopes.is_empty() && has(&issuer.scopes_supported, "offline_access"))
                .then(|| "offline_access".into()),
        );
        scopes.sort();
        scopes.dedup();

        let redirect = Redirect::open(settings.redirect_port)
            .await
            .map_err(|error| rejected(format!("cannot listen on `redirect_port`: {error}")))?;
        let client = choose_client(&authorizer, &issuer, &redirect.uri).await?;
        let (state, verifier) =
            (random_text().map_err(rejected)?, random_text().map_err(rejected)?);
        let pairs = [
            ("response_type", "code"),
            ("client_id", &client.id),
            ("redirect_uri", &redirect.uri),
            ("state", &state),
            ("code_challenge", &URL_SAFE_NO_PAD.encode(Digest::of(&verifier).0)),
            ("code_challenge_method", "S256"),
            ("resource", &found.resource),
            ("audience", settings.audience.as_deref().unwrap_or_default()),
            ("scope", &scopes.join(" ")),
        ];
        url.query_pairs_mut().extend_pairs(pairs.iter().filter(|(_, value)| !value.is_empty()));
        Ok(Self {
            url,
            scopes,
            authorizer,
            issuer,
            resource: found.resource,
            client,
            redirect,
            state,
            verifier,
        })
    }

    /// The address that the browser comes back to.
    pub async fn redirected(&self) -> Result<String, UpstreamError> {
        self.redirect.visit(&self.state).await.map(Into::into).map_err(rejected)
    }

    pub async fn finish(self, address: &str) -> Result<(), UpstreamError> {
        let Self {
            authorizer,
            issuer,
            resource,
            mut client,
            redirect,
            state,
            verifier,
            scopes,
            ..
        } = self;
        let address = Url::parse(address.trim())
            .map_err(|_| rejected("that is not the address that the browser was sent to"))?;
        let param = |name| {
            address.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
        };
        if param("state") != Some(state) {
            return Err(rejected("that address belongs to another login"));
        }
        // RFC 9207: the code of one issuer must not be taken to another.
        if param("iss").map_or(issuer.authorization_response_iss_parameter_supported, |named| {
            named != issuer.issuer
        }) {
            return Err(rejected(format!(
                "the answer does not say that it is from {}",
                quoted(&issuer.issuer)
            )));
        }
        let code = param("code").ok_or_else(|| {
            rejected(format!(
                "it was refused: {}",
                quoted(
                    &Vec::from_iter(["error", "error_description"].into_iter().filter_map(param))
                        .join(": ")
                )
            ))
        })?;
        let url = discovery::parse("token_endpoint", issuer.token_endpoint.as_deref())?;
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("redirect_uri", &redirect.uri),
            ("code_verifier", &verifier),
            ("resource", &resource),
        ];
        let granted = grant::request(&authorizer.fetcher, &url, &client, &fields)
            .await
            .map_err(|denied| denied.cause)?;
        client.secret.take_if(|_| authorizer.settings.client_id.is_some());
        let stored = Stored::new(issuer.issuer, url.into(), resource, client, scopes, granted);
        authorizer.on_disk(move |shelf| shelf.lock().and_then(|_guard| shelf.write(&stored))).await
    }
}

/// Says whether there was a login.
pub async fn forget(authorizer: &Authorizer) -> Result<bool, UpstreamError> {
    authorizer
        .on_disk(|shelf| {
            if shelf.is_empty() {
                Ok(false)
            } else {
                shelf.lock().and_then(|_guard| shelf.clear()).map(|()| true)
            }
        })
        .await
}

/// Some servers let anyone begin a session, and want a token only after that.
async fn provoke_challenge(endpoint: &HttpEndpoint) -> Result<Challenge, UpstreamError> {
    let hello = format!(
        r#"{{"protocolVersion":"{}","capabilities":{{}},"clientInfo":{}}}"#,
        Version::NEWEST_LEGACY,
        meta::IMPLEMENTATION
    );
    let mut about = ObjectWriter::default();
    about
        .string(meta::PROTOCOL_VERSION, Version::MODERN.as_str())
        .raw(meta::CLIENT_CAPABILITIES, "{}");
    let modern = ObjectWriter::default().raw("_meta", &about.finish()).finish();
    for (method, params) in [("initialize", &*hello), ("tools/list", "{}"), ("tools/list", &modern)]
    {
        let message = rpc::request(1, method, params);
        let mut request = toolgate_http::post(headers::JSON, message);
        request
            .headers_mut()
            .insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        if params == modern {
            let mirrored =
                [(headers::PROTOCOL_VERSION, Version::MODERN.as_str()), (headers::METHOD, method)];
            request
                .headers_mut()
                .extend(mirrored.map(|(name, value)| (name, HeaderValue::from_static(value))));
        }
        request.headers_mut().extend(endpoint.headers.clone());
        let sent = tokio::time::timeout(
            PROBE_PATIENCE,
            toolgate_http::once(Dialer::new(endpoint).await?, request),
        )
        .await;
        let (response, _lease) =
            sent.map_err(|_| UpstreamError::unavailable("it gave no answer within 15s"))??;
        if let Some(challenge) = Challenge::read(response.headers()) {
            return Ok(challenge);
        }
    }
    Ok(Challenge::default())
}

async fn choose_client(
    Authorizer { settings, fetcher, .. }: &Authorizer,
    issuer: &Issuer,
    redirect_uri: &str,
) -> Result<Client, UpstreamError> {
    if let Some(id) = &settings.client_id {
        return Ok(Client::at(issuer, id.clone(), settings.client_secret.clone()));
    } else if let Some(url) =
        settings.client_url.as_ref().filter(|_| issuer.client_id_metadata_document_supported)
    {
        return Ok(Client::at(issuer, url.clone(), None));
    }
    let url = discovery::parse("registration_endpoint", issuer.registration_endpoint.as_deref()).map_err(|_| {
        rejected(format!("{} takes no registration; register a client there, and set `client_id` and `redirect_port` in `[mcp.oauth]`", quoted(&issuer.issuer)))
    })?;
    let methods = ["none", "client_secret_basic", "client_secret_post"];
    let method = methods
        .into_iter()
        .find(|method| has(&issuer.token_endpoint_auth_methods_supported, method))
        .unwrap_or("client_secret_basic");
    let about = json!({
        "client_name": "toolgate", "application_type": "native", "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"], "response_types": ["code"], "token_endpoint_auth_method": method,
    });
    let (status, answer) =
        fetcher.send(&url, toolgate_http::post(headers::JSON, about.to_string())).await?;
    let member = |key| answer.get(key).and_then(Value::as_str);
    let id = member("client_id")
        .filter(|_| status.is_success())
        .ok_or_else(|| grant::failure(&url, status, &answer, &Secrets::default()))?;
    let method = member("token_endpoint_auth_method").unwrap_or(method);
    Ok(Client {
        id: id.into(),
        secret: member("client_secret").filter(|_| method != "none").map(Into::into),
        posts_secret: method == "client_secret_post",
    })
}
