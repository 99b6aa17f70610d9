//! The account that a namespace takes at its upstream: a login, or a token that a person pastes.

use std::sync::Arc;

use http::Uri;

use crate::reader::types::Word;
use crate::reader::{Key, Table};
use crate::{CallerValue, Diagnostic, GrantType, HttpEndpoint, OAuth, UpstreamSource};

/// The `server` of a program, which has no address.
const PROGRAM: &str = "program";

#[derive(Debug, Clone)]
pub struct AccountSettings {
    pub kind: AccountKind,
    /// Where the credential is sent. One that was given for another server is never used.
    pub server: String,
    /// Each principal has an account of their own. The shared one then only lists the tools.
    pub per_principal: bool,
}

#[derive(Debug, Clone)]
pub enum AccountKind {
    Login {
        oauth: Arc<OAuth>,
        endpoint: HttpEndpoint,
    },
    PastedToken {
        /// The operator's words on where to get one.
        help: Option<String>,
    },
}

impl AccountSettings {
    /// `namespace` is the top table of the document that `source` was read from.
    pub(crate) fn of(
        source: &UpstreamSource,
        token_help: &Key<'_, Word>,
        namespace: Table<'_>,
    ) -> Option<Self> {
        let (endpoint, oauth) = match source {
            UpstreamSource::Mcp(mcp) => (mcp.http_endpoint().cloned(), mcp.oauth.as_ref()),
            UpstreamSource::OpenApi(api) => (api.endpoint(), api.oauth.as_ref()),
            UpstreamSource::Command(_) => (None, None),
            UpstreamSource::Unavailable(_) => return None,
        };
        let takes_token = source.per_principal()?.uses(CallerValue::PastedToken);
        let only_with = "goes only with `${principal:token}`";
        let help = token_help.only_if(takes_token, only_with, "use that, or remove this").read();
        let login = oauth.filter(|oauth| oauth.grant == GrantType::Login);
        if takes_token && login.is_some_and(|oauth| !oauth.is_implicit) {
            let problem = Diagnostic::error("`${principal:token}` cannot stand beside a login");
            namespace.report(problem.help("keep it, or the `oauth` table"));
        }
        let is_service = matches!(source, UpstreamSource::OpenApi(_));
        if is_service && endpoint.is_none() && (takes_token || login.is_some()) {
            let problem = Diagnostic::error("a service that takes accounts needs `base_url`");
            namespace.report(problem.help("add it, so that no description can redirect a token"));
        }

        let server = server_of(endpoint.as_ref());
        if takes_token {
            let kind = AccountKind::PastedToken { help };
            return Some(Self { kind, server, per_principal: true });
        }
        let oauth = Arc::clone(login?);
        let per_principal = oauth.per_principal;
        Some(Self {
            kind: AccountKind::Login { oauth, endpoint: endpoint? },
            server,
            per_principal,
        })
    }
}

/// The `server` of the accounts at `endpoint` or, without one, at a program.
pub(crate) fn server_of(endpoint: Option<&HttpEndpoint>) -> String {
    endpoint.map_or(PROGRAM.to_owned(), |endpoint| server_name(&endpoint.url))
}

/// `url` without its query, which may hold a credential, and without a slash after a bare host.
pub(crate) fn server_name(url: &Uri) -> String {
    let scheme = url.scheme_str().unwrap_or_default();
    let authority = url.authority().map(|own| own.as_str().to_lowercase()).unwrap_or_default();
    let path = if url.path() == "/" { "" } else { url.path() };
    format!("{scheme}://{authority}{path}")
}
