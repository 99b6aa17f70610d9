//! From a request's credential to who sent it, for both listeners.
//!
//! A credential that opens one listener never opens the other: agents and operators have separate
//! keys, and a provider's tokens for them have separate audiences. Failures on both count towards
//! one [`Throttle`].

mod audience;
mod operator;

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Once};
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::AUTHORIZATION;
use moka::sync::Cache;
use parking_lot::Mutex;
use serde_json::json;
use toolgate_config::{Gateway, LOCAL_PRINCIPAL};
use toolgate_core::{Digest, Event, Identity, Proof, Provider};
use toolgate_engine::Engine;
use toolgate_oauth::server::{Access, AuthorizationServer, ServerSettings, is_access_token};
use toolgate_oauth::sign_on::SignOn;
use toolgate_oauth::{Invalid, Verified, Verifier};
use toolgate_ops::holders::{self, Vouched};
use toolgate_ops::users;
use toolgate_store::Store;

pub use self::operator::{CommandLoginError, OperatorLogin, operator_of_command};
use super::route::EndpointName;
use super::throttle::Throttle;
use crate::Service;

/// How long a token is taken without being checked again against the provider's keys.
const TOKEN_MEMORY: Duration = Duration::from_secs(60);
const ACCEPTED_MEMORY: Duration = Duration::from_secs(24 * 3600);
const NOTE_PATIENCE: Duration = Duration::from_millis(500);
const MAX_REMEMBERED: u64 = 10_000;

pub enum Denied {
    NoCredential,
    Invalid(Invalid),
    Throttled,
}

#[derive(Clone, Copy)]
pub enum ListenerKind {
    Mcp,
    Admin,
}

/// What was sent as `Authorization: Bearer`. It is a secret.
#[derive(Clone, Copy)]
struct BearerCredential<'a> {
    text: &'a str,
    digest: Digest,
}

pub struct Authenticator {
    /// Issues and checks the gateway's own tokens.
    pub server: AuthorizationServer,
    engine: Arc<Engine>,
    store: Store,
    admin_token: String,
    verifier: Mutex<Option<Arc<Verifier>>>,
    sign_on: Mutex<Option<Arc<SignOn>>>,
    tokens: Cache<Digest, Arc<Verified>>,
    /// Credentials that have been accepted. They are checked even from an address that is being
    /// throttled, which may be a proxy's.
    accepted: Cache<Digest, ()>,
    throttle: Throttle,
    missing_claim_warning: Once,
}

impl Authenticator {
    pub fn new(service: &Service, admin_token: String) -> Self {
        Self {
            server: AuthorizationServer::new(service.store.clone()),
            engine: Arc::clone(&service.engine),
            store: service.store.clone(),
            admin_token,
            verifier: Mutex::default(),
            sign_on: Mutex::default(),
            tokens: Cache::builder()
                .max_capacity(MAX_REMEMBERED)
                .time_to_live(TOKEN_MEMORY)
                .build(),
            accepted: Cache::builder()
                .max_capacity(MAX_REMEMBERED)
                .time_to_live(ACCEPTED_MEMORY)
                .build(),
            throttle: Throttle::new(),
            missing_claim_warning: Once::new(),
        }
    }

    /// Who has sent a request for `path` to the MCP listener. `is_exposed` says that other machines
    /// can reach that, whatever the files now say.
    pub async fn agent(
        &self,
        gateway: &Gateway,
        headers: &HeaderMap,
        path: &str,
        peer: IpAddr,
        is_exposed: bool,
    ) -> Result<Identity, Denied> {
        if gateway.is_open_on(is_exposed) {
            return Ok(Identity { name: LOCAL_PRINCIPAL.into(), proof: Proof::None });
        }
        let credential = bearer(headers).ok_or(Denied::NoCredential)?;
        let from = client_address(gateway, headers, peer);
        let check = self.check_agent(gateway, path, credential);
        self.throttled(ListenerKind::Mcp, from, credential.digest, check).await
    }

    /// Whose key a person has pasted into the site. A token is not taken: it was given to a client,
    /// which must not be able to act as the person.
    pub async fn pasted_key(
        &self,
        gateway: &Gateway,
        key: &str,
        from: IpAddr,
    ) -> Result<Identity, Denied> {
        let key = Digest::of(key);
        let check = async { self.key_holder(gateway, key).await?.ok_or(Invalid::NotAToken) };
        self.throttled(ListenerKind::Mcp, from, key, check).await
    }

    /// The gateway's client at the provider. `None` unless `[auth]` has a `client_id`.
    pub fn sign_on(&self, gateway: &Gateway) -> Option<Arc<SignOn>> {
        let provider = gateway.principals.provider.as_ref()?;
        let settings = gateway.sign_on.as_ref()?;
        let mut held = self.sign_on.lock();
        held.take_if(|old| old.provider() != provider || old.settings() != settings);
        let new = || Arc::new(SignOn::new(self.verifier_for(provider), Arc::clone(settings)));
        Some(Arc::clone(held.get_or_insert_with(new)))
    }

