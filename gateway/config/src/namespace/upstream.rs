//! Where a namespace's tools come from: exactly one of `[mcp]`, `[openapi]` and `[command]`.

use std::sync::Arc;

use toolgate_policy::Trust;

use crate::namespace::command::CommandKeys;
use crate::namespace::mcp::McpKeys;
use crate::namespace::openapi::OpenApiKeys;
use crate::reader::{Field, keys};
use crate::{
    Commands, Gateway, Mcp, McpTransport, OAuth, OpenApi, PerPrincipal, Sandbox, ToolRule,
};

pub const UNDER_MCP: &str = "put it under an `[mcp]` line";

keys! {
    pub struct UpstreamKeys<'a> {
        mcp: McpKeys<'a>,
        openapi: OpenApiKeys<'a>,
        command: CommandKeys<'a>,
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum UpstreamSource {
    Mcp(Box<Mcp>),
    OpenApi(Arc<OpenApi>),
    Command(Arc<Commands>),
    /// The namespace cannot start in this environment, for the reason given.
    Unavailable(String),
}

impl UpstreamSource {
    /// If callers differ to the source: their settings, and the OAuth client if it gets a token for
    /// each caller.
    pub fn personal(&self) -> Option<(&PerPrincipal, Option<&OAuth>)> {
        let settings = self.per_principal()?;
        let oauth = match self {
            Self::Mcp(mcp) => mcp.oauth.as_deref(),
            Self::OpenApi(api) => api.oauth.as_deref(),
            Self::Command(_) | Self::Unavailable(_) => None,
        };
        let oauth = oauth.filter(|oauth| oauth.is_personal());
        (!settings.is_empty() || oauth.is_some()).then_some((settings, oauth))
    }

    pub fn per_principal(&self) -> Option<&PerPrincipal> {
        match self {
            Self::Mcp(mcp) => Some(&mcp.principals),
            Self::OpenApi(api) => Some(&api.principals),
            Self::Command(commands) => Some(&commands.principals),
            Self::Unavailable(_) => None,
        }
    }

    pub(crate) fn starts_programs(&self) -> bool {
        match self {
            Self::Mcp(mcp) => matches!(mcp.endpoint, McpTransport::Stdio(_)),
            Self::Command(_) => true,
            Self::OpenApi(_) | Self::Unavailable(_) => false,
        }
    }

    /// Adds to `rules` what the source's own table says of single tools.
    pub(crate) fn read(
        keys: &UpstreamKeys<'_>,
        gateway: &Gateway,
        trust: Trust,
        sandbox: Option<Arc<Sandbox>>,
        rules: &mut Vec<ToolRule>,
    ) -> Option<Self> {
        let chosen = choose_table(keys)?;
        if chosen.key == keys.mcp.name() {
            Mcp::read(keys.mcp.read()?, gateway, trust, sandbox).map(Box::new).map(Self::Mcp)
        } else if chosen.key == keys.openapi.name() {
            OpenApi::read(keys.openapi.read()?, gateway).map(Arc::new).map(Self::OpenApi)
        } else {
            let commands = Commands::read(keys.command.read()?, gateway, sandbox, rules)?;
            Some(Self::Command(Arc::new(commands)))
        }
    }
}

/// The first source that is given. Any others are reported.
fn choose_table<'a>(keys: &UpstreamKeys<'a>) -> Option<Field<'a>> {
    let report_misplaced = |field: Field<'_>| {
        field.report_key(format!("`{}` does not belong here", field.key), UNDER_MCP);
    };
    let command = match keys.command.field() {
        // This is `[mcp]`'s `command`, written above that line.
        Some(field) if !field.value().is_table() => {
            report_misplaced(field);
            None
        }
        table => table,
    };
    let mut given = [keys.mcp.field(), keys.openapi.field(), command].into_iter().flatten();
    let first = given.next()?;
    for other in given {
        if other.value().is_table() {
            let message = format!("`{}` cannot stand beside `{}`", other.key, first.key);
            other.report_key(message, "give each a namespace of its own");
        } else {
            report_misplaced(other);
        }
    }
    Some(first)
}
