//! Fills in a source's references to the caller: their name, the token that they have pasted, and a
//! token that the gateway signs for them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use toolgate_adapter::{Delegation, UpstreamError};
use toolgate_config::{
    CallerSettings, CallerValue, CallerValues, PerPrincipal, Program, Signing, secret_header,
};
use toolgate_core::Secrets;

use crate::{assertion, rejected};

/// How long a signed token is sent again. An upstream then gets it with most of its life left.
const REUSE: Duration = Duration::from_secs(60);
const MAX_CALLERS: u64 = 10_000;

/// One source's settings for its callers. Signing and preparing the redaction of a token cost more
/// than a call, so each caller's are remembered.
pub struct Personalizer {
    common: Arc<CallerSettings>,
    signing: Option<Signing>,
    /// By principal. `None` is the gateway itself.
    latest: moka::sync::Cache<Option<String>, Arc<Personalized>>,
}

/// What replaces the shared settings in one caller's requests.
pub struct Personalized {
    pub headers: HeaderMap,
    /// The tokens in the headers and variables, for taking them out of whatever echoes them.
    pub secrets: Secrets,
    env: Vec<(String, String)>,
    args: Vec<(usize, String)>,
    inputs: Inputs,
    made_at: SystemTime,
}

#[derive(PartialEq)]
struct Inputs {
    settings: Arc<CallerSettings>,
    pasted_token: Option<Arc<str>>,
    groups: Vec<String>,
}

impl Personalizer {
    pub fn new(source: &PerPrincipal) -> Self {
        Self {
            common: Arc::clone(&source.common),
            signing: source.signing.clone(),
            latest: moka::sync::Cache::builder()
                .max_capacity(MAX_CALLERS)
                .time_to_live(REUSE)
                .build(),
        }
    }

    pub fn for_caller(&self, caller: &Delegation) -> Result<Arc<Personalized>, UpstreamError> {
        let inputs = Inputs {
            settings: Arc::clone(&caller.settings),
            pasted_token: caller.pasted_token.clone(),
            groups: caller.groups.lock().clone(),
        };
        self.get(Some(&caller.principal), inputs, SystemTime::now())
    }

    /// For listing tools and for canaries. Without a `pasted_token`, what needs one is left out.
    pub fn for_gateway(
        &self,
        pasted_token: Option<Arc<str>>,
    ) -> Result<Arc<Personalized>, UpstreamError> {
        let inputs =
            Inputs { settings: Arc::clone(&self.common), pasted_token, groups: Vec::new() };
        self.get(None, inputs, SystemTime::now())
    }

    /// For a call, which has no `caller` if it is a canary. `None` if nothing differs for it.
    pub fn for_call(
        &self,
        caller: Option<&Delegation>,
    ) -> Result<Option<Arc<Personalized>>, UpstreamError> {
        match caller {
            Some(caller) if !caller.settings.is_empty() => self.for_caller(caller).map(Some),
            None if !self.common.is_empty() => self.for_gateway(None).map(Some),
            _ => Ok(None),
        }
    }

    fn get(
        &self,
        principal: Option<&str>,
        inputs: Inputs,
        now: SystemTime,
    ) -> Result<Arc<Personalized>, UpstreamError> {
        let key = principal.map(String::from);
        // By the wall clock, which a token's expiry follows even while the machine sleeps.
        let is_current = |known: &Arc<Personalized>| {
            known.inputs == inputs && now.duration_since(known.made_at).is_ok_and(|age| age < REUSE)
        };
        if let Some(known) = self.latest.get(&key).filter(is_current) {
            return Ok(known);
        }
        let made = Arc::new(self.make(principal, inputs, now)?);
        self.latest.insert(key, Arc::clone(&made));
        Ok(made)
    }

    fn make(
        &self,
        principal: Option<&str>,
        inputs: Inputs,
        now: SystemTime,
    ) -> Result<Personalized, UpstreamError> {
        let settings = &inputs.settings;
        let signed_token = match &self.signing {
            Some(signing) if settings.uses(CallerValue::SignedToken) => {
                Some(assertion::sign(signing, principal, &inputs.groups, now).map_err(rejected)?)
            }
            _ => None,
        };
        let values = CallerValues {
            principal,
            pasted_token: inputs.pasted_token.as_deref(),
            signed_token: signed_token.as_deref(),
        };
        let mut headers = HeaderMap::new();
        for (name, text) in &settings.headers {
            let Some(text) = text.fill(values) else { continue };
            let unusable = || rejected(format!("the header `{name}` cannot hold this token"));
            headers.insert(name, secret_header(&text).ok_or_else(unusable)?);
        }
        let env = settings.env.iter();
        let env = env.filter_map(|(name, text)| Some((name.clone(), text.fill(values)?))).collect();
        let args =
            settings.args.iter().map(|(at, text)| (*at, text.with_name(principal))).collect();
        let tokens = [values.pasted_token, values.signed_token].into_iter().flatten();
        let secrets = Secrets::everywhere(tokens.map(String::from).collect());
        Ok(Personalized { headers, secrets, env, args, inputs, made_at: now })
    }
}

impl Personalized {
    pub fn has_pasted_token(&self) -> bool {
        self.inputs.pasted_token.is_some()
    }

    pub fn apply_to(&self, program: &mut Program) {
        program.env.extend(self.env.iter().cloned());
        for (index, word) in &self.args {
            if let Some(argument) = program.args.get_mut(*index) {
                argument.clone_from(word);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use toolgate_config::{Document, DocumentKind, MemoryEnvironment, Purpose, parse};

    use super::*;

    #[test]
    fn a_signed_token_is_sent_for_a_minute_and_then_made_anew() {
        let gateway = format!("store.encryption_key = '{}'", "k".repeat(32));
        let namespace = "mcp.url = 'https://a.example'\nmcp.headers.X = '${principal:jwt}'";
        let documents = [
            Document::new(DocumentKind::Gateway, "main", &gateway),
            Document::new(DocumentKind::Namespace, "a", namespace),
        ];
        let config = parse(&documents, &MemoryEnvironment::new("/"), Purpose::Run).config;
        let source = config.namespace("a").unwrap().source.per_principal().unwrap();
        let personalizer = Personalizer::new(source);
        let began = SystemTime::now();
        let token_after = |seconds| {
            let settings = Arc::clone(&source.common);
            let inputs = Inputs { settings, pasted_token: None, groups: Vec::new() };
            let now = began + Duration::from_secs(seconds);
            personalizer.get(Some("ci"), inputs, now).unwrap().headers["x"].clone()
        };
        let first = token_after(0);
        assert_eq!(token_after(59), first);
        assert_ne!(token_after(60), first);
    }
}
