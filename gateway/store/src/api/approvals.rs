//! Requests for approval, and the rulings on them.

use std::time::Duration;

use crate::{Approval, ApprovalRequest, Durability, Ruling, Store, StoreError};

/// What [`Store::request_approval`] found or did.
#[derive(Debug)]
pub enum RequestOutcome {
    /// A ruling applies to the call, or its request was open already.
    Found(Approval),
    Opened(Approval),
    /// The principal has too many requests open.
    TooMany,
}

#[derive(Debug)]
pub struct ListedApproval {
    pub approval: Approval,
    /// JSON text.
    pub arguments: String,
}

/// Who rules on a request.
#[derive(Debug, Clone)]
pub struct Decider {
    pub name: String,
    /// The ruling counts as that of the caller's own user, who cannot answer for an operator.
    pub is_user: bool,
}

/// Why a ruling was not stored.
#[derive(Debug, PartialEq, Eq)]
pub enum RulingRefusal {
    /// There is none with this id, or it has expired.
    NoRequest,
    AlreadyDecided {
        by: String,
    },
    /// A user cannot answer this request.
    NeedsOperator,
}

impl Store {
    /// The ruling that applies to this call, or else its open request, which is opened if need be.
    pub async fn request_approval(
        &self,
        request: &ApprovalRequest,
        arguments: String,
        lifetime: Duration,
    ) -> Result<RequestOutcome, StoreError> {
        let request = request.clone();
        let found = self.governance.update(Durability::Written, move |tables| {
            if let Some(approval) = tables.approval_for(&request)? {
                return Ok(RequestOutcome::Found(approval));
            }
            let opened = tables.request_approval(&request, &arguments, lifetime)?;
            Ok(opened.map_or(RequestOutcome::TooMany, RequestOutcome::Opened))
        });
        found.await
    }

    /// The ruling that applies to this call, or else its open request.
    pub async fn approval_for(
        &self,
        request: &ApprovalRequest,
    ) -> Result<Option<Approval>, StoreError> {
        let request = request.clone();
        self.governance.read(move |tables| tables.approval_for(&request)).await
    }

    /// The request with this id, whatever its state, unless it has expired.
    pub async fn approval(&self, id: &str) -> Result<Option<Approval>, StoreError> {
        let id = id.to_owned();
        self.governance.read(move |tables| tables.approval(&id)).await
    }

    /// A page of the open requests, and with `all` of the rulings in force too, oldest first. It
    /// begins past `after`, holds at most about 1 MiB beyond its first item, and is empty at the end.
    pub async fn approvals(
        &self,
        all: bool,
        after: Option<&Approval>,
    ) -> Result<Vec<ListedApproval>, StoreError> {
        let after = after.map(|last| (last.requested_at, last.id.clone()));
        let page = self.governance.read(move |tables| {
            let (mut page, mut bytes) = (Vec::new(), 0);
            tables.each_approval(all, |approval, arguments| {
                if bytes < 1 << 20 && Some((approval.requested_at, approval.id.clone())) > after {
                    bytes += arguments.len() + 1024;
                    page.push(ListedApproval { approval, arguments: arguments.to_owned() });
                }
            })?;
            Ok(page)
        });
        page.await
    }

    pub async fn count_open_approvals(&self) -> Result<i64, StoreError> {
        self.governance.read(|tables| tables.open_approvals()).await
    }

    /// Rules on an open request, for `lifetime` from now, and records that in the ledger. An
    /// operator may also reject one whose approval is still in force.
    pub async fn decide_approval(
        &self,
        id: &str,
        ruling: Ruling,
        lifetime: Duration,
        decider: Decider,
    ) -> Result<Result<Approval, RulingRefusal>, StoreError> {
        let id = id.to_owned();
        let ruled = self.governance.write(Durability::Synced, move |tables| {
            let Some(found) = tables.approval(&id)? else {
                return Ok(Err(RulingRefusal::NoRequest));
            };
            let ruled = tables.rule(&id, ruling, &decider.name, decider.is_user, lifetime)?;
            Ok(ruled.ok_or(match found.decided_by {
                Some(by) => RulingRefusal::AlreadyDecided { by },
                None if decider.is_user => RulingRefusal::NeedsOperator,
                None => RulingRefusal::NoRequest,
            }))
        });
        Ok(ruled.await?.inspect(|approval| self.append_event(approval.event())))
    }

    /// Uses up a rejection, which answers one call. The same call after that opens a new request.
    pub async fn use_up_rejection(&self, rejection: &Approval) -> Result<(), StoreError> {
        let rejection = rejection.clone();
        let spend = move |tables: &crate::Tables<'_>| tables.spend(&rejection).map(drop);
        self.governance.update(Durability::Written, spend).await
    }
}
