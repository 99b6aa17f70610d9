//! One pinned tool, compiled: all that a list or a call needs to know about it.

use std::sync::Arc;
use std::time::Duration;

use jsonschema::Validator;
use toolgate_config::Namespace;
use toolgate_policy::{Behaviour, Policy, ToolPolicy};
use toolgate_wire::Era;
use toolgate_wire::headers::ParamHeader;
use toolgate_wire::json::Tree;

use crate::facts::describe;
use crate::schema::{self, Unusable};
use crate::{Definition, canonical_name, listed_name};

#[derive(Debug)]
pub struct Tool {
    /// What clients call it.
    pub name: String,
    pub canonical_name: String,
    pub upstream_name: String,
    /// An index into the namespaces that the catalog was built from.
    pub namespace: usize,
    pub hash: Arc<str>,
    pub behaviour: Behaviour,
    pub policy: ToolPolicy,
    pub timeout: Duration,
    pub validator: Validator,
    pub has_recursive_schema: bool,
    pub param_headers: Vec<ParamHeader>,
    /// What was repaired in the listed definition, and what cannot be checked.
    pub warnings: Vec<String>,
    listed: String,
    /// Only where legacy clients need something else.
    listed_for_legacy: Option<String>,
}

impl Tool {
    pub(crate) fn compile(
        index: usize,
        namespace: &Namespace,
        policy: &Policy,
        upstream_name: &str,
        definition: &Definition,
    ) -> Result<Self, Unusable> {
        let name = listed_name(&namespace.prefix, upstream_name);
        let mut listed = definition.tree();
        listed.set("name", Tree::string(&name));
        let mut warnings = Vec::new();
        schema::drop_mistyped_fields(&mut listed, &mut warnings);
        let input = schema::prepare_input(&mut listed, &mut warnings)?;
        schema::prepare_output(&mut listed, &mut warnings);

        let (facts, behaviour) = describe(namespace, upstream_name, Some(definition));
        Ok(Self {
            name,
            canonical_name: canonical_name(&namespace.name, upstream_name),
            upstream_name: upstream_name.to_owned(),
            namespace: index,
            hash: Arc::clone(&definition.hash),
            behaviour,
            policy: ToolPolicy::new(policy, facts),
            timeout: namespace.settings_for(upstream_name).timeout.unwrap_or(namespace.timeout),
            validator: input.validator,
            has_recursive_schema: input.is_recursive,
            param_headers: input.param_headers,
            listed: listed.compact(),
            listed_for_legacy: schema::for_legacy(listed, &mut warnings).map(|tree| tree.compact()),
            warnings,
        })
    }

    /// The definition as a client of `era` gets it.
    pub fn json(&self, era: Era) -> &str {
        self.listed_for_legacy.as_ref().filter(|_| era == Era::Legacy).unwrap_or(&self.listed)
    }
}
