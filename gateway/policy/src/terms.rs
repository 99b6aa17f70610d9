//! The terms on which an `ask` is answered: by whom, by how many, and how widely.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Who may answer an `ask`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Approver {
    /// The person at the client, or an operator.
    User,
    #[default]
    Operator,
}

impl Approver {
    pub const ALL: [Self; 2] = [Self::User, Self::Operator];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Operator => "operator",
        }
    }
}

/// The widest approval that may answer an `ask`, from the narrowest on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GrantLimit {
    Once,
    Run,
    /// Any that ends within this time.
    Time(Duration),
    #[default]
    Always,
}

/// What a rule demands of the approval that answers it.
///
/// It goes into the policy's hash, where a default adds nothing, and is stored with each request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApprovalTerms {
    pub approver: Approver,
    /// The groups whose members may approve. If there are none, any operator may.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub approvers: BTreeSet<String>,
    /// How many different people must approve.
    #[serde(skip_serializing_if = "is_one")]
    pub quorum: usize,
    /// `None` sets no limit in time, but keeps the approval of a rule that asks because of a
    /// call's arguments to those arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_grant: Option<GrantLimit>,
}

impl Default for ApprovalTerms {
    fn default() -> Self {
        Self {
            approver: Approver::default(),
            approvers: BTreeSet::new(),
            quorum: 1,
            max_grant: None,
        }
    }
}

impl ApprovalTerms {
    /// Whether only authenticated people other than the caller may approve.
    pub fn needs_authentication(&self) -> bool {
        !self.approvers.is_empty() || self.quorum > 1
    }

    /// Whether a member of `groups` is among the approvers.
    pub fn admits(&self, groups: &[String]) -> bool {
        self.approvers.is_empty() || self.names_any(groups)
    }

    pub fn names_any(&self, groups: &[String]) -> bool {
        groups.iter().any(|group| self.approvers.contains(group))
    }

    /// Whether any people who meet these terms meet `other` too.
    pub fn is_as_strict_as(&self, other: &Self) -> bool {
        let has_no_further_group = other.approvers.is_empty()
            || (!self.approvers.is_empty() && self.approvers.is_subset(&other.approvers));
        has_no_further_group && self.quorum >= other.quorum
    }
}

/// The terms of one rule that asks about a call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleTerms {
    pub rule: String,
    pub terms: ApprovalTerms,
    /// An approval covers only the arguments that were shown, however long it lasts.
    pub is_for_arguments: bool,
}

fn is_one(quorum: &usize) -> bool {
    *quorum == 1
}
