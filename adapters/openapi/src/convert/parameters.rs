//! An operation's parameters as arguments.

use toolgate_wire::json::Tree;

use super::arguments::Argument;
use super::{Converter, SkipReason};
use crate::description::{elements_of, is_set, members_of, reference};
use crate::media::{self, MediaKind};
use crate::plan::{ArgumentLocation, RequestPlan, Scheme, Slot, Style};
use crate::prose;
use crate::request::template;
use crate::schema::{has_type, sample, strings};

/// No argument sets these: they frame the request, route it, authorize it or change its method.
const RESERVED_HEADERS: [&str; 22] = [
    "accept",
    "accept-encoding",
    "authorization",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "cookie",
    "expect",
    "forwarded",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-forwarded-host",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

pub struct Parameter<'a> {
    pub name: String,
    /// Its `in`, in lower case.
    pub location: String,
    pub node: &'a Tree,
}

impl<'a> Converter<'_, 'a> {
    /// The parameters of an operation and of its path. The operation's override the path's.
    pub(super) fn parameters(
        &self,
        path_item: &'a Tree,
        operation_node: &'a Tree,
    ) -> Result<Vec<Parameter<'a>>, SkipReason> {
        let mut all: Vec<Parameter<'a>> = Vec::new();
        for list in
            [path_item, operation_node].into_iter().filter_map(|node| node.get("parameters"))
        {
            for node in self.description.follow(list)?.elements() {
                let node = self.description.follow(node)?;
                let location =
                    self.description.text(node, "in").map(|text| text.trim().to_ascii_lowercase());
                let name = self
                    .description
                    .text(node, "name")
                    .or((location.as_deref() == Some("body")).then(|| "body".into()));
                let Some((name, location)) = name.map(|name| name.trim().to_owned()).zip(location)
                else {
                    if is_set(node, "required") {
                        return Err(SkipReason::NamelessParameter);
                    }
                    continue;
                };
                let is_same = |known: &Parameter<'_>| {
                    known.location == location
                        && (known.name == name
                            || (location == "header" && known.name.eq_ignore_ascii_case(&name)))
                };
                all.retain(|known| !is_same(known));
                all.push(Parameter { name, location, node });
            }
        }
        Ok(all)
    }

    /// The arguments for the parameters that are not part of the body, and one for each variable of
    /// the path that no parameter declares.
    pub(super) fn arguments(
        &mut self,
        parameters: &[Parameter<'a>],
        plan: &RequestPlan,
    ) -> Result<Vec<Argument>, SkipReason> {
        let variables = template::variables(&plan.path);
        let mut arguments = Vec::new();
        for parameter in parameters {
            let place = match &*parameter.location {
                "path" if variables.contains(&&*parameter.name) => ArgumentLocation::Path,
                "query" => ArgumentLocation::Query,
                "querystring" => ArgumentLocation::Querystring,
                "header" => ArgumentLocation::Header,
                "cookie" => ArgumentLocation::Cookie,
                "path" | "body" | "formdata" => continue,
                _ if !is_set(parameter.node, "required") => continue,
                other => return Err(SkipReason::Location(other.to_owned())),
            };
            if !self.is_reserved(place, &parameter.name, plan) {
                arguments.push(self.argument(parameter, place)?);
            }
        }
        for name in variables {
            if !arguments
                .iter()
                .any(|known| known.slot.place == ArgumentLocation::Path && known.name == name)
            {
                let slot = Slot { place: ArgumentLocation::Path, ..Slot::default() };
                arguments.push(Argument {
                    name: name.into(),
                    slot,
                    schema: Tree::object([("type", strings(["string", "number"]))]),
                    is_required: true,
                });
            }
        }
        Ok(arguments)
    }

    /// Whether the gateway supplies this parameter, so that it is not the model's to choose.
    fn is_reserved(&self, place: ArgumentLocation, name: &str, plan: &RequestPlan) -> bool {
        let is_same = |other: &str| other.eq_ignore_ascii_case(name);
        match place {
            ArgumentLocation::Header => {
                let Ok(header) = http::HeaderName::try_from(name) else { return true };
                let mut schemes = plan.security.iter().flat_map(|all| all.values());
                schemes.any(|scheme| matches!(scheme, Scheme::Header(key) if is_same(key)))
                    || RESERVED_HEADERS.contains(&header.as_str())
                    || header.as_str().starts_with("proxy-")
                    || self.api.headers.contains_key(&header)
                    || self.api.principals.common.sets_header(&header)
                    || self.api.idempotency_header.as_ref() == Some(&header)
            }
            ArgumentLocation::Query => {
                plan.is_credential(name)
                    || template::fixed_query_names(self.api, &plan.path).any(is_same)
            }
            ArgumentLocation::Cookie => {
                plan.is_credential(name) || template::fixed_cookie_names(self.api).any(is_same)
            }
            _ => false,
        }
    }

    pub(super) fn argument(
        &mut self,
        Parameter { name, node, .. }: &Parameter<'a>,
        place: ArgumentLocation,
    ) -> Result<Argument, SkipReason> {
        let content = members_of(node, "content").first();
        let content = content
            .map(|(media, about)| self.description.follow(about).map(|about| (media, about)))
            .transpose()?;
        // In Swagger a parameter is its own schema.
        let source = content.map_or(*node, |(_, about)| about).get("schema").unwrap_or(node);
        let mut schema = self.library.import(source);
        if let Some(words) = self.description.text(node, "description") {
            schema.set("description", Tree::string(&prose::tidy(&words)));
        }
        let typed =
            Tree::object(self.library.keyword(&schema, "type").map(|kind| ("type", kind.clone())));
        if let Some(example) = self.example(node).and_then(|example| sample(example, &typed)) {
            schema.set("examples", Tree::Array(vec![example]));
        }
        if is_set(node, "deprecated") {
            schema.set("deprecated", Tree::boolean(true));
        }
        // An empty list is written as nothing at all, so a required one needs an item.
        if place == ArgumentLocation::Query
            && is_set(node, "required")
            && content.is_none()
            && has_type(&typed, "array")
            && self.library.keyword(&schema, "minItems").is_none()
        {
            schema.set("minItems", Tree::Scalar("1".into()));
        }
        let slot = match content {
            Some((media, _)) if media::kind(media) == MediaKind::Form => {
                Slot::styled(place, None, None)
            }
            Some((media, _)) => Slot { place, media: Some(media.clone()), ..Slot::default() },
            None if std::ptr::eq(source, *node) => swagger_slot(node, place),
            None => slot(node, place),
        };
        Ok(Argument {
            name: name.clone(),
            slot,
            schema,
            is_required: place == ArgumentLocation::Path || is_set(node, "required"),
        })
    }

    fn example(&self, node: &'a Tree) -> Option<&'a Tree> {
        let named = members_of(node, "examples")
            .first()
            .and_then(|(_, example)| self.description.follow(example).ok());
        let named = named.and_then(|example| example.get("dataValue").or(example.get("value")));
        node.get("example")
            .or(named)
            .or(node.get("x-example"))
            .or(elements_of(node, "examples").first())
            .filter(|example| reference(example).is_none())
    }
}

/// The slot of a parameter, or of a field by its encoding. A style that its place cannot have is
/// ignored.
pub fn slot(node: &Tree, place: ArgumentLocation) -> Slot {
    let style = node.get("style").and_then(|style| serde_json::from_str(style.as_scalar()?).ok());
    let style = style.filter(|style| match place {
        ArgumentLocation::Path => matches!(style, Style::Simple | Style::Label | Style::Matrix),
        ArgumentLocation::Header => *style == Style::Simple,
        ArgumentLocation::Cookie => matches!(style, Style::Form | Style::Cookie),
        _ => matches!(
            style,
            Style::Form | Style::SpaceDelimited | Style::PipeDelimited | Style::DeepObject
        ),
    });
    let explode = node.get("explode").map(|_| is_set(node, "explode"));
    Slot { allow_reserved: is_set(node, "allowReserved"), ..Slot::styled(place, style, explode) }
}

fn swagger_slot(node: &Tree, place: ArgumentLocation) -> Slot {
    if !has_type(node, "array") {
        return Slot::styled(place, None, None);
    }
    let is_listed = matches!(place, ArgumentLocation::Query | ArgumentLocation::Field);
    match &*node.get("collectionFormat").and_then(Tree::as_str).unwrap_or_default() {
        "multi" if is_listed => Slot::styled(place, None, None),
        "ssv" => Slot::styled(place, Some(Style::SpaceDelimited), None),
        "tsv" => Slot::styled(place, Some(Style::TabDelimited), None),
        "pipes" => Slot::styled(place, Some(Style::PipeDelimited), None),
        _ => Slot::styled(place, None, Some(false)),
    }
}