    /// Records a sign-on that failed, within the bounds on such records.
    pub fn note_failure(&self, listener: ListenerKind, from: IpAddr, reason: &str) {
        if self.throttle.count_failure(from, None).is_to_be_recorded {
            self.record_failure(listener, from, reason, false);
        }
    }

    /// The principal that has `key` among its keys for tools.
    async fn key_holder(
        &self,
        gateway: &Gateway,
        key: Digest,
    ) -> Result<Option<Identity>, Invalid> {
        let holder = gateway.principals.holder(&key).filter(|holder| holder.keys.contains(&key));
        let Some(holder) = holder else { return Ok(None) };
        // While the store cannot say, calls and lists are refused further in, with the reason.
        if matches!(self.engine.is_revoked(&key).await, Ok(true)) {
            return Err(Invalid::Revoked);
        }
        Ok(Some(Identity { name: holder.principal.name.clone(), proof: Proof::Key(key) }))
    }

    async fn check_agent(
        &self,
        gateway: &Gateway,
        path: &str,
        credential: BearerCredential<'_>,
    ) -> Result<Identity, Invalid> {
        let principals = &gateway.principals;
        if let Some(holder) = self.key_holder(gateway, credential.digest).await? {
            return Ok(holder);
        }
        if is_access_token(credential.text) {
            return Box::pin(self.check_own_token(gateway, credential.text, path)).await;
        }
        let is_accepted = |audiences: &[String]| audience::opens_path(gateway, audiences, path);
        let verified = self.verify_token(gateway, credential, is_accepted).await?;
        if !verified.has_scopes {
            return Err(Invalid::Scope);
        }
        let identity = identity_of(&verified);
        let principal = principals.resolve(&identity).ok_or_else(|| reserved_name(&verified))?;
        if let Some(claim) = &principal.missing_groups_claim {
            self.missing_claim_warning.call_once(|| warn_of_missing_claim(&principal.name, claim));
        }
        Ok(identity)
    }

    /// Checks a token that the gateway has issued as the authorization server.
    async fn check_own_token(
        &self,
        gateway: &Gateway,
        text: &str,
        path: &str,
    ) -> Result<Identity, Invalid> {
        let settings = ServerSettings::of(&self.engine.snapshot().config);
        let settings = settings.ok_or(Invalid::SignInEnded)?;
        let Access { identity, endpoint } = self.server.verify(&settings, text).await?;
        if endpoint.is_some_and(|own| EndpointName::at(&own) != EndpointName::at(path)) {
            return Err(Invalid::Audience);
        }
        // The name may have been given to a principal with a key since.
        gateway.principals.resolve(&identity).ok_or(Invalid::SignInEnded)?;
        Ok(identity)
    }

    /// Runs `check` unless the address is guessing, and counts and records its failure.
    async fn throttled<T>(
        &self,
        listener: ListenerKind,
        from: IpAddr,
        credential: Digest,
        check: impl Future<Output = Result<T, Invalid>>,
    ) -> Result<T, Denied> {
        let was_accepted = self.accepted.contains_key(&credential);
        if !was_accepted && self.throttle.is_guessing(from) {
            if self.throttle.count_failure(from, Some(credential)).is_to_be_recorded {
                self.record_failure(listener, from, "too many failures", true);
            }
            return Err(Denied::Throttled);
        }
        let why = match check.await {
            Ok(sender) => {
                if !was_accepted {
                    self.accepted.insert(credential, ());
                }
                return Ok(sender);
            }
            // The credential itself may well be good.
            Err(why @ (Invalid::NoKeys | Invalid::NoStore | Invalid::Scope)) => {
                return Err(Denied::Invalid(why));
            }
            // Many clients refresh only when they are turned away, so this is no failure.
            Err(why @ Invalid::NeedsRefresh) => return Err(Denied::Invalid(why)),
            Err(why) => why,
        };
        // A token that the provider signed is no guess, and its client must hear 401 to renew it.
        let is_guess = matches!(why, Invalid::NotAToken | Invalid::Algorithm | Invalid::Signature);
        let counted = self.throttle.count_failure(from, is_guess.then_some(credential));
        let is_throttled = is_guess && counted.is_over_limit;
        if counted.is_to_be_recorded {
            self.record_failure(listener, from, &why.to_string(), is_throttled);
        }
        Err(if is_throttled { Denied::Throttled } else { Denied::Invalid(why) })
    }

    fn record_failure(
        &self,
        listener: ListenerKind,
        from: IpAddr,
        reason: &str,
        is_throttled: bool,
    ) {
        let listener = match listener {
            ListenerKind::Mcp => "mcp",
            ListenerKind::Admin => "admin",
        };
        let address = from.to_string();
        tracing::warn!(listener, address, is_throttled, "a login failed: {reason}");
        let detail = json!({
            "listener": listener,
            "address": address,
            "reason": reason,
            "throttled": is_throttled,
        });
        self.store.append_event(Event::now("login_failed", detail));
    }

