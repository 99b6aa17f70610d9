//! Makes a grant of a person's login at the provider, and trades its code for the first tokens.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;
use toolgate_core::{Digest, Event};
use toolgate_store::{StoreError, Stored};

use super::grant::{ENDED, EndReason};
use super::rotation::Rotation;
use super::tokens::{Claims, Presented, TokenKind, random_text};
use super::{
    AuthorizationRequest, AuthorizationServer, ClientCredentials, ErrorCode, Grant, IssuedTokens,
    OAuthError, Params, ServerSettings,
};
use crate::sign_on::ProviderLogin;

/// Long enough for a person to paste the address into a client on another machine.
const CODE_LIFETIME: Duration = Duration::from_secs(5 * 60);
const MAX_GRANTS_PER_PRINCIPAL: usize = 100;
/// How long a PKCE verifier is (RFC 7636 section 4.1).
const VERIFIER_BYTES: std::ops::RangeInclusive<usize> = 43..=128;

impl AuthorizationServer {
    /// The code for a request that the person of `login` has consented to.
    pub async fn issue_code(
        &self,
        settings: &ServerSettings,
        request: &AuthorizationRequest,
        login: ProviderLogin,
    ) -> Result<String, OAuthError> {
        let principal = login.name.clone();
        self.refuse_if_suspended(&principal, ErrorCode::AccessDenied).await?;
        self.make_room_for_grant(&principal).await?;
        let now = SystemTime::now();
        let grant = Grant {
            client: request.client.clone(),
            redirect_uri: request.callback.redirect_uri.clone(),
            endpoint: request.endpoint.clone(),
            code_challenge: request.code_challenge.clone(),
            key: random_text()?,
            issuer: settings.provider.issuer.clone(),
            principal_claim: settings.provider.principal_claim.clone(),
            login,
            created_at: now,
            rotation: None,
            lease_until: None,
        };
        let mut grant = Stored::new(&random_text()?, &principal, grant, Some(now + CODE_LIFETIME));
        self.store.records().put(&mut grant).await?;
        self.remember_consent(settings, &principal, request).await?;
        // An offboarding that began meanwhile may have looked for this principal's rows too early.
        if let Err(refusal) = self.refuse_if_suspended(&principal, ErrorCode::AccessDenied).await {
            self.store.records::<Grant>().remove(&grant.id).await?;
            return Err(refusal);
        }
        let detail = json!({
            "principal": principal,
            "client": request.client.name,
            "publisher": request.client.publisher,
            "redirect_uri": request.callback.redirect_uri,
            "endpoint": request.endpoint,
        });
        self.store.append_event(Event::now("client_authorized", detail));
        let claims =
            Claims { kind: TokenKind::Code, grant_id: &grant.id, generation: 0, expires: None };
        Ok(claims.sign(&grant.value.seal(), self.store.seal()))
    }

    /// Answers the grant type `authorization_code`.
    pub async fn redeem_code(
        &self,
        settings: &ServerSettings,
        credentials: &ClientCredentials,
        params: &Params,
    ) -> Result<IssuedTokens, OAuthError> {
        let sender = self.authenticate(credentials)?;
        let code = Presented::read(params.required("code")?, TokenKind::Code, self.store.seal())
            .ok_or_else(|| ErrorCode::InvalidGrant.because(ENDED))?;
        let mut grant = self.live_grant_of(settings, &code).await?;
        sender.check_is(&grant.value.client)?;
        check_binding(&grant.value, params)?;
        self.refuse_if_suspended(&grant.principal, ErrorCode::InvalidGrant).await?;
        if grant.value.rotation.is_none() {
            let now = SystemTime::now();
            let rotation = Rotation::first(now, grant.value.access_expiry(settings, now));
            grant.value.rotation = Some(rotation.clone());
            grant.expires = Some(grant.value.expiry(settings, now));
            if self.store.records().replace(&mut grant).await? {
                return Ok(self.answer(&grant, &rotation));
            }
        }
        // Only someone with the verifier gets here, so a code that has merely leaked ends nothing.
        self.end(&grant, EndReason::CodeReused).await?;
        Err(ErrorCode::InvalidGrant.because("the code was used before, so its tokens are revoked"))
    }

    /// Ends the grants that have been idle longest, if the principal has too many.
    async fn make_room_for_grant(&self, principal: &str) -> Result<(), StoreError> {
        let records = self.store.records::<Grant>();
        let mut all = records.list(Some(principal)).await?;
        all.sort_by_key(|listed| listed.value.as_ref().ok().map(Grant::last_refreshed));
        let excess = (all.len() + 1).saturating_sub(MAX_GRANTS_PER_PRINCIPAL);
        for listed in all.iter().take(excess) {
            if records.remove(&listed.id).await?
                && let Ok(grant) = &listed.value
            {
                self.record_end(principal, &grant.client, EndReason::TooMany);
            }
        }
        Ok(())
    }
}

/// The request for tokens must come from whoever made the request for the code.
fn check_binding(grant: &Grant, params: &Params) -> Result<(), OAuthError> {
    let invalid = |why| Err(ErrorCode::InvalidGrant.because(why));
    if params.optional("redirect_uri")?.is_some_and(|uri| uri != grant.redirect_uri) {
        return invalid("`redirect_uri` is not the one that the code was sent to");
    }
    let verifier = params.required("code_verifier")?;
    if !VERIFIER_BYTES.contains(&verifier.len()) {
        return invalid("`code_verifier` must have 43 to 128 characters");
    }
    if URL_SAFE_NO_PAD.encode(Digest::of(verifier).0) != grant.code_challenge {
        return invalid("`code_verifier` does not match the `code_challenge`");
    }
    Ok(())
}
