//! Finds `approvers` and a `quorum` that nobody could satisfy, as far as the files can tell.

use toolgate_config::{Account, Diagnostic, Gateway, Role, nearest};
use toolgate_policy::ApprovalTerms;

const ADD_KEY: &str = "give each person a key: `toolgate keys add NAME --role approver`";
const ADD_ROLE: &str = r#"give their group the role "approver", with `roles` in `[admin]`"#;

/// The problems with the `terms` of the rule `id`.
pub fn check(id: &str, terms: &ApprovalTerms, gateway: &Gateway) -> Vec<Diagnostic> {
    if !terms.needs_authentication() {
        return Vec::new();
    }
    let has_provider = gateway.principals.provider.is_some();
    let mut problems = if has_provider { Vec::new() } else { unknown_groups(id, terms, gateway) };
    if has_provider && may_be_met_by_groups(terms, gateway) {
        return problems;
    }
    let may_approve = |account: &&Account| {
        // The provider says which further groups one of its users is in.
        let is_providers =
            gateway.principals.provider_user(&account.principal.name, None).is_some();
        let has_key = !account.admin_keys.is_empty() || account.has_unread_keys;
        account.role >= Some(Role::Approver)
            && (is_providers || (has_key && terms.admits(&account.principal.groups)))
    };
    let people = gateway.principals.accounts().filter(may_approve).count();
    if people < terms.quorum {
        let message = match people {
            0 => format!("none of the approvers of `{id}` has the role to approve its calls"),
            _ => format!("`{id}` has a quorum of {}, but only {people} may approve", terms.quorum),
        };
        let help = if has_provider { ADD_ROLE } else { ADD_KEY };
        problems.push(Diagnostic::warning(message).help(help));
    }
    problems
}

fn unknown_groups(id: &str, terms: &ApprovalTerms, gateway: &Gateway) -> Vec<Diagnostic> {
    let known = Vec::from_iter(gateway.principals.all().flat_map(|principal| &principal.groups));
    let report = |group: &String| {
        let help = match nearest(group, known.iter().map(|name| name.as_str())) {
            Some(name) => format!("did you mean `{name}`?"),
            None => "`approvers` names groups, as in a principal's `groups`".to_owned(),
        };
        let message = format!("`{group}`, among the approvers of `{id}`, is no principal's group");
        Diagnostic::warning(message).help(help)
    };
    terms.approvers.iter().filter(|group| !known.contains(group)).map(report).collect()
}

/// Only the provider knows a group's members. Those of a group of approvers may be in any other
/// group too, which would be rash to assume of administrators.
fn may_be_met_by_groups(terms: &ApprovalTerms, gateway: &Gateway) -> bool {
    gateway.admin.roles.iter().any(|(group, role)| match role {
        Role::Viewer => false,
        Role::Approver => true,
        Role::Admin => terms.admits(std::slice::from_ref(group)),
    })
}
