//! The credentials that a caller has at an upstream, and how they come by those that they lack.

use std::sync::Arc;

use tokio::task::spawn_blocking;
use toolgate_adapter::Delegation;
use toolgate_catalog::Endpoint;
use toolgate_config::{
    AccountKind, AccountSettings, CallerValue, GrantType, Namespace, NoCredential,
};
use toolgate_core::{Code, Identity, Proof, Stage};
use toolgate_oauth::{AccountError, Accounts};
use toolgate_policy::Principal;
use toolgate_store::Store;
use toolgate_wire::text::shell_word;

use crate::call::{Failure, sentence};
use crate::engine::Engine;
use crate::notices::Recipient;
use crate::upstream::Owner;

/// What a link to connect an account is signed as.
const LINK_BODY: &str = "connect1";

/// Why a caller cannot use an upstream. It continues a sentence that begins with the upstream.
#[derive(Debug, thiserror::Error)]
pub enum Lack {
    #[error(transparent)]
    Entry(#[from] NoCredential),
    #[error("acts in each caller's own name, and needs you to sign in with a token")]
    Token,
    #[error("needs an account of yours, and you have not connected one")]
    Account,
    #[error("needs an account of yours, which cannot be looked up: {0}")]
    Store(#[from] AccountError),
}

/// How a caller connects an account.
pub enum WayToConnect {
    Link(String),
    /// The link's path, where the gateway does not know its own address.
    Path(String),
    /// A command, for a caller on the gateway's machine.
    Command(String),
}

impl WayToConnect {
    /// Continues "Tell the user to".
    pub fn instruction(&self) -> String {
        match self {
            Self::Link(link) => format!("open {link} in their browser"),
            Self::Path(path) => format!("open {path} at this gateway's address, in their browser"),
            Self::Command(command) => format!("run `{command}`"),
        }
    }
}

/// Whether `tag`, the `for` of a link to connect an account, was made for `principal`. The link
/// grants nothing: this only lets the page tell a person that it was meant for someone else.
pub fn is_link_for(store: &Store, tag: &str, principal: &str) -> bool {
    store.seal().open(tag, principal) == Some(LINK_BODY)
}

impl Engine {
    pub fn accounts(&self) -> &Accounts {
        &self.registry.accounts
    }

    /// Notes where the MCP listener is, for links in a gateway that has no `public_url`.
    pub fn set_own_address(&self, base_url: String) {
        self.own_address.get_or_init(|| base_url);
    }

    /// The caller's own credentials, where the upstream takes such.
    pub(crate) async fn delegation(
        &self,
        namespace: &Namespace,
        identity: &Identity,
        principal: &Principal,
    ) -> Result<Option<Arc<Delegation>>, Lack> {
        let Some((all, oauth)) = namespace.source.personal() else { return Ok(None) };
        let name = &identity.name;
        let settings = Arc::clone(all.of(name)?);
        let mut subject = None;
        if oauth.is_some_and(|oauth| oauth.grant == GrantType::Exchange) {
            subject = Some(Arc::clone(&identity.token().ok_or(Lack::Token)?.text));
        }
        let mut pasted_token = None;
        if let Some(account) = namespace.account().filter(|account| account.per_principal) {
            let AccountSettings { kind, server, .. } = account;
            match kind {
                AccountKind::Login { endpoint, .. } => {
                    let server = endpoint.url.to_string().parse().map_err(|_| Lack::Account)?;
                    let has_login = self.accounts().has_login(&namespace.name, &server, Some(name));
                    if !has_login.await? {
                        return Err(Lack::Account);
                    }
                }
                // An entry of `principals` may give this caller a token of the operator's.
                AccountKind::PastedToken { .. } if settings.uses(CallerValue::PastedToken) => {
                    let token = self.accounts().pasted_token(&namespace.name, server, Some(name));
                    pasted_token = Some(token.await?.ok_or(Lack::Account)?.into());
                }
                AccountKind::PastedToken { .. } => {}
            }
        }
        Ok(Some(Arc::new(Delegation {
            principal: name.clone(),
            settings,
            pasted_token,
            groups: principal.groups.clone().into(),
            subject: subject.into(),
        })))
    }

    pub(crate) fn way_to_connect(&self, identity: &Identity, namespace: &str) -> WayToConnect {
        let principal = &identity.name;
        if matches!(identity.proof, Proof::Process | Proof::None) {
            let name = shell_word(principal);
            return WayToConnect::Command(format!("toolgate login {namespace} --principal {name}"));
        }
        let tag = self.store.seal().close(LINK_BODY, principal);
        let path = format!("/account/connect/{namespace}?for={tag}");
        let snapshot = self.snapshot();
        let public_url = snapshot.config.gateway.network.base();
        match public_url.or(self.own_address.get().map(String::as_str)) {
            Some(base_url) => WayToConnect::Link(format!("{base_url}{path}")),
            None => WayToConnect::Path(path),
        }
    }

    /// The refusal of a call that needs an account. `cause` continues a sentence that begins with
    /// the upstream.
    pub(crate) fn account_required(
        &self,
        stage: Stage,
        identity: &Identity,
        namespace: &str,
        cause: impl std::fmt::Display,
    ) -> Failure {
        let message = format!(
            "The tool did not run. Upstream {namespace} {} To connect an account, tell the user \
             to {}. Then make the call again.",
            sentence(cause),
            self.way_to_connect(identity, namespace).instruction()
        );
        Failure::refused(stage, Code::AccountRequired, message)
    }

    /// Whether `namespace` has no tools for `identity` until an operator has had it listed.
    pub fn awaits_operator(&self, identity: &Identity, namespace: &str) -> bool {
        let snapshot = self.snapshot();
        let upstream = snapshot.upstreams.iter().find(|own| own.namespace.name == namespace);
        upstream.is_some_and(|own| {
            snapshot.is_unlisted(own) && !snapshot.takes_pins_from(own, identity)
        })
    }

    /// Lists over the caller's own connection, and pins, each server that takes its first pins from
    /// this caller.
    pub async fn list_as(&self, identity: &Identity, endpoint: &Endpoint) {
        let snapshot = self.snapshot();
        if !snapshot.upstreams.iter().any(|upstream| snapshot.is_unlisted(upstream)) {
            return;
        }
        // Whatever fails here fails again for the caller's next call, which says why.
        let Ok(suspensions) = self.suspensions.seen_by(identity).await else { return };
        let principals = &snapshot.config.gateway.principals;
        let Some(principal) = principals.resolve(identity) else { return };
        let recipient = Recipient::new(self, &snapshot, identity, endpoint, &suspensions);
        let holder = principals.pool_holder(identity);
        for (namespace, upstream) in Vec::from_iter(recipient.unlisted()) {
            if let Ok(delegation) = self.delegation(namespace, identity, &principal).await
                && let Some(owner) = Owner::at(upstream, principals, identity, None, "")
                && let Ok(permit) =
                    self.registry.instance(upstream, owner, &holder, delegation.as_ref())
                && let Some(Ok(live)) =
                    self.abort_calls.run_until_cancelled(permit.upstream().live()).await
            {
                let registry = Arc::clone(&self.registry);
                let namespace = Arc::clone(&upstream.namespace);
                let pin = move || registry.pin_from_caller(&namespace, &live.listing.listing);
                let _ = spawn_blocking(pin).await;
            }
        }
    }
}
