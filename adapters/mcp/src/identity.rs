//! In whose name a connection is made: one caller's, or the gateway's own.

use std::sync::Arc;

use toolgate_adapter::{Delegation, UpstreamError};
use toolgate_config::{CallerValue, Mcp};
use toolgate_oauth::{Accounts, Authorizer, Personalized, Personalizer};

pub struct Identity {
    pub authorizer: Option<Arc<Authorizer>>,
    /// The connection is made with an account that its caller has connected.
    pub has_own_account: bool,
    personalizer: Personalizer,
    /// `None` for the gateway's own connection.
    caller: Option<Arc<Delegation>>,
    /// Set if the gateway's own connection takes a pasted token.
    shared_token: Option<SharedToken>,
    /// Whether any header, variable or argument depends on whose connection it is.
    is_personalized: bool,
}

struct SharedToken {
    accounts: Accounts,
    namespace: String,
    server: String,
}

impl Identity {
    pub fn new(
        namespace: &str,
        settings: &Mcp,
        accounts: &Accounts,
        caller: Option<Arc<Delegation>>,
    ) -> Self {
        let login = settings.http_endpoint().zip(settings.oauth.clone());
        let authorizer = login.and_then(|(endpoint, oauth)| {
            Authorizer::new(accounts, namespace, endpoint, oauth, caller.clone()).ok()
        });
        let own = caller.as_ref().map_or(&settings.principals.common, |caller| &caller.settings);
        let takes_shared_token = caller.is_none() && own.uses(CallerValue::PastedToken);
        let shared_token = takes_shared_token.then(|| SharedToken {
            accounts: accounts.clone(),
            namespace: namespace.to_owned(),
            server: settings.account_server(),
        });
        let takes_own_logins = settings.oauth.as_ref().is_some_and(|oauth| oauth.per_principal);
        let has_own_account =
            caller.as_ref().is_some_and(|own| takes_own_logins || own.pasted_token.is_some());
        Self {
            authorizer,
            has_own_account,
            personalizer: Personalizer::new(&settings.principals),
            is_personalized: !own.is_empty(),
            shared_token,
            caller,
        }
    }

    pub fn takes_shared_token(&self) -> bool {
        self.shared_token.is_some()
    }

    /// A clause for a refusal that a login could cure.
    pub fn advice(&self) -> Option<String> {
        match &self.shared_token {
            Some(SharedToken { namespace, .. }) => {
                Some(format!("an operator can run `toolgate login {namespace}`, and paste a token"))
            }
            None => self.authorizer.as_ref()?.advice(),
        }
    }

    /// What replaces the shared settings now. A signed token expires, so ask for each request.
    pub async fn settings(&self) -> Result<Option<Arc<Personalized>>, UpstreamError> {
        if !self.is_personalized {
            return Ok(None);
        }
        if let Some(caller) = &self.caller {
            return self.personalizer.for_caller(caller).map(Some);
        }
        let mut token = None;
        if let Some(SharedToken { accounts, namespace, server }) = &self.shared_token {
            token = Box::pin(accounts.pasted_token(namespace, server, None)).await?;
        }
        self.personalizer.for_gateway(token.map(Into::into)).map(Some)
    }
}
