//! What the large hosted providers need beyond the standards, told by the hosts of their endpoints.
//! Each of these defaults has a key, for the same provider at another host.

use url::Url;

const ENTRA_DOMAINS: [&str; 5] = [
    "login.microsoftonline.com",
    "login.microsoftonline.us",
    "login.partner.microsoftonline.cn",
    "login.chinacloudapi.cn",
    "ciamlogin.com",
];
/// Entra's code for a `resource` that is not the identifier of the scopes' application.
const ENTRA_WRONG_RESOURCE: &str = "AADSTS9010010";

pub fn is_entra(endpoint: &Url) -> bool {
    let is_under = |domain| {
        let subdomain = endpoint.host_str().and_then(|host| host.strip_suffix(domain));
        subdomain.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    ENTRA_DOMAINS.into_iter().any(is_under)
}

/// Whether `endpoint` is one that takes its audience from the scopes, and refuses most resources.
pub fn refuses_resource(endpoint: &Url) -> bool {
    is_entra(endpoint) && endpoint.path().contains("/v2.0/")
}

/// The parameters without which a login at this authorization endpoint gets no refresh token.
pub fn offline_params(page: &Url, scopes: &[String]) -> Vec<(&'static str, &'static str)> {
    if page.host_str() == Some("accounts.google.com") {
        return vec![("access_type", "offline"), ("prompt", "consent")];
    }
    // OpenID Connect Core, section 11. Entra does without, and would ask anew for a consent that
    // in many tenants only an administrator can give.
    if scopes.iter().any(|scope| scope == "offline_access") && !is_entra(page) {
        return vec![("prompt", "consent")];
    }
    Vec::new()
}

/// Whether this registration endpoint is Keycloak's, which gives a client its default scopes only
/// if the client names none.
pub fn drops_default_scopes(registration: &Url) -> bool {
    registration.path().ends_with("/clients-registrations/openid-connect")
}

/// The one scope by which Entra gives an application's own token for the API of `scopes`.
pub fn entra_application_scope(scopes: &[String]) -> String {
    let api = scopes.iter().find_map(|scope| scope.rsplit_once('/'));
    api.map_or_else(|| scopes.join(" "), |(api, _)| format!("{api}/.default"))
}

/// What to set, if a provider's refusal is known to be for want of a setting.
pub fn advice_for(refusal: &str) -> &'static str {
    if refusal.contains(ENTRA_WRONG_RESOURCE) || refusal.contains("invalid_target") {
        "; set `resource` to the name that the provider has for the service, or to `false`"
    } else if refusal.contains("AADSTS70003") {
        "; to exchange tokens at Microsoft Entra, set `on_behalf_of = true`"
    } else {
        ""
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        Url::parse(text).unwrap()
    }

    #[test]
    fn providers_are_told_by_their_whole_host() {
        assert!(refuses_resource(&url("https://login.microsoftonline.com/t/oauth2/v2.0/token")));
        assert!(refuses_resource(&url("https://shop.ciamlogin.com/t/oauth2/v2.0/token")));
        assert!(!refuses_resource(&url("https://login.microsoftonline.com/t/oauth2/token")));
        assert!(!is_entra(&url("https://notciamlogin.com/")));
        assert!(!is_entra(&url("https://login.microsoftonline.com.example.com/")));
    }

    #[test]
    fn each_provider_is_asked_for_a_refresh_token_in_its_own_way() {
        let offline = ["offline_access".to_owned()];
        let google = offline_params(&url("https://accounts.google.com/o/oauth2/v2/auth"), &[]);
        assert_eq!(google, [("access_type", "offline"), ("prompt", "consent")]);
        assert!(offline_params(&url("https://login.microsoftonline.com/t"), &offline).is_empty());
        assert_eq!(offline_params(&url("https://example.com"), &offline), [("prompt", "consent")]);
        assert!(offline_params(&url("https://example.com"), &[]).is_empty());
    }
}
