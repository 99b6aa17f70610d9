//! Operators' credentials: the state folder's token, an operator's key, or a provider's token.

use std::net::IpAddr;

use http::HeaderMap;
use toolgate_config::{Gateway, Role};
use toolgate_core::{Digest, Identity};
use toolgate_oauth::Invalid;
use toolgate_ops::Operator;
use toolgate_ops::sessions::SessionProof;
use toolgate_store::StoreError;

use super::{
    Authenticator, BearerCredential, Denied, ListenerKind, audience, bearer, client_address,
    identity_of, reserved_name,
};
use crate::browser::provider_fingerprint;

/// An operator whose credential has been accepted.
#[derive(Clone)]
pub struct OperatorLogin {
    /// `None` for whoever holds the state folder's token, or a console session made with it.
    pub identity: Option<Identity>,
    pub role: Role,
    /// What a session that is begun with the credential rests on.
    pub proof: SessionProof,
}

impl OperatorLogin {
    pub fn operator(&self) -> Operator {
        match &self.identity {
            Some(identity) => Operator::authenticated(&identity.name),
            None => Operator::local(None),
        }
    }

    /// Empty for the machine's owner.
    pub fn principal(&self) -> &str {
        self.identity.as_ref().map_or("", |identity| &identity.name)
    }
}

impl Authenticator {
    /// Whose credential a request to the admin listener has.
    pub async fn operator(
        &self,
        gateway: &Gateway,
        headers: &HeaderMap,
        peer: IpAddr,
    ) -> Result<OperatorLogin, Denied> {
        let credential = bearer(headers).ok_or(Denied::NoCredential)?;
        let from = client_address(gateway, headers, peer);
        let check = self.check_operator(gateway, credential);
        self.throttled(ListenerKind::Admin, from, credential.digest, check).await
    }

    /// The machine's owner, if the request's credential is the unused ticket of a link.
    pub async fn redeem(&self, headers: &HeaderMap) -> Result<Option<OperatorLogin>, StoreError> {
        let Some(ticket) = bearer(headers) else { return Ok(None) };
        let is_good = self.store.redeem_ticket(ticket.text, &self.admin_token).await?;
        Ok(is_good.then(|| self.owner()))
    }

    /// The machine's owner, if `sha256` is that of the state folder's token.
    pub fn owner_by_hash(&self, sha256: &str) -> Option<OperatorLogin> {
        (Digest::of(&self.admin_token).hex() == sha256).then(|| self.owner())
    }

    /// The operator that has `key`, unless it is nobody's key to the admin API.
    pub async fn operator_by_key(
        &self,
        gateway: &Gateway,
        key: Digest,
    ) -> Result<Option<OperatorLogin>, Invalid> {
        let holder = gateway.principals.holder(&key).filter(|own| own.admin_keys.contains(&key));
        let Some(holder) = holder else { return Ok(None) };
        if self.engine.is_revoked(&key).await.map_err(|_| Invalid::NoStore)? {
            return Err(Invalid::Revoked);
        }
        Ok(Some(OperatorLogin {
            // `Proof::Key` stands for a key that opens tools. This one has been checked here.
            identity: Some(holder.principal.name.as_str().into()),
            role: holder.role.ok_or(Invalid::NotAToken)?,
            proof: SessionProof::Key { sha256: key.hex() },
        }))
    }

    fn owner(&self) -> OperatorLogin {
        let proof = SessionProof::AdminToken { sha256: Digest::of(&self.admin_token).hex() };
        OperatorLogin { identity: None, role: Role::Admin, proof }
    }

    async fn check_operator(
        &self,
        gateway: &Gateway,
        credential: BearerCredential<'_>,
    ) -> Result<OperatorLogin, Invalid> {
        if credential.digest == Digest::of(&self.admin_token) {
            return Ok(self.owner());
        }
        if let Some(login) = self.operator_by_key(gateway, credential.digest).await? {
            return Ok(login);
        }
        let is_accepted = |audiences: &[String]| audience::opens_admin(gateway, audiences);
        let verified = self.verify_token(gateway, credential, is_accepted).await?;
        let identity = identity_of(&verified);
        let principals = &gateway.principals;
        let principal = principals.resolve(&identity).ok_or_else(|| reserved_name(&verified))?;
        let Some(role) = gateway.admin.role_of(&principal, principals) else {
            return Err(Invalid::Claim("that gives it a role".into()));
        };
        let proof = SessionProof::Token {
            provider: provider_fingerprint(&verified.token.provider),
            groups: verified.token.groups.clone(),
            audience: gateway.admin.audience.clone().ok_or(Invalid::Audience)?,
        };
        Ok(OperatorLogin { identity: Some(identity), role, proof })
    }
}
