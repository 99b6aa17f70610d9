//! An operation's parameters as arguments.

use toolgate_wire::json::Tree;

use super::arguments::Argument;
use super::{Converter, Skip};
use crate::description::{elements_of, is_set, members_of, reference};
use crate::plan::{Place, Plan, Scheme, Slot, Style};
use crate::request::template;
use crate::schema::{has_type, sample, strings};
use crate::{media, prose};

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
    /// In lower case.
    pub location: String,
    pub node: &'a Tree,
}

impl<'a> Converter<'_, 'a> {
    /// The operation's own take the place of its path's.
    pub(super) fn parameters(
        &self,
        item: &'a Tree,
        own: &'a Tree,
    ) -> Result<Vec<Parameter<'a>>, Skip> {
        let mut all: Vec<Parameter<'a>> = Vec::new();
        for list in [item, own].into_iter().filter_map(|node| node.get("parameters")) {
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
                        return Err(Skip::NamelessParameter);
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

    /// Those that are not part of the body, and one for each variable of the path that none declares.
    pub(super) fn arguments(
        &mut self,
        parameters: &[Parameter<'a>],
        plan: &Plan,
    ) -> Result<Vec<Argument>, Skip> {
        let variables = template::variables(&plan.path);
        let mut arguments = Vec::new();
        for parameter in parameters {
            let place = match &*parameter.location {
                "path" if variables.contains(&&*parameter.name) => Place::Path,
                "query" => Place::Query,
                "querystring" => Place::Querystring,
                "header" => Place::Header,
                "cookie" => Place::Cookie,
                "path" | "body" | "formdata" => continue,
                _ if !is_set(parameter.node, "required") => continue,
                other => return Err(Skip::Location(other.to_owned())),
            };
            if !self.is_withheld(place, &parameter.name, plan) {
                arguments.push(self.argument(parameter, place)?);
            }
        }
        for name in variables {
            if !arguments.iter().any(|known| known.slot.place == Place::Path && known.name == name)
            {
                let slot = Slot { place: Place::Path, ..Slot::default() };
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

    /// What the gateway supplies is not the model's to choose.
    fn is_withheld(&self, place: Place, name: &str, plan: &Plan) -> bool {
        let is_it = |other: &str| other.eq_ignore_ascii_case(name);
        let is_credential = match place {
            Place::Header => {
                let mut schemes = plan.security.iter().flat_map(|all| all.values());
                schemes.any(|scheme| matches!(scheme, Scheme::Header(key) if is_it(key)))
            }
            Place::Query | Place::Cookie => plan.is_credential(name),
            _ => false,
        };
        is_credential
            || match place {
                Place::Header => http::HeaderName::try_from(name).map_or(true, |name| {
                    RESERVED_HEADERS.contains(&name.as_str())
                        || name.as_str().starts_with("proxy-")
                        || self.api.headers.contains_key(&name)
                        || self.api.idempotency_header.as_ref() == Some(&name)
                }),
                Place::Query => template::fixed_query_names(self.api, &plan.path).any(is_it),
                Place::Cookie => template::fixed_cookie_names(self.api).any(is_it),
                _ => false,
            }
    }

    pub(super) fn argument(
        &mut self,
        Parameter { name, node, .. }: &Parameter<'a>,
        place: Place,
    ) -> Result<Argument, Skip> {
        let content = members_of(node, "content").first();
        let content = content
            .map(|(media, about)| self.description.follow(about).map(|about| (media, about)))
            .transpose()?;
        // In Swagger a parameter is its own schema.
        let source = content.map_or(*node, |(_, about)| about).get("schema").unwrap_or(node);
        let mut schema = self.library.adopt(source);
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
        // An empty list is written as nothing at all.
        if place == Place::Query
            && is_set(node, "required")
            && content.is_none()
            && has_type(&typed, "array")
            && self.library.keyword(&schema, "minItems").is_none()
        {
            schema.set("minItems", Tree::Scalar("1".into()));
        }
        let slot = match content {
            Some((media, _)) if media::kind(media) == media::Kind::Form => {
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
            is_required: place == Place::Path || is_set(node, "required"),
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

/// From a parameter, or from the encoding of a field. A style that its place cannot have is passed over.
pub fn slot(node: &Tree, place: Place) -> Slot {
    let style = node.get("style").and_then(|style| serde_json::from_str(style.as_scalar()?).ok());
    let style = style.filter(|style| match place {
        Place::Path => matches!(style, Style::Simple | Style::Label | Style::Matrix),
        Place::Header => *style == Style::Simple,
        Place::Cookie => matches!(style, Style::Form | Style::Cookie),
        _ => matches!(
            style,
            Style::Form | Style::SpaceDelimited | Style::PipeDelimited | Style::DeepObject
        ),
    });
    let explode = node.get("explode").map(|_| is_set(node, "explode"));
    Slot { allow_reserved: is_set(node, "allowReserved"), ..Slot::styled(place, style, explode) }
}

fn swagger_slot(node: &Tree, place: Place) -> Slot {
    if !has_type(node, "array") {
        return Slot::styled(place, None, None);
    }
    let is_listed = matches!(place, Place::Query | Place::Field);
    match &*node.get("collectionFormat").and_then(Tree::as_str).unwrap_or_default() {
        "multi" if is_listed => Slot::styled(place, None, None),
        "ssv" => Slot::styled(place, Some(Style::SpaceDelimited), None),
        "tsv" => Slot::styled(place, Some(Style::TabDelimited), None),
        "pipes" => Slot::styled(place, Some(Style::PipeDelimited), None),
        _ => Slot::styled(place, None, Some(false)),
    }
}