    /// Checks that the credential is a token of the identity provider's, and that its audiences
    /// pass `is_accepted`.
    async fn verify_token(
        &self,
        gateway: &Gateway,
        credential: BearerCredential<'_>,
        is_accepted: impl Fn(&[String]) -> bool,
    ) -> Result<Arc<Verified>, Invalid> {
        let provider = gateway.principals.provider.as_ref().ok_or(Invalid::NotAToken)?;
        let is_current = |known: &Arc<Verified>| {
            known.token.provider == *provider && SystemTime::now() < known.token.expires
        };
        let known = self.tokens.get(&credential.digest).filter(is_current);
        let is_new = known.is_none();
        let verified = match known {
            Some(known) => known,
            None => Arc::new(Box::pin(self.verifier_for(provider).verify(credential.text)).await?),
        };
        if !is_accepted(&verified.audiences) {
            return Err(Invalid::Audience);
        }
        if is_new {
            if gateway.principals.provider_user(&verified.name, None).is_some() {
                Box::pin(self.note_user(Arc::clone(&verified))).await?;
            }
            self.tokens.insert(credential.digest, Arc::clone(&verified));
        }
        Ok(verified)
    }

    /// Makes this person the holder of their name, and notes their groups. Only accounts depend on
    /// that, so without those a store that is slow or away does not stop the caller here.
    async fn note_user(&self, user: Arc<Verified>) -> Result<(), Invalid> {
        let store = self.store.clone();
        let noting = tokio::spawn(async move {
            let person = Vouched {
                name: &user.name,
                issuer: &user.token.provider.issuer,
                application: format!("audience {}", user.audiences.join(" ")),
                subject: user.subject.as_deref(),
            };
            holders::claim(&store, person).await?;
            users::note_seen(&store, &user.name, user.token.groups.as_deref()).await
        });
        let config = &self.engine.snapshot().config;
        if config.namespaces.iter().any(|namespace| namespace.takes_own_accounts()) {
            return if matches!(noting.await, Ok(Ok(()))) { Ok(()) } else { Err(Invalid::NoStore) };
        }
        if let Ok(Ok(Err(error))) = tokio::time::timeout(NOTE_PATIENCE, noting).await {
            tracing::debug!("a user cannot be noted: {error}");
        }
        Ok(())
    }

    /// A verifier holds its provider's keys, so it is kept until a reload changes the provider.
    fn verifier_for(&self, provider: &Arc<Provider>) -> Arc<Verifier> {
        let mut held = self.verifier.lock();
        held.take_if(|old| old.provider != *provider);
        Arc::clone(held.get_or_insert_with(|| Arc::new(Verifier::new(Arc::clone(provider)))))
    }
}

fn warn_of_missing_claim(principal: &str, claim: &str) {
    tracing::warn!(
        principal,
        "a token has no claim `{claim}`, so any policy that restricts a group restricts its \
         caller; correct `groups_claim`, or set `groups_optional` in `[auth]`; if the caller has \
         too many groups for a token, have the provider send only those that matter here"
    );
}

fn identity_of(verified: &Verified) -> Identity {
    Identity { name: verified.name.clone(), proof: Proof::Token(Arc::clone(&verified.token)) }
}

fn reserved_name(verified: &Verified) -> Invalid {
    let claim = &verified.token.provider.principal_claim;
    Invalid::Claim(format!("{claim}: it names `local`, or a principal that has a key"))
}

/// What was sent as `Authorization: Bearer`.
pub fn bearer_text(headers: &HeaderMap) -> Option<&str> {
    bearer(headers).map(|credential| credential.text)
}

fn bearer(headers: &HeaderMap) -> Option<BearerCredential<'_>> {
    let (scheme, text) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let text = text.trim();
    scheme
        .eq_ignore_ascii_case("bearer")
        .then(|| BearerCredential { text, digest: Digest::of(text) })
}

/// Each proxy adds the address that it saw to `X-Forwarded-For`. So, from the end, the first
/// address that is not a known proxy's is the last that can be believed.
pub fn client_address(gateway: &Gateway, headers: &HeaderMap, peer: IpAddr) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").iter().rev();
    let forwarded = lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(','));
    let mut hops = [peer].into_iter().chain(forwarded.map_while(forwarded_address));
    let is_proxy = |hop: &IpAddr| gateway.network.proxies.iter().any(|range| range.contains(hop));
    hops.find(|hop| !is_proxy(hop)).unwrap_or(peer).to_canonical()
}

/// Some proxies add the port, as Azure's Application Gateway does, or bracket an IPv6 address.
fn forwarded_address(hop: &str) -> Option<IpAddr> {
    let hop = hop.trim();
    let bare = hop.strip_prefix('[').and_then(|hop| hop.strip_suffix(']')).unwrap_or(hop);
    let address = bare.parse().or_else(|_| hop.parse().map(|own: SocketAddr| own.ip()));
    address.ok().map(|address| address.to_canonical())
}
