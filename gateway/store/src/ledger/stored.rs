//! From the columns of an entry back to the call or the event that it is about.

use toolgate_core::{CallRecord, CallState, Code, Event, from_micros};

use crate::error::{Result, StoreError};

/// A call's latest entry, with the arguments from its first.
pub struct StoredCall {
    pub id: String,
    pub started_at: i64,
    pub run: String,
    pub step: i64,
    pub principal: String,
    pub client: Option<String>,
    pub tool: String,
    pub state: String,
    pub code: Option<String>,
    pub detail: String,
    pub arguments: Option<String>,
}

pub struct StoredEvent {
    pub id: String,
    pub at: i64,
    pub name: String,
    pub detail: String,
}

impl StoredCall {
    pub fn parse(self) -> Result<CallRecord> {
        let unreadable = || StoreError::Unreadable(self.id.clone());
        let state = CallState::parse(&self.state).ok_or_else(unreadable)?;
        let detail = serde_json::from_str(&self.detail).map_err(|_| unreadable())?;
        Ok(CallRecord {
            id: self.id,
            started_at: from_micros(self.started_at),
            run: self.run,
            run_is_implicit: false,
            step: Some(self.step),
            principal: self.principal,
            client: self.client,
            tool: self.tool,
            state,
            code: self.code.as_deref().map(Code::from_stored),
            arguments: self.arguments,
            detail,
            result: None,
        })
    }
}

impl StoredEvent {
    pub fn parse(self) -> Result<Event> {
        let detail = serde_json::from_str(&self.detail)
            .map_err(|_| StoreError::Malformed(format!("the event {}", self.id)))?;
        Ok(Event { id: self.id, at: from_micros(self.at), name: self.name, detail })
    }
}
