//! Operators' credentials: the state folder's token, an operator's key, or a provider's token.

use std::net::IpAddr;

use http::HeaderMap;
use toolgate_config::{Gateway, Visibility};
use toolgate_core::{Digest, Identity};
use toolgate_oauth::{Invalid, Verified, Verifier};
use toolgate_ops::Operator;
use toolgate_ops::sessions::SessionProof;
use toolgate_store::{Store, StoreError, Suspension, Target};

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
    pub operator: Operator,
    /// What a session that is begun with the credential rests on.
    pub proof: SessionProof,
}

impl OperatorLogin {
    /// Whose calls, requests and events the operator may see.
    pub fn visibility(&self) -> &Visibility {
        &self.operator.visibility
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
        let role = holder.role.ok_or(Invalid::NotAToken)?;
        Ok(Some(OperatorLogin {
            // `Proof::Key` stands for a key that opens tools. This one has been checked here.
            identity: Some(holder.principal.name.as_str().into()),
            operator: Operator::authenticated(gateway, &holder.principal, role),
            proof: SessionProof::Key { sha256: key.hex() },
        }))
    }

    fn owner(&self) -> OperatorLogin {
        let proof = SessionProof::AdminToken { sha256: Digest::of(&self.admin_token).hex() };
        OperatorLogin { identity: None, operator: Operator::local(None), proof }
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
        let operator = operator_of_token(gateway, &verified)?;
        let proof = SessionProof::Token {
            provider: provider_fingerprint(&verified.token.provider),
            groups: verified.token.groups.clone(),
            audience: gateway.admin.audience.clone().ok_or(Invalid::Audience)?,
        };
        Ok(OperatorLogin { identity: Some(identity_of(&verified)), operator, proof })
    }
}

/// The person whose key or token a command has been given. It takes what the admin API takes,
/// except the state folder's token, which is nobody's.
pub async fn operator_of_command(
    gateway: &Gateway,
    store: &Store,
    credential: &str,
) -> Result<Operator, CommandLoginError> {
    let stopped = store.stopped().await?;
    let key = Digest::of(credential);
    let holder = gateway.principals.holder(&key).filter(|own| own.admin_keys.contains(&key));
    let operator = match holder {
        Some(_) if stopped.revoked_keys.contains(&key.hex()) => return Err(Invalid::Revoked.into()),
        Some(holder) => {
            let role = holder.role.ok_or(Invalid::NotAToken)?;
            Operator::authenticated(gateway, &holder.principal, role)
        }
        None => {
            let provider = gateway.principals.provider.clone().ok_or(Invalid::NotAToken)?;
            let verified = Verifier::new(provider).verify(credential).await?;
            if !audience::opens_admin(gateway, &verified.audiences) {
                return Err(Invalid::Audience.into());
            }
            operator_of_token(gateway, &verified)?
        }
    };
    let stops_them =
        |stop: &Suspension| stop.target == Target::Principal && operator.is(&stop.name);
    if stopped.suspensions.iter().any(stops_them) {
        return Err(CommandLoginError::Suspended);
    }
    Ok(operator)
}

#[derive(Debug, thiserror::Error)]
pub enum CommandLoginError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("you are suspended")]
    Suspended,
    #[error(transparent)]
    Store(#[from] StoreError),
}

fn operator_of_token(gateway: &Gateway, verified: &Verified) -> Result<Operator, Invalid> {
    let principals = &gateway.principals;
    let principal = principals.resolve(&identity_of(verified));
    let principal = principal.ok_or_else(|| reserved_name(verified))?;
    match gateway.admin.role_of(&principal, principals) {
        Some(role) => Ok(Operator::authenticated(gateway, &principal, role)),
        None => Err(Invalid::Claim("that gives it a role".into())),
    }
}
