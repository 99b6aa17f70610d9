//! Notices that a principal's name has passed to another person.
//!
//! A name may be an address or a user name, which a company gives out again, and another provider
//! has names of its own. The new holder must not act with the accounts of the last. So the
//! provider's own id for each holder is kept, and what the last one left is removed when it changes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use toolgate_core::Event;
use toolgate_oauth::server::REVOCATION_DELAY;
use toolgate_store::{AuthRecord, Store, StoreError, Stored};

const MAX_APPLICATIONS: usize = 16;

#[derive(Serialize, Deserialize)]
struct Holder {
    issuer: String,
    /// The `sub` by application. Some providers give a person another for each.
    subjects: BTreeMap<String, String>,
}

impl AuthRecord for Holder {
    const KIND: &'static str = "holder";
    const IS_SECRET: bool = false;
}

/// Whom a provider has just vouched for.
pub struct Vouched<'a> {
    pub name: &'a str,
    pub issuer: &'a str,
    /// What `subject` was given for: a sign-on with one client, or a token for one audience.
    pub application: String,
    pub subject: Option<&'a str>,
}

/// Makes this person the holder of their name. Call it before they are let in.
pub async fn claim(store: &Store, person: Vouched<'_>) -> Result<(), StoreError> {
    let Vouched { name, issuer, application, subject } = person;
    let records = store.records::<Holder>();
    let mut known = records.get(name).await?.map(|stored| stored.value);
    let is_another = |holder: &mut Holder| {
        let subjects = holder.subjects.get(&application).zip(subject);
        holder.issuer != issuer || subjects.is_some_and(|(last, new)| last != new)
    };
    if known.take_if(is_another).is_some() {
        remove_what_was_left(store, name).await?;
    }
    let needs_no_write = |holder: &Holder| {
        let is_noted = subject.is_none() || holder.subjects.contains_key(&application);
        is_noted || holder.subjects.len() >= MAX_APPLICATIONS
    };
    if known.as_ref().is_some_and(needs_no_write) {
        return Ok(());
    }
    let mut subjects = known.map(|holder| holder.subjects).unwrap_or_default();
    subjects.extend(subject.map(|subject| (application, subject.to_owned())));
    let holder = Holder { issuer: issuer.to_owned(), subjects };
    records.put(&mut Stored::new(name, name, holder, None)).await
}

async fn remove_what_was_left(store: &Store, name: &str) -> Result<(), StoreError> {
    // The holder's own record goes in the last step, so after a failure this is done again.
    store.withdraw_approvals_of(name).await?;
    let removed = store.remove_records_of(name).await?;
    tracing::warn!(principal = name, "the name is now another person's, and starts afresh");
    let detail = json!({ "principal": name, "removed": removed });
    store.append_event(Event::now("name_reassigned", detail));
    // Replicas remember an account or a client's token for a moment.
    tokio::time::sleep(REVOCATION_DELAY).await;
    Ok(())
}
