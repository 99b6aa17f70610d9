//! Who has signed on, and in which groups.
//!
//! The ID token proves who it is, but many providers keep the claims elsewhere: Okta and
//! oidc-provider at the userinfo endpoint, and Keycloak its roles in the access token. So a claim
//! that the ID token lacks is sought in those two, in that order.

use std::time::SystemTime;

use http::header::AUTHORIZATION;
use http::{HeaderValue, StatusCode};
use serde_json::{Map, Value};
use toolgate_adapter::UpstreamError;
use toolgate_http::OutgoingRequest;

use super::metadata::OpenIdMetadata;
use super::{ProviderLogin, SignOn, SignOnError};
use crate::grant::IssuedToken;
use crate::{Invalid, claims, discovery, rejected};

impl SignOn {
    pub(super) async fn first_login(
        &self,
        metadata: &OpenIdMetadata,
        issued: IssuedToken,
        nonce: &str,
    ) -> Result<ProviderLogin, SignOnError> {
        let provider = self.provider();
        let id_token = issued.id_token.as_deref().ok_or(SignOnError::NoIdToken)?;
        let mut profile = self.id_claims(id_token).await?;
        if text(&profile, "nonce") != Some(nonce) {
            return Err(unusable_claim("nonce"));
        }
        let subject = text(&profile, "sub").ok_or_else(|| unusable_claim("sub"))?.to_owned();
        let has_groups_in_id_token = has(&profile, &provider.groups_claim);
        self.complete(&mut profile, metadata, &issued.access_token, &subject).await?;
        let name = claims::principal_name(provider, &profile)
            .map_err(|_| SignOnError::NoName(provider.principal_claim.clone()))?;
        Ok(ProviderLogin {
            name,
            groups: claims::groups(provider, &profile),
            expires: expiry(&issued),
            access_token: issued.access_token,
            refresh_token: issued.refresh_token,
            subject,
            has_groups_in_id_token,
        })
    }

    pub(super) async fn renewed_login(
        &self,
        metadata: &OpenIdMetadata,
        issued: IssuedToken,
        earlier: &ProviderLogin,
    ) -> Result<ProviderLogin, SignOnError> {
        let provider = self.provider();
        let mut profile = Value::Object(Map::new());
        if let Some(id_token) = &issued.id_token {
            profile = self.id_claims(id_token).await?;
            if text(&profile, "sub") != Some(&earlier.subject) {
                return Err(SignOnError::OtherSubject);
            }
        }
        self.complete(&mut profile, metadata, &issued.access_token, &earlier.subject).await?;
        let is_renamed = has(&profile, &provider.principal_claim)
            && claims::principal_name(provider, &profile).as_ref() != Ok(&earlier.name);
        if is_renamed {
            return Err(SignOnError::OtherSubject);
        }
        let has_no_news = issued.id_token.is_none()
            && earlier.has_groups_in_id_token
            && !has(&profile, &provider.groups_claim);
        let groups =
            if has_no_news { earlier.groups.clone() } else { claims::groups(provider, &profile) };
        Ok(ProviderLogin {
            groups,
            expires: expiry(&issued),
            access_token: issued.access_token,
            refresh_token: issued.refresh_token.or_else(|| earlier.refresh_token.clone()),
            ..earlier.clone()
        })
    }

    async fn id_claims(&self, id_token: &str) -> Result<Value, SignOnError> {
        let client_id = &self.settings.client_id;
        let claims = self.verifier.decode(id_token).await.map_err(SignOnError::IdToken)?.claims;
        let is_for_client = claims::texts(claims.get("aud")).contains(client_id)
            && text(&claims, "azp").is_none_or(|party| party == client_id);
        if !is_for_client {
            return Err(SignOnError::IdToken(Invalid::Audience));
        }
        Ok(claims)
    }

    /// Adds what the other sources have, for as long as the name or the groups are missing.
    async fn complete(
        &self,
        profile: &mut Value,
        metadata: &OpenIdMetadata,
        access_token: &str,
        subject: &str,
    ) -> Result<(), SignOnError> {
        let provider = self.provider();
        let is_complete = |profile: &Value| {
            has(profile, &provider.principal_claim) && has(profile, &provider.groups_claim)
        };
        if !is_complete(profile)
            && let Some(userinfo) = self.userinfo(metadata, access_token).await?
        {
            if text(&userinfo, "sub") != Some(subject) {
                return Err(SignOnError::OtherSubject);
            }
            add_missing(profile, userinfo);
        }
        // An access token need not be a JWT, nor one that the gateway can check.
        if !is_complete(profile)
            && let Ok(token) = self.verifier.decode(access_token).await
        {
            add_missing(profile, token.claims);
        }
        Ok(())
    }

    /// `None` if the provider has no such endpoint, or none for this token. An outage is an error,
    /// as it must not pass for having no groups.
    async fn userinfo(
        &self,
        metadata: &OpenIdMetadata,
        access_token: &str,
    ) -> Result<Option<Value>, UpstreamError> {
        let Some(endpoint) = &metadata.userinfo_endpoint else { return Ok(None) };
        let url = discovery::parse("userinfo_endpoint", Some(endpoint))?;
        let bearer = HeaderValue::try_from(format!("Bearer {access_token}")).map_err(rejected)?;
        let mut request = OutgoingRequest::default();
        request.headers_mut().insert(AUTHORIZATION, bearer);
        let response = self.fetcher.send(&url, request).await?;
        let status = response.status;
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            let why = format!("its userinfo endpoint answered HTTP {status}");
            return Err(UpstreamError::unavailable(why));
        }
        Ok((status.is_success() && response.body.is_object()).then_some(response.body))
    }
}

fn add_missing(profile: &mut Value, source: Value) {
    if let (Value::Object(profile), Value::Object(source)) = (profile, source) {
        for (name, value) in source {
            let own = profile.entry(name).or_insert(Value::Null);
            if own.is_null() {
                *own = value;
            }
        }
    }
}

fn has(profile: &Value, name: &str) -> bool {
    claims::claim(profile, name).is_some_and(|value| !value.is_null())
}

fn text<'a>(claims: &'a Value, name: &str) -> Option<&'a str> {
    claims.get(name)?.as_str()
}

fn unusable_claim(name: &str) -> SignOnError {
    SignOnError::IdToken(Invalid::Claim(name.into()))
}

fn expiry(issued: &IssuedToken) -> Option<SystemTime> {
    issued.lifetime.map(|lifetime| SystemTime::now() + lifetime)
}
