//! How a tool's arguments become a request. It is pinned with the tool, and calls are made from the
//! pinned copy, so nothing that a description says can redirect a call before it is approved.
//!
//! It is stored in `gateway.lock`: a change to how it is written turns every tool into drift.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub method: String,
    /// A template, perhaps with a query of its own.
    pub path: String,
    /// As the description has it. Absent where `base_url` takes its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<Server>,
    /// By argument. One that is not here is a field of the body, under its own name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub arguments: BTreeMap<String, Slot>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Body>,
    /// What is asked for, if not JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accept: Option<String>,
    /// Alternatives, each with the schemes that it needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub security: Vec<Requirement>,
}

pub type Requirement = BTreeMap<String, Scheme>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Server {
    pub url: String,
    /// Their defaults.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Slot {
    #[serde(rename = "in")]
    pub place: Place,
    /// On the wire, if that is not the argument's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// If it is not the usual one for its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub style: Option<Style>,
    /// If it is not the usual for its style.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explode: Option<bool>,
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

/// In the order in which they get to keep their names.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    /// The whole of it.
    Body,
    Path,
    Query,
    /// The whole of it.
    Querystring,
    /// Of the body.
    #[default]
    Field,
    Header,
    Cookie,
}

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
        /// For client credentials.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        token_url: Option<String>,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        scope: String,
    },
}

impl Plan {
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
            Place::Path | Place::Header => Style::Simple,
            _ => Style::Form,
        })
    }

    pub fn explodes(&self) -> bool {
        self.explode.unwrap_or(matches!(self.style(), Style::Form | Style::Cookie))
    }

    /// Says only what differs from the usual, so that spelling that out in a description is no change.
    /// A field is the exception: without a style, an object in it is written as JSON.
    pub fn styled(place: Place, style: Option<Style>, explode: Option<bool>) -> Self {
        let mut slot = Self { place, ..Self::default() };
        slot.style = match place {
            Place::Field => style.or(explode.map(|_| Style::Form)),
            _ => style.filter(|style| *style != slot.style()),
        };
        slot.explode = explode
            .filter(|explode| *explode != slot.explodes() && style != Some(Style::DeepObject));
        slot
    }
}
