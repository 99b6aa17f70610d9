//! The keys that say who answers an `ask`, and how widely. Rules and checks share them.

use serde_json::Value;
use toolgate_policy::{ApprovalTerms, Approver, GrantLimit};

use crate::reader::types::{Count, NonEmptyList, OneOf, Time, string_schema};
use crate::reader::{Field, ValueType, keys};

const ONLY_FOR_ASK: &str = r#"goes only with `action = "ask"`"#;
const MAX_QUORUM: usize = 10;

keys! {
    pub struct TermsKeys<'a> {
        /// Who may answer an ask.
        approver: OneOf<Approver> = Approver::default(),
        /// The groups whose members may approve. They must be authenticated, and have the role
        /// approver or admin.
        approvers: NonEmptyList<GroupName>,
        /// How many different authenticated people must approve.
        quorum: Count<1, MAX_QUORUM> = 1,
        /// The widest approval that may answer an ask. Without it, what asks because of a call's
        /// arguments is approved for those arguments only.
        max_grant: GrantLimit,
    }
}

impl TermsKeys<'_> {
    /// Unless `may_ask`, giving any of the keys is an error.
    pub fn read(&self, may_ask: bool) -> ApprovalTerms {
        let approvers = self.approvers.only_if(may_ask, ONLY_FOR_ASK, "remove it").read();
        let terms = ApprovalTerms {
            approver: self.approver.only_if(may_ask, ONLY_FOR_ASK, "remove it").read(),
            approvers: approvers.into_iter().flatten().collect(),
            quorum: self.quorum.only_if(may_ask, ONLY_FOR_ASK, "remove it").read(),
            max_grant: self.max_grant.only_if(may_ask, ONLY_FOR_ASK, "remove it").read(),
        };
        if terms.approver == Approver::User && terms.needs_authentication() {
            let problem = r#"cannot be "user" beside `approvers` or `quorum`"#;
            self.approver.key.report(problem, "remove it, as a caller is never among those people");
            return ApprovalTerms { approver: Approver::Operator, ..terms };
        }
        terms
    }
}

/// A group's whole name. A provider's may have spaces in it.
pub struct GroupName;

impl ValueType<'_> for GroupName {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        let name = field.word()?;
        if name.is_empty() || name.starts_with('!') || name.contains('*') {
            return field.reject("takes no patterns", "write each group's whole name");
        }
        Some(name)
    }

    fn schema() -> Value {
        string_schema()
    }
}

impl ValueType<'_> for GrantLimit {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        match field.word()?.to_lowercase().as_str() {
            "once" => Some(Self::Once),
            "run" => Some(Self::Run),
            "always" => Some(Self::Always),
            time if time.starts_with(|c: char| c.is_ascii_digit()) => {
                field.read::<Time<1000, 30>>().map(Self::Time)
            }
            _ => {
                field.reject("is no limit", r#"write "once", "run", "always" or a time like "1h""#)
            }
        }
    }

    fn schema() -> Value {
        string_schema()
    }
}
