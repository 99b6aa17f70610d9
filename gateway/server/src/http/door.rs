//! From a request's credential to who sent it, for both listeners. What opens one never opens the other.

use std::net::IpAddr;
use std::sync::{Arc, Once};
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::AUTHORIZATION;
use moka::sync::Cache;
use parking_lot::Mutex;
use serde_json::json;
use toolgate_config::{Gateway, LOCAL_PRINCIPAL, Role};
use toolgate_core::{Digest, Event, Identity, Proof};
use toolgate_engine::Engine;
use toolgate_oauth::{Invalid, Verified, Verifier};
use toolgate_store::{Store, StoreError};

use super::throttle::Throttle;
use crate::Service;

/// How long a token is taken without being checked again, as against a key that is withdrawn.
const TOKEN_MEMORY: Duration = Duration::from_secs(60);
const GOOD_MEMORY: Duration = Duration::from_secs(24 * 3600);
const MAX_REMEMBERED: u64 = 10_000;

pub enum Denied {
    NoCredential,
    Invalid(Invalid),
    Throttled,
}

pub struct Operator {
    /// `None` for whoever holds the state folder's token.
    pub principal: Option<String>,
    pub role: Role,
}

pub struct Door {
    engine: Arc<Engine>,
    store: Store,
    admin_token: String,
    verifier: Mutex<Option<Arc<Verifier>>>,
    tokens: Cache<Digest, Arc<Verified>>,
    /// These pass even from an address that is being throttled, which may be a proxy's.
    good: Cache<Digest, ()>,
    throttle: Throttle,
    missing_claim: Once,
}

impl Door {
    pub fn new(service: &Service, admin_token: &str) -> Self {
        Self {
            tokens: Cache::builder()
                .max_capacity(MAX_REMEMBERED)
                .time_to_live(TOKEN_MEMORY)
                .build(),
            good: Cache::builder().max_capacity(MAX_REMEMBERED).time_to_live(GOOD_MEMORY).build(),
            admin_token: admin_token.into(),
            verifier: Mutex::default(),
            throttle: Throttle::new(),
            missing_claim: Once::new(),
            engine: Arc::clone(&service.engine),
            store: service.store.clone(),
        }
    }

    /// `is_exposed` says that other machines can reach the listener, whatever the files now say.
    pub async fn agent(
        &self,
        gateway: &Gateway,
        sent: &HeaderMap,
        peer: IpAddr,
        is_exposed: bool,
    ) -> Result<Identity, Denied> {
        let principals = &gateway.principals;
        if principals.is_open() && !is_exposed && gateway.network.public_url.is_none() {
            return Ok(Identity { name: LOCAL_PRINCIPAL.into(), proof: Proof::None });
        }
        let judge = async |text: &str, key: Digest| {
            if let Some(holder) =
                principals.holder(&key).filter(|holder| holder.keys.contains(&key))
            {
                // While the store cannot say, calls and lists are refused further in, with the reason.
                if matches!(self.engine.is_revoked(&key).await, Ok(true)) {
                    return Err(Invalid::Revoked);
                }
                return Ok(Identity {
                    name: holder.principal.name.clone(),
                    proof: Proof::Key(key),
                });
            }
            let verified = self.verify(gateway, text, key, false).await?;
            let identity =
                verified.has_scopes.then(|| identity_of(&verified)).ok_or(Invalid::Scope)?;
            let principal = principals.resolve(&identity).ok_or_else(|| reserved(&verified))?;
            if let Some(claim) = &principal.missing_groups_claim {
                self.missing_claim.call_once(|| warn_of_missing_claim(&principal.name, claim));
            }
            Ok(identity)
        };
        self.admit("mcp", gateway, sent, peer, judge).await
    }

    pub async fn operator(
        &self,
        gateway: &Gateway,
        sent: &HeaderMap,
        peer: IpAddr,
    ) -> Result<Operator, Denied> {
        let principals = &gateway.principals;
        let judge = async |text: &str, key: Digest| {
            let is_session = self.store.is_open_session(text, &self.admin_token).await;
            if key == Digest::of(&self.admin_token) || is_session.map_err(|_| Invalid::NoStore)? {
                return Ok(Operator { principal: None, role: Role::Admin });
            } else if let Some(holder) =
                principals.holder(&key).filter(|holder| holder.admin_keys.contains(&key))
            {
                if self.engine.is_revoked(&key).await.map_err(|_| Invalid::NoStore)? {
                    return Err(Invalid::Revoked);
                }
                return Ok(Operator {
                    principal: Some(holder.principal.name.clone()),
                    role: holder.role.ok_or(Invalid::NotAToken)?,
                });
            }
            let verified = self.verify(gateway, text, key, true).await?;
            let principal =
                principals.resolve(&identity_of(&verified)).ok_or_else(|| reserved(&verified))?;
            let by_group = gateway
                .admin
                .roles
                .iter()
                .filter(|(group, _)| principal.groups.contains(group))
                .map(|(_, role)| *role);
            let role =
                by_group.chain(principals.account(&principal.name).and_then(|own| own.role)).max();
            Ok(Operator {
                principal: Some(verified.name.clone()),
                role: role.ok_or_else(|| Invalid::Claim("that gives it a role".into()))?,
            })
        };
        self.admit("admin", gateway, sent, peer, judge).await
    }

