//! Finds out where a login is made, and what it asks for.

use toolgate_adapter::UpstreamError;
use toolgate_config::{OAuth, ResourceIndicator};
use url::Url;

use super::LoginError;
use crate::accounts::{Lookup, StoredLogin};
use crate::discovery::{self, IssuerMetadata, ResourceMetadata, lists};
use crate::{Accounts, Challenge, OAuthUpstream, quoted};

pub struct LoginPlan {
    pub issuer: IssuerMetadata,
    pub resource: Option<String>,
    pub scopes: Vec<String>,
}

impl LoginPlan {
    pub async fn discover(
        accounts: &Accounts,
        upstream: &OAuthUpstream,
        principal: Option<&str>,
    ) -> Result<Self, UpstreamError> {
        let OAuthUpstream { settings, fetcher, .. } = upstream;
        let (challenge, resource) = ask_upstream(upstream).await?;
        let mut issuer = find_issuer(upstream, &resource).await?;
        if let Some(url) = &settings.revocation_url {
            issuer.revocation_endpoint = Some(url.to_string());
        }
        check_pkce(settings, &issuer)?;
        let token_url = issuer.token_url()?;
        fetcher.vet(&issuer.authorization_url()?)?;
        fetcher.vet(&token_url)?;

        let mut earlier = stored_login(accounts, upstream, principal).await?;
        earlier.take_if(|login| login.issuer != issuer.issuer);
        check_client_stays(accounts, upstream, &issuer).await?;
        let scopes = choose_scopes(settings, &challenge, &resource, &issuer, earlier);
        Ok(Self { resource: upstream.resource(resource.resource, &token_url), issuer, scopes })
    }
}

/// Whether the operator has said which authorization server it is.
fn names_issuer(settings: &OAuth) -> bool {
    settings.issuer.is_some() || settings.token_url.is_some()
}

/// What the upstream says of itself, unless it is no MCP server or the settings say it all.
async fn ask_upstream(
    upstream: &OAuthUpstream,
) -> Result<(Challenge, ResourceMetadata), UpstreamError> {
    let OAuthUpstream { settings, endpoint, fetcher, server, .. } = upstream;
    let is_all_set = names_issuer(settings)
        && settings.resource != ResourceIndicator::Upstream
        && !settings.scopes.is_empty()
        && settings.client_id.is_some();
    if !settings.asks_upstream || is_all_set {
        let resource = discovery::canonical(server);
        return Ok((Challenge::default(), ResourceMetadata { resource, ..Default::default() }));
    }
    let challenge = Challenge::provoke(endpoint).await?;
    let resource = discovery::resource(fetcher, server, challenge.metadata.as_deref()).await?;
    Ok((challenge, resource))
}

async fn find_issuer(
    upstream: &OAuthUpstream,
    resource: &ResourceMetadata,
) -> Result<IssuerMetadata, UpstreamError> {
    let OAuthUpstream { settings, fetcher, .. } = upstream;
    if let (Some(page), Some(token_url)) = (&settings.authorization_url, &settings.token_url) {
        return Ok(IssuerMetadata {
            issuer: settings.issuer.clone().unwrap_or_else(|| token_url.to_string()),
            authorization_endpoint: Some(page.to_string()),
            token_endpoint: Some(token_url.to_string()),
            ..IssuerMetadata::default()
        });
    }
    let named = resource.authorization_servers.first();
    let Some(configured) = &settings.issuer else {
        return discovery::issuer(fetcher, named.ok_or(LoginError::NoIssuer)?).await;
    };
    let own = discovery::issuer(fetcher, configured).await;
    let will_do = own
        .as_ref()
        .is_ok_and(|own| settings.client_id.is_some() || own.registration_endpoint.is_some());
    // Atlassian names a path under its issuer, and offers registration only in the metadata there.
    // The issuer's own host serves that, so the upstream still cannot choose another.
    let origin = |name: &str| Url::parse(name).ok().map(|url| url.origin());
    if !will_do
        && let Some(named) = named
        && origin(named) == origin(configured)
        && let Ok(scoped) = discovery::metadata_at(fetcher, named).await
        && discovery::is_same_issuer(configured, &scoped.issuer)
    {
        return Ok(scoped);
    }
    own
}

/// A login that cannot be read is about to be replaced, and counts as none.
async fn stored_login(
    accounts: &Accounts,
    upstream: &OAuthUpstream,
    principal: Option<&str>,
) -> Result<Option<StoredLogin>, UpstreamError> {
    Ok(match accounts.find(&upstream.key(principal)).await? {
        Lookup::Found(account) => account.value.login().cloned(),
        Lookup::Missing | Lookup::Unreadable(_) => None,
    })
}

fn check_pkce(settings: &OAuth, issuer: &IssuerMetadata) -> Result<(), LoginError> {
    let methods = &issuer.code_challenge_methods_supported;
    // Some issuers support it and do not say so, which the operator vouches for by naming one.
    let is_vouched_for = methods.is_none() && names_issuer(settings);
    if lists(methods, "S256") || is_vouched_for {
        return Ok(());
    }
    Err(LoginError::NoPkce(quoted(&issuer.issuer)))
}

/// A server must not be able to have the configured client's secret sent to another issuer. So
/// the client is bound to the issuer of anybody's login with it.
async fn check_client_stays(
    accounts: &Accounts,
    upstream: &OAuthUpstream,
    issuer: &IssuerMetadata,
) -> Result<(), UpstreamError> {
    let Some(client_id) = &upstream.settings.client_id else { return Ok(()) };
    if names_issuer(&upstream.settings) {
        return Ok(());
    }
    let logins = accounts.logins_at(upstream).await?;
    let is_foreign =
        |login: &&StoredLogin| login.client.id == *client_id && login.issuer != issuer.issuer;
    let Some(foreign) = logins.iter().find(is_foreign) else { return Ok(()) };
    let [old, new] = [&foreign.issuer, &issuer.issuer].map(|name| quoted(name));
    Err(LoginError::IssuerChanged { old, new }.into())
}

/// The configured scopes, or else those that the server wants together with the `earlier` login's.
fn choose_scopes(
    settings: &OAuth,
    challenge: &Challenge,
    resource: &ResourceMetadata,
    issuer: &IssuerMetadata,
    earlier: Option<StoredLogin>,
) -> Vec<String> {
    let mut scopes = settings.scopes.clone();
    if scopes.is_empty() {
        match &challenge.scope {
            Some(scope) => scopes.extend(scope.split_whitespace().map(String::from)),
            None => scopes.extend(resource.scopes_supported.iter().flatten().cloned()),
        }
        scopes.extend(earlier.into_iter().flat_map(|login| login.scopes));
    }
    if !scopes.is_empty() && lists(&issuer.scopes_supported, "offline_access") {
        scopes.push("offline_access".into());
    }
    scopes.sort();
    scopes.dedup();
    scopes
}
