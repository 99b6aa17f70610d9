//! One operation as a tool's definition.

use serde::Serialize;
use toolgate_catalog::binding;
use toolgate_config::Marking;
use toolgate_wire::json::Tree;
use toolgate_wire::meta;

use super::agentkit::{self, AgentKit};
use super::arguments::{self, Argument};
use super::operations::Operation;
use super::{Converter, Skip, access};
use crate::description::is_set;
use crate::plan::{Place, Plan, Slot};
use crate::request::template;
use crate::schema::{Fitted, fit, of_type, strings};
use crate::{auth, media, prose};

/// Claude Code cuts one at twice this.
const MAX_DESCRIPTION_BYTES: usize = 2000;
const MAX_ROUTE_BYTES: usize = 2000;

impl<'a> Converter<'_, 'a> {
    pub(super) fn tool(&mut self, operation: &Operation<'a>) -> Result<String, Skip> {
        let (item, own) = operation.nodes.clone()?;
        if !own.is_object() {
            return Err(Skip::NoOperation);
        }
        let kit = agentkit::read(self.description, item, own)?;
        if kit.marking < self.api.required_marking {
            return Err(Skip::Unmarked);
        }
        let mut plan = self.plan(operation, item, own)?;
        if kit.requires_auth && !auth::is_provided(self.api, &plan.security) {
            return Err(Skip::NoCredential(auth::advice(&plan.security)));
        }
        let parameters = self.parameters(item, own)?;
        let named = |place| {
            Vec::from_iter(parameters.iter().filter(|p| p.location == place).map(|p| &*p.name))
        };
        plan.path = template::with_braces(&plan.path, &named("path"));
        plan.path = template::without_declared(&plan.path, &named("query"));
        let mut arguments = self.arguments(&parameters, &plan)?;
        let additions = self.body(own, &plan, &parameters, &mut arguments)?;
        plan.body = additions.body;
        plan.accept = self.responses.add(&operation.name, own);

        let mut schema = input_schema(arguments, &mut plan);
        schema.set("additionalProperties", additions.others.unwrap_or(Tree::boolean(false)));
        let Fitted { listed, whole, notes } =
            fit(&self.library, &schema, additions.relations, &mut self.whole_allowance)
                .map_err(Skip::Unreadable)?;

        let mut private = Tree::object([(binding::REQUEST, tree(&plan))]);
        let optional = [
            (binding::TERMS, (kit.terms != Default::default()).then(|| tree(&kit.terms))),
            (binding::NOTES, (!notes.is_empty()).then(|| strings(notes))),
            (binding::WHOLE_SCHEMA, whole.as_deref().map(Tree::string)),
        ];
        optional
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .for_each(|(key, value)| private.set(key, value));
        let mut definition = Tree::object([
            ("name", Tree::string(&operation.name)),
            (
                "description",
                Tree::string(&self.describe(operation, [own, item], &kit, additions.remark)),
            ),
            ("inputSchema", listed),
            ("annotations", hints(&plan.method)),
        ]);
        if let Some(category) = &kit.terms.category {
            definition.set("_meta", Tree::object([(meta::CATEGORY, Tree::string(category))]));
        }
        definition.set(binding::BINDING, private);
        Ok(definition.compact())
    }

    fn plan(
        &mut self,
        operation: &Operation<'a>,
        item: &'a Tree,
        own: &'a Tree,
    ) -> Result<Plan, Skip> {
        let method = http::Method::try_from(&*operation.method).ok();
        // One would open a tunnel, and the other send the credentials back.
        if method.is_none()
            || ["CONNECT", "TRACE"].contains(&&*operation.method.to_ascii_uppercase())
        {
            return Err(Skip::Method);
        }
        let path = template::of_key(operation.path)
            .filter(|path| path.len() <= MAX_ROUTE_BYTES)
            .ok_or(Skip::Path)?;
        let server = access::server(self.description, &[own, item, self.description.root]);
        self.described_base =
            self.described_base.take().or_else(|| server.as_ref().map(|server| server.url.clone()));
        let server = server.filter(|_| self.api.base_url.is_none());
        let found = template::base(self.api, server.as_ref());
        self.servers.extend(found.as_ref().ok().map(|base| base.origin().ascii_serialization()));
        self.no_server = self.no_server.take().or(found.as_ref().err().map(ToString::to_string));
        Ok(Plan {
            method: operation.method.clone(),
            path,
            // Setting `base_url` for want of a server is then no drift.
            server: server.filter(|_| !matches!(found, Err(template::NoServer::Relative))),
            security: self.security(own),
            ..Plan::default()
        })
    }

    fn describe(
        &self,
        operation: &Operation<'a>,
        nodes: [&'a Tree; 2],
        kit: &AgentKit<'a>,
        remark: Option<String>,
    ) -> String {
        let text = |node, key| self.description.text(node, key).map(|text| prose::tidy(&text));
        let written = nodes.into_iter().find_map(|node| {
            match (text(node, "summary"), text(node, "description")) {
                (Some(summary), Some(rest)) if !rest.starts_with(summary.trim_end_matches('.')) => {
                    Some(format!("{summary}\n\n{rest}"))
                }
                (summary, rest) => rest.or(summary),
            }
        });
        let general = || self.instructions().filter(|_| kit.marking != Marking::Nowhere);
        let words = kit.description.as_deref().map(prose::tidy).or(written).or_else(general);
        let [own, _] = nodes;
        let parts = [
            is_set(own, "deprecated").then(|| "Deprecated.".to_owned()),
            words.map(|words| prose::shortened(&words, MAX_DESCRIPTION_BYTES)),
            remark.map(|remark| prose::shortened(&remark, 400)),
            Some(prose::shortened(&operation.route(), 400)),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join("\n\n")
    }
}

/// Also notes in `plan` where each argument goes.
fn input_schema(arguments: Vec<Argument>, plan: &mut Plan) -> Tree {
    let is_json =
        plan.body.as_ref().is_some_and(|body| media::kind(&body.media) == media::Kind::Json);
    let (mut properties, mut required) = (Vec::new(), Vec::new());
    for (name, mut argument) in arguments::names(&arguments).into_iter().zip(arguments) {
        if name != argument.name && argument.slot.place != Place::Querystring {
            argument.remark(&format!(
                "(`{}` in the {})",
                argument.name,
                arguments::label(argument.slot.place)
            ));
            argument.slot.name = Some(argument.name);
        }
        if !is_json || argument.slot != Slot::default() {
            plan.arguments.insert(name.clone(), argument.slot);
        }
        required.extend(argument.is_required.then(|| name.clone()));
        properties.push((name, argument.schema));
    }
    let mut schema = of_type("object");
    schema.set("properties", Tree::Object(properties));
    schema.set("required", strings(required));
    schema
}

fn hints(method: &str) -> Tree {
    let is_read = matches!(method, "GET" | "HEAD" | "OPTIONS" | "QUERY");
    let hints = [
        ("readOnlyHint", Some(is_read)),
        ("destructiveHint", (!is_read).then_some(method == "DELETE")),
        ("idempotentHint", (!is_read).then_some(matches!(method, "PUT" | "DELETE"))),
    ];
    Tree::object(hints.into_iter().filter_map(|(key, hint)| Some((key, Tree::boolean(hint?)))))
}

fn tree(value: &impl Serialize) -> Tree {
    serde_json::to_string(value)
        .ok()
        .and_then(|json| Tree::parse(&json).ok())
        .unwrap_or(Tree::EMPTY_OBJECT)
}