    /// A console's session, for the ticket of a link.
    pub async fn redeem(&self, sent: &HeaderMap) -> Option<String> {
        self.store.redeem(bearer(sent)?, &self.admin_token).await.ok()?
    }

    /// Ends the console's session that a request came with.
    pub async fn sign_out(&self, sent: &HeaderMap) -> Result<(), StoreError> {
        self.store.sign_out(bearer(sent).unwrap_or_default(), &self.admin_token).await
    }

    async fn admit<T>(
        &self,
        listener: &str,
        gateway: &Gateway,
        sent: &HeaderMap,
        peer: IpAddr,
        judge: impl AsyncFnOnce(&str, Digest) -> Result<T, Invalid>,
    ) -> Result<T, Denied> {
        let text = bearer(sent).ok_or(Denied::NoCredential)?;
        let (key, from) = (Digest::of(text), || origin(gateway, sent, peer));
        let is_known = self.good.contains_key(&key);
        let why = match !is_known && self.throttle.is_guessing(from()) {
            true => None,
            false => match judge(text, key).await {
                Ok(who) => {
                    if !is_known {
                        self.good.insert(key, ());
                    }
                    return Ok(who);
                }
                Err(why @ (Invalid::NoKeys | Invalid::NoStore | Invalid::Scope)) => {
                    return Err(Denied::Invalid(why));
                }
                Err(why) => Some(why),
            },
        };
        // A token that the provider did sign is no guess, and its client must hear 401 to get another.
        let is_guess = matches!(
            why,
            None | Some(Invalid::NotAToken | Invalid::Algorithm | Invalid::Signature)
        );
        let (verdict, address) =
            (self.throttle.fail(from(), is_guess.then_some(key)), from().to_string());
        let is_throttled = why.is_none() || (verdict.is_throttled && is_guess);
        if verdict.is_to_be_recorded {
            let reason = why.as_ref().map_or("too many failures".into(), ToString::to_string);
            tracing::warn!(listener, address, is_throttled, "a login failed: {reason}");
            let detail = json!({ "listener": listener, "address": address, "reason": reason, "throttled": is_throttled });
            self.store.append_event(Event::now("login_failed", detail));
        }
        Err(why.filter(|_| !is_throttled).map_or(Denied::Throttled, Denied::Invalid))
    }

    async fn verify(
        &self,
        gateway: &Gateway,
        text: &str,
        key: Digest,
        is_for_admin: bool,
    ) -> Result<Arc<Verified>, Invalid> {
        let provider = gateway.principals.provider.as_ref().ok_or(Invalid::NotAToken)?;
        let wanted =
            if is_for_admin { gateway.admin.audience.as_slice() } else { &provider.audiences };
        let is_current = |known: &Arc<Verified>| {
            known.token.provider == *provider && SystemTime::now() < known.token.expires
        };
        let verified = match self.tokens.get(&key).filter(is_current) {
            Some(known) => known,
            None => {
                let verifier = {
                    let mut held = self.verifier.lock();
                    held.take_if(|old| old.provider != *provider);
                    Arc::clone(
                        held.get_or_insert_with(|| Arc::new(Verifier::new(Arc::clone(provider)))),
                    )
                };
                let verified = Arc::new(Box::pin(verifier.verify(text, wanted)).await?);
                self.tokens.insert(key, Arc::clone(&verified));
                verified
            }
        };
        let is_for =
            |audiences: &[String]| verified.audiences.iter().any(|own| audiences.contains(own));
        (is_for(wanted) && !(is_for_admin && is_for(&provider.audiences)))
            .then_some(verified)
            .ok_or(Invalid::Audience)
    }
}

fn warn_of_missing_claim(principal: &str, claim: &str) {
    tracing::warn!(
        principal,
        "a token has no claim `{claim}`, so any policy that restricts a group restricts its caller; correct `groups_claim`, or set `groups_optional` in `[auth]`"
    );
}

fn identity_of(verified: &Verified) -> Identity {
    Identity { name: verified.name.clone(), proof: Proof::Token(Arc::clone(&verified.token)) }
}

fn reserved(verified: &Verified) -> Invalid {
    Invalid::Claim(format!(
        "{}: it names `local`, or a principal that has a key",
        verified.token.provider.principal_claim
    ))
}

fn bearer(sent: &HeaderMap) -> Option<&str> {
    let (scheme, credential) = sent.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| credential.trim())
}

/// Each proxy adds the address that it saw, so the last that is not a proxy's is the first that can be believed.
fn origin(gateway: &Gateway, sent: &HeaderMap, peer: IpAddr) -> IpAddr {
    let forwarded = sent
        .get_all("x-forwarded-for")
        .iter()
        .rev()
        .flat_map(|line| line.to_str().unwrap_or_default().rsplit(','));
    let mut hops = [peer].into_iter().chain(forwarded.map_while(|hop| hop.trim().parse().ok()));
    hops.find(|hop| !gateway.network.proxies.iter().any(|range| range.contains(hop)))
        .unwrap_or(peer)
        .to_canonical()
}
