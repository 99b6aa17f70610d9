//! `x-agentkit`: what a service tells agents about itself. An operation's word beats its path's,
//! and that beats the document's.

use std::borrow::Cow;

use toolgate_catalog::binding::Terms;
use toolgate_config::Marking;
use toolgate_policy::Rate;
use toolgate_wire::json::Tree;

use super::Skip;
use crate::description::Description;

pub const KEY: &str = "x-agentkit";
const MAX_CATEGORY_CHARS: usize = 64;

pub struct AgentKit<'a> {
    pub marking: Marking,
    /// The operation's own.
    pub description: Option<Cow<'a, str>>,
    pub requires_auth: bool,
    pub terms: Terms,
}

/// What would restrict a tool and cannot be read skips it, since passing over that would fail open.
pub fn read<'a>(
    description: &Description<'a>,
    item: &'a Tree,
    own: &'a Tree,
) -> Result<AgentKit<'a>, Skip> {
    let at = |node: &'a Tree| node.get(KEY).map(|kit| description.follow(kit)).transpose();
    let switched_on = |kit: &&Tree| kit.as_bool() != Some(false);
    let near = [at(own)?, at(item)?].map(|kit| kit.filter(switched_on));
    let far = at(description.root)?.filter(switched_on);
    let near_text = |key| near.iter().flatten().find_map(|kit| description.text(kit, key));
    let written = |kit: &'a Tree, key| {
        description
            .member(kit, key)
            .map(|value| value.as_text().unwrap_or_else(|| value.compact().into()))
    };
    let near_value = |key| near.iter().flatten().find_map(|kit| written(kit, key));
    let value = |key| near_value(key).or_else(|| written(far?, key));

    let rate = value("rate_limit")
        .map(|text| text.parse::<Rate>().map_err(|()| Skip::Rate(text.into_owned())));
    let rate = rate.transpose()?.map(|rate| rate.to_string());
    let (rate, shared_rate) =
        if near_value("rate_limit").is_some() { (rate, None) } else { (None, rate) };
    let category = value("category").map(|text| {
        let words = text
            .split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c))
            .filter(|word| !word.is_empty());
        Vec::from_iter(words)
            .join("-")
            .to_lowercase()
            .chars()
            .take(MAX_CATEGORY_CHARS)
            .collect::<String>()
    });
    Ok(AgentKit {
        marking: match () {
            () if near.iter().any(Option::is_some) => Marking::Operation,
            () if far.is_some() => Marking::Document,
            () => Marking::Nowhere,
        },
        description: near_text("description"),
        requires_auth: value("requires_auth")
            .is_some_and(|text| !matches!(&*text.to_ascii_lowercase(), "false" | "no" | "none")),
        terms: Terms { category: category.filter(|name| !name.is_empty()), rate, shared_rate },
    })
}
