//! A login from the URL that a person opens to the tokens that are stored.

use std::collections::BTreeMap;
use std::time::SystemTime;

use oauth2::basic::BasicClient;
use oauth2::{
    AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
};
use serde::{Deserialize, Serialize};
use toolgate_adapter::UpstreamError;
use url::{Url, form_urlencoded};

use super::LoginError;
use super::plan::LoginPlan;
use crate::accounts::{Credential, StoredLogin};
use crate::grant::{
    IssuedToken, OAuthClient, TokenAudience, TokenEndpoint, TokenError, TokenRequest,
};
use crate::{Accounts, OAuthUpstream, discovery, providers, quoted, rejected};

/// What must be remembered until the browser comes back. Its JSON is a stored format.
#[derive(Serialize, Deserialize)]
pub struct PendingLogin {
    pub state: String,
    pub redirect_uri: String,
    verifier: String,
    /// The upstream that the tokens are for.
    server: String,
    /// The issuer has said that its answers name it (RFC 9207).
    names_itself: bool,
    /// The issuer has not said how a client sends its secret.
    may_want_form: bool,
    /// All of the login but its tokens.
    login: StoredLogin,
}

/// A login that has been stored.
pub struct Connected {
    /// When it ends, if it came with no refresh token.
    pub ends_at: Option<SystemTime>,
}

impl PendingLogin {
    /// Also returns the page for the person to open.
    pub fn begin(
        upstream: &OAuthUpstream,
        LoginPlan { issuer, resource, scopes }: LoginPlan,
        mut client: OAuthClient,
        redirect_uri: String,
    ) -> Result<(Url, Self), UpstreamError> {
        let settings = &upstream.settings;
        let page = issuer.authorization_url()?;
        let mut params = BTreeMap::<&str, &str>::new();
        params.extend(providers::offline_params(&page, &scopes));
        // A parameter must not come twice, and the endpoint's URL may have some of its own.
        params.retain(|name, _| !page.query_pairs().any(|(own, _)| own == *name));
        params.extend(resource.as_deref().map(|name| ("resource", name)));
        params.extend(settings.audience.as_deref().map(|name| ("audience", name)));
        params.extend(settings.authorization_params.iter().map(|(name, it)| (&**name, &**it)));
        params.retain(|_, value| !value.is_empty());

        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let pages = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(AuthUrl::from_url(page))
            .set_redirect_uri(RedirectUrl::new(redirect_uri.clone()).map_err(rejected)?);
        let mut request = pages
            .authorize_url(|| CsrfToken::new_random_len(32))
            .set_pkce_challenge(challenge)
            .add_scopes(scopes.iter().cloned().map(Scope::new));
        for (name, value) in params {
            request = request.add_extra_param(name, value);
        }
        let (url, state) = request.url();

        if settings.client_id.is_some() {
            // A configured secret stays in the configuration only.
            client.secret = None;
        }
        let pending = Self {
            state: state.into_secret(),
            redirect_uri,
            verifier: verifier.into_secret(),
            server: discovery::canonical(&upstream.server),
            names_itself: issuer.authorization_response_iss_parameter_supported,
            may_want_form: issuer.token_endpoint_auth_methods_supported.is_none(),
            login: StoredLogin {
                token_endpoint: issuer.token_url()?.into(),
                issuer: issuer.issuer,
                revocation_endpoint: issuer.revocation_endpoint,
                resource,
                client,
                access_token: String::new(),
                refresh_token: None,
                times: (0, None),
                scopes,
                leased_until: None,
                has_ended: false,
                was_refused: false,
            },
        };
        Ok((url, pending))
    }

    /// Trades the code in the `query` that the browser came back with, and stores the login.
    pub async fn finish(
        self,
        accounts: &Accounts,
        upstream: &OAuthUpstream,
        principal: Option<&str>,
        query: &str,
    ) -> Result<Connected, UpstreamError> {
        let login = self.redeem(upstream, query).await?;
        let ends_at = login.ends_at();
        accounts.connect(&upstream.key(principal), Credential::Login(Box::new(login))).await?;
        Ok(Connected { ends_at })
    }

    async fn redeem(
        mut self,
        upstream: &OAuthUpstream,
        query: &str,
    ) -> Result<StoredLogin, UpstreamError> {
        let is_same_server = self.server == discovery::canonical(&upstream.server);
        if !is_same_server || !upstream.has_issued(&self.login) {
            return Err(LoginError::SettingsChanged.into());
        }
        let code = self.code_in(upstream, query)?;
        let mut issued = self.request(upstream, &code).await;
        // A request that fails to authenticate the client does not use the code up.
        if let Err(error) = &issued
            && error.may_be_about_authentication()
            && !error.ends_login()
            && self.may_want_form
            && upstream.with_secret(&self.login.client).secret.is_some()
        {
            self.login.client.posts_secret = true;
            match self.request(upstream, &code).await {
                // It takes only Basic, so the first refusal is the one that says what is wrong.
                Err(second) if second.is_about_the_client() => {}
                second => issued = second,
            }
        }
        let issued = issued.map_err(|TokenError { cause, .. }| {
            let message = format!("{cause}{}", providers::advice_for(&cause.message));
            UpstreamError { message, ..cause }
        })?;
        self.login.renew(&issued);
        self.login.token()?;
        Ok(self.login)
    }

    async fn request(
        &self,
        upstream: &OAuthUpstream,
        code: &str,
    ) -> Result<IssuedToken, TokenError> {
        let url = discovery::parse("token_endpoint", Some(&self.login.token_endpoint))?;
        let client = upstream.with_secret(&self.login.client);
        let verifier = PkceCodeVerifier::new(self.verifier.clone());
        let redirect = RedirectUrl::new(self.redirect_uri.clone()).map_err(rejected)?;
        let request = TokenRequest::Code { code, verifier: &verifier, redirect: &redirect };
        let endpoint = TokenEndpoint { fetcher: &upstream.fetcher, url: &url, client: &client };
        endpoint.request(request, TokenAudience::of_resource(self.login.resource.as_deref())).await
    }

    fn code_in(&self, upstream: &OAuthUpstream, query: &str) -> Result<String, LoginError> {
        if param(query, "state").as_ref() != Some(&self.state) {
            return Err(LoginError::WrongState);
        }
        self.check_issuer(upstream, param(query, "iss"))?;
        param(query, "code").ok_or_else(|| {
            let words = ["error", "error_description"].map(|name| param(query, name));
            let words = quoted(&Vec::from_iter(words.into_iter().flatten()).join(": "));
            LoginError::Refused(format!("{words}{}", providers::advice_for(&words)))
        })
    }

    /// RFC 9207: the code of one issuer must not be taken to another.
    fn check_issuer(
        &self,
        upstream: &OAuthUpstream,
        named: Option<String>,
    ) -> Result<(), LoginError> {
        let settings = &upstream.settings;
        match (named, &settings.authorization_url) {
            (None, _) if !self.names_itself => Ok(()),
            // The issuer's name is not known, but its host is.
            (Some(named), Some(page)) if settings.issuer.is_none() => {
                let is_there = Url::parse(&named).is_ok_and(|url| url.origin() == page.origin());
                if is_there { Ok(()) } else { Err(LoginError::UnknownIssuer(quoted(&named))) }
            }
            (Some(named), _) if named == self.login.issuer => Ok(()),
            _ => Err(LoginError::WrongIssuer(quoted(&self.login.issuer))),
        }
    }
}

pub fn param(query: &str, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(query.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
