//! The gateway as the authorization server of MCP clients, in front of a mock provider.

mod clients;
mod consent;
mod refreshing;
pub mod scene;
mod tokens;
