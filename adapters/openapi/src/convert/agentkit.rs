//! `x-agentkit`: what a service tells agents about itself. An operation's values override its
//! path's, and those override the document's.

use std::borrow::Cow;

use toolgate_adapter::binding::Terms;
use toolgate_config::AgentkitLevel;
use toolgate_policy::Rate;
use toolgate_wire::json::Tree;

use super::SkipReason;
use crate::description::Description;

pub const KEY: &str = "x-agentkit";
const MAX_CATEGORY_CHARS: usize = 64;

pub struct AgentKit<'a> {
    pub marking: AgentkitLevel,
    /// The description that the operation or its path gives.
    pub description: Option<Cow<'a, str>>,
    pub requires_auth: bool,
    pub terms: Terms,
}

/// Reads the extension for one operation. A restriction that cannot be read skips the operation,
/// since ignoring it would fail open.
pub fn read<'a>(
    description: &Description<'a>,
    path_item: &'a Tree,
    operation_node: &'a Tree,
) -> Result<AgentKit<'a>, SkipReason> {
    let extension_of = |node: &'a Tree| -> Result<Option<&'a Tree>, SkipReason> {
        let Some(extension) = node.get(KEY) else { return Ok(None) };
        let extension = description.follow(extension)?;
        Ok((extension.as_bool() != Some(false)).then_some(extension))
    };
    let local = [extension_of(operation_node)?, extension_of(path_item)?];
    let global = extension_of(description.root)?;
    let written = |extension: &'a Tree, key| {
        description
            .member(extension, key)
            .map(|value| value.as_text().unwrap_or_else(|| value.compact().into()))
    };
    let local_value = |key| local.iter().flatten().find_map(|extension| written(extension, key));
    let value = |key| local_value(key).or_else(|| written(global?, key));

    let rate = value("rate_limit")
        .map(|text| text.parse::<Rate>().map_err(|()| SkipReason::Rate(text.into_owned())));
    let rate = rate.transpose()?.map(|rate| rate.to_string());
    let mut terms = Terms::default();
    if local_value("rate_limit").is_some() {
        terms.rate = rate;
    } else {
        terms.shared_rate = rate;
    }
    terms.category = value("category").map(|text| slug(&text)).filter(|name| !name.is_empty());
    let marking = if local.iter().any(Option::is_some) {
        AgentkitLevel::Operation
    } else if global.is_some() {
        AgentkitLevel::Document
    } else {
        AgentkitLevel::Nowhere
    };
    Ok(AgentKit {
        marking,
        description: local
            .iter()
            .flatten()
            .find_map(|extension| description.text(extension, "description")),
        requires_auth: value("requires_auth")
            .is_some_and(|text| !matches!(&*text.to_ascii_lowercase(), "false" | "no" | "none")),
        terms,
    })
}

/// A category as part of a label: in lower case, with `-` between its words.
fn slug(text: &str) -> String {
    let words = text
        .split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c))
        .filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-").to_lowercase().chars().take(MAX_CATEGORY_CHARS).collect()
}
