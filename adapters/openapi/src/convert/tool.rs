//! One operation as a tool's definition.

use serde::Serialize;
use toolgate_adapter::binding;
use toolgate_config::AgentkitLevel;
use toolgate_wire::json::Tree;
use toolgate_wire::meta;

use super::agentkit::{self, AgentKit};
use super::arguments::{self, Argument};
use super::operations::DescribedOperation;
use super::{Converter, SkipReason, access};
use crate::description::is_set;
use crate::media::{self, MediaKind};
use crate::plan::{ArgumentLocation, RequestPlan, Slot};
use crate::request::template;
use crate::schema::{FittedSchema, fit, of_type, strings};
use crate::{auth, prose};

/// Claude Code cuts a tool's description at twice this.
const MAX_DESCRIPTION_BYTES: usize = 2000;
const MAX_ROUTE_BYTES: usize = 2000;

impl<'a> Converter<'_, 'a> {
    /// The definition of the operation's tool, as JSON text.
    pub(super) fn tool(
        &mut self,
        operation: &DescribedOperation<'a>,
    ) -> Result<String, SkipReason> {
        let (path_item, operation_node) = operation.nodes.clone()?;
        if !operation_node.is_object() {
            return Err(SkipReason::NoOperation);
        }
        let kit = agentkit::read(self.description, path_item, operation_node)?;
        if kit.marking < self.api.required_marking {
            return Err(SkipReason::Unmarked);
        }
        let mut plan = self.plan(operation, path_item, operation_node)?;
        if kit.requires_auth && !auth::is_provided(self.api, &plan.security) {
            return Err(SkipReason::NoCredential(auth::advice(&plan.security)));
        }
        let parameters = self.parameters(path_item, operation_node)?;
        let named = |place| {
            Vec::from_iter(parameters.iter().filter(|p| p.location == place).map(|p| &*p.name))
        };
        plan.path = template::with_braces(&plan.path, &named("path"));
        plan.path = template::without_declared(&plan.path, &named("query"));
        let mut arguments = self.arguments(&parameters, &plan)?;
        let additions = self.body(operation_node, &plan, &parameters, &mut arguments)?;
        plan.body = additions.body;
        plan.accept = self.responses.add(&operation.name, operation_node);

        let mut schema = input_schema(arguments, &mut plan);
        schema.set("additionalProperties", additions.others.unwrap_or(Tree::boolean(false)));
        let FittedSchema { listed, whole, notes } =
            fit(&self.library, &schema, additions.relations, &mut self.whole_allowance)
                .map_err(SkipReason::Unreadable)?;

        let mut for_gateway = Tree::object([(binding::REQUEST, tree(&plan))]);
        if kit.terms != binding::Terms::default() {
            for_gateway.set(binding::TERMS, tree(&kit.terms));
        }
        if !notes.is_empty() {
            for_gateway.set(binding::NOTES, strings(notes));
        }
        if let Some(whole) = &whole {
            for_gateway.set(binding::WHOLE_SCHEMA, Tree::string(whole));
        }
        let description =
            self.describe(operation, path_item, operation_node, &kit, additions.remark);
        let mut definition = Tree::object([
            ("name", Tree::string(&operation.name)),
            ("description", Tree::string(&description)),
            ("inputSchema", listed),
            ("annotations", hints(&plan.method)),
        ]);
        if let Some(category) = &kit.terms.category {
            definition.set("_meta", Tree::object([(meta::CATEGORY, Tree::string(category))]));
        }
        definition.set(binding::BINDING, for_gateway);
        Ok(definition.compact())
    }

    fn plan(
        &mut self,
        operation: &DescribedOperation<'a>,
        path_item: &'a Tree,
        operation_node: &'a Tree,
    ) -> Result<RequestPlan, SkipReason> {
        let method = http::Method::try_from(&*operation.method).ok();
        // CONNECT would open a tunnel, and TRACE would send the credentials back.
        if method.is_none()
            || ["CONNECT", "TRACE"].contains(&&*operation.method.to_ascii_uppercase())
        {
            return Err(SkipReason::Method);
        }
        let path = template::of_key(operation.path)
            .filter(|path| path.len() <= MAX_ROUTE_BYTES)
            .ok_or(SkipReason::Path)?;
        let mut server =
            access::server(self.description, &[operation_node, path_item, self.description.root]);
        if self.described_base.is_none() {
            self.described_base = server.as_ref().map(|server| server.url.clone());
        }
        if self.api.base_url.is_some() {
            server = None;
        }
        match template::base(self.api, server.as_ref()) {
            Ok(base) => _ = self.servers.insert(base.origin().ascii_serialization()),
            Err(error) => {
                self.no_server.get_or_insert_with(|| error.to_string());
                // A relative server is not pinned, so setting `base_url` to mend it is no drift.
                if matches!(error, template::NoServer::Relative) {
                    server = None;
                }
            }
        }
        Ok(RequestPlan {
            method: operation.method.clone(),
            path,
            server,
            security: self.security(operation_node),
            ..RequestPlan::default()
        })
    }

    fn describe(
        &self,
        operation: &DescribedOperation<'a>,
        path_item: &'a Tree,
        operation_node: &'a Tree,
        kit: &AgentKit<'a>,
        remark: Option<String>,
    ) -> String {
        let text = |node, key| self.description.text(node, key).map(|text| prose::tidy(&text));
        let written = [operation_node, path_item].into_iter().find_map(|node| {
            match (text(node, "summary"), text(node, "description")) {
                (Some(summary), Some(rest)) if !rest.starts_with(summary.trim_end_matches('.')) => {
                    Some(format!("{summary}\n\n{rest}"))
                }
                (summary, rest) => rest.or(summary),
            }
        });
        let general =
            || if kit.marking == AgentkitLevel::Nowhere { None } else { self.instructions() };
        let words = kit.description.as_deref().map(prose::tidy).or(written).or_else(general);
        let parts = [
            is_set(operation_node, "deprecated").then(|| "Deprecated.".to_owned()),
            words.map(|words| prose::shortened(&words, MAX_DESCRIPTION_BYTES)),
            remark.map(|remark| prose::shortened(&remark, 400)),
            Some(prose::shortened(&operation.route(), 400)),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join("\n\n")
    }
}

/// The tool's input schema. Also records in `plan` where each argument goes.
fn input_schema(arguments: Vec<Argument>, plan: &mut RequestPlan) -> Tree {
    let is_json =
        plan.body.as_ref().is_some_and(|body| media::kind(&body.media) == MediaKind::Json);
    let mut properties = Vec::new();
    let mut required = Vec::new();
    for (name, mut argument) in arguments::names(&arguments).into_iter().zip(arguments) {
        if name != argument.name && argument.slot.place != ArgumentLocation::Querystring {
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
        if argument.is_required {
            required.push(name.clone());
        }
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
