//! The consents that people have given to clients, and taking them back.
//!
//! A consent is for one client, one endpoint and one redirect URI, with its port. Any program can
//! send a published client's id, so a code must not go unasked to a port that the person has never
//! been shown.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::json;
use toolgate_core::Digest;
use toolgate_store::{AuthRecord, StoreError, Stored};

use super::grant::EndReason;
use super::{
    AuthorizationRequest, AuthorizationServer, Client, Grant, REVOCATION_DELAY, ServerSettings,
};

const MAX_CONSENTS_PER_PRINCIPAL: usize = 100;

#[derive(Serialize, Deserialize)]
struct Consent {
    client: Client,
    redirect_uri: String,
    given_at: SystemTime,
}

impl AuthRecord for Consent {
    const KIND: &'static str = "client_consent";
    // It holds no credential, but one that was planted in the database would get a code.
    const IS_SECRET: bool = true;
}

/// A client that is signed in as a person, or that could sign in without asking them.
pub struct AuthorizedClient {
    pub client: Client,
    /// Where its latest code went.
    pub redirect_uri: String,
    /// When it last signed in or refreshed.
    pub last_active: SystemTime,
    pub is_signed_in: bool,
}

impl AuthorizationServer {
    pub async fn has_consent(
        &self,
        principal: &str,
        request: &AuthorizationRequest,
    ) -> Result<bool, StoreError> {
        match self.store.records::<Consent>().get(&consent_id(principal, request)).await {
            // The person is asked again, and their answer replaces the record.
            Err(StoreError::UnknownKey(_) | StoreError::Malformed(_)) => Ok(false),
            other => Ok(other?.is_some()),
        }
    }

    /// A person's clients, the most recently active first.
    pub async fn clients_of(&self, principal: &str) -> Result<Vec<AuthorizedClient>, StoreError> {
        let consents = self.store.records::<Consent>().list(Some(principal)).await?;
        let grants = self.store.records::<Grant>().list(Some(principal)).await?;
        let consented = consents.into_iter().filter_map(|listed| {
            let Consent { client, redirect_uri, given_at } = listed.value.ok()?;
            Some(AuthorizedClient {
                client,
                redirect_uri,
                last_active: given_at,
                is_signed_in: false,
            })
        });
        let granted = grants.into_iter().filter_map(|listed| {
            let grant = listed.value.ok()?;
            Some(AuthorizedClient {
                last_active: grant.last_refreshed(),
                client: grant.client,
                redirect_uri: grant.redirect_uri,
                is_signed_in: true,
            })
        });
        let mut all = Vec::from_iter(consented.chain(granted));
        // Of a client's entries the last one is kept, which is its latest grant if it has any.
        all.sort_by_key(|entry| (entry.is_signed_in, entry.last_active));
        let by_key = BTreeMap::from_iter(all.into_iter().map(|own| (own.client.key.clone(), own)));
        let mut clients = Vec::from_iter(by_key.into_values());
        clients.sort_by_key(|entry| std::cmp::Reverse(entry.last_active));
        Ok(clients)
    }

    /// Takes back a person's consents to the client with this `key`, and ends its grants. It
    /// returns once that holds in every process.
    pub async fn revoke_client(&self, principal: &str, key: &str) -> Result<(), StoreError> {
        let consented = self.remove_where(principal, key, |own: Consent| own.client).await?;
        let granted = self.remove_where(principal, key, |own: Grant| own.client).await?;
        if let Some(client) = granted.or(consented) {
            self.record_end(principal, &client, EndReason::User);
            tokio::time::sleep(REVOCATION_DELAY).await;
        }
        Ok(())
    }

    pub(super) async fn remember_consent(
        &self,
        settings: &ServerSettings,
        principal: &str,
        request: &AuthorizationRequest,
    ) -> Result<(), StoreError> {
        let records = self.store.records::<Consent>();
        let mut older = records.list(Some(principal)).await?;
        older.sort_by_key(|listed| listed.value.as_ref().ok().map(|consent| consent.given_at));
        let excess = (older.len() + 1).saturating_sub(MAX_CONSENTS_PER_PRINCIPAL);
        for listed in older.iter().take(excess) {
            records.remove(&listed.id).await?;
        }
        let now = SystemTime::now();
        let consent = Consent {
            client: request.client.clone(),
            redirect_uri: request.callback.redirect_uri.clone(),
            given_at: now,
        };
        let id = consent_id(principal, request);
        let expires = now + settings.clients.idle_lifetime;
        records.put(&mut Stored::new(&id, principal, consent, Some(expires))).await
    }

    /// Removes a principal's records that are about the client with this `key`, and returns that
    /// client if there were any.
    async fn remove_where<T: AuthRecord>(
        &self,
        principal: &str,
        key: &str,
        client_of: fn(T) -> Client,
    ) -> Result<Option<Client>, StoreError> {
        let records = self.store.records::<T>();
        let mut found = None;
        for listed in records.list(Some(principal)).await? {
            if let Ok(client) = listed.value.map(client_of)
                && client.key == key
                && records.remove(&listed.id).await?
            {
                found = Some(client);
            }
        }
        Ok(found)
    }
}

fn consent_id(principal: &str, request: &AuthorizationRequest) -> String {
    let AuthorizationRequest { client, callback, endpoint, .. } = request;
    let parts = json!([principal, client.key, callback.redirect_uri, endpoint]);
    Digest::of(&parts.to_string()).hex()
}
