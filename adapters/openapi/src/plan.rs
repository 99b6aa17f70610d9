//! How a tool's arguments become a request. It is pinned with the tool, and calls are made from the
//! pinned copy, so nothing that a description says can redirect a call before it is approved.
//!
//! It is stored in `gateway.lock`: a change to how it is written turns every tool into drift.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestPlan {
    pub method: String,
    /// The path's template, perhaps with a query of its own.
    pub path: String,
    /// The server as the description has it. Absent where `base_url` takes its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<ServerTemplate>,
    /// Where each argument goes. One that is not here is a field of the body, under its own name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub arguments: BTreeMap<String, Slot>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Body>,
    /// The media type to ask for, if not JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accept: Option<String>,
    /// Alternatives, each with the schemes that it needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub security: Vec<Requirement>,
}

/// A Security Requirement Object: the schemes that are needed together, by name.
pub type Requirement = BTreeMap<String, Scheme>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerTemplate {
    pub url: String,
    /// The default of each variable in `url`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
}

/// Where one argument goes in a request, and how it is written there.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Slot {
    #[serde(rename = "in")]
    pub place: ArgumentLocation,
    /// The name in the request, if that is not the argument's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The style, if it is not the default for its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub style: Option<Style>,
    /// Whether it explodes, if that is not the default for its style.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explode: Option<bool>,
    /// Reserved characters are not encoded. In a path, the value may therefore span segments.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_reserved: bool,
    /// It is written in this media type, and not in a style.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub media: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_file: bool,
    /// The members of a whole multipart body that are files.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub files: BTreeSet<String>,
}

/// A part of a request. Of arguments with one name, the one in the earliest place keeps it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ArgumentLocation {
    /// The whole body.
    Body,
    Path,
    Query,
    /// The whole query string.
    Querystring,
    /// One field of the body.
    #[default]
    Field,
    Header,
    Cookie,
}

/// OpenAPI's `style` of a parameter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    /// Swagger's `tsv`.
    TabDelimited,
    DeepObject,
    Cookie,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Body {
    pub media: String,
    /// It is sent even with no field in it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub always: bool,
}

/// A security scheme. For an API key, it holds the name of the header, parameter or cookie.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scheme {
    Basic,
    Bearer,
    Header(String),
    Query(String),
    Cookie(String),
    /// Another scheme of the `Authorization` header.
    Http(String),
    #[serde(rename = "oauth")]
    OAuth {
        /// The token endpoint of the client credentials flow.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        token_url: Option<String>,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        scope: String,
    },
}

impl RequestPlan {
    /// The parameters that a service may take for one of its credentials.
    pub fn credential_names(&self) -> impl Iterator<Item = &str> {
        self.security.iter().flat_map(|all| all.values()).filter_map(|scheme| match scheme {
            Scheme::Query(name) | Scheme::Cookie(name) => Some(name.as_str()),
            Scheme::Bearer | Scheme::OAuth { .. } => Some("access_token"),
            _ => None,
        })
    }

    pub fn is_credential(&self, parameter: &str) -> bool {
        self.credential_names().any(|name| name.eq_ignore_ascii_case(parameter))
    }
}

impl Slot {
    pub fn style(&self) -> Style {
        self.style.unwrap_or(match self.place {
            ArgumentLocation::Path | ArgumentLocation::Header => Style::Simple,
            _ => Style::Form,
        })
    }

    pub fn explodes(&self) -> bool {
        self.explode.unwrap_or(matches!(self.style(), Style::Form | Style::Cookie))
    }

    /// A slot that records only what differs from the defaults, so that spelling one out in a
    /// description is no drift. A field is the exception: without a style, an object in it is
    /// written as JSON.
    pub fn styled(place: ArgumentLocation, style: Option<Style>, explode: Option<bool>) -> Self {
        let mut slot = Self { place, ..Self::default() };
        slot.style = match place {
            ArgumentLocation::Field => style.or(explode.map(|_| Style::Form)),
            _ => style.filter(|style| *style != slot.style()),
        };
        slot.explode = explode
            .filter(|explode| *explode != slot.explodes() && style != Some(Style::DeepObject));
        slot
    }
}
