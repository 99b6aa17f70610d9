//! Makes a definition safe to list, and compiles its input schema.
//!
//! Strict clients discard a server's whole list over one bad tool. Each such flaw is either
//! repaired in what is listed, with a warning, or makes the tool [`Unusable`]. Pins hold the
//! upstream's own definition, and arguments are checked against its own constraints.

mod ajv;
mod fields;
mod fixed;
mod flatten;
mod headers;
mod overflow;
mod repair;

use std::collections::BTreeMap;

pub use fields::drop_mistyped_fields;
use serde_json::Value;
use toolgate_adapter::schema::{
    InvalidSchema, Validator, compile, compile_skipping_bad_patterns, is_recursive,
};
use toolgate_wire::headers::ParamHeader;
use toolgate_wire::json::Tree;

/// Why a tool cannot be listed.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("its input schema does not describe an object")]
    NotAnObject,
    #[error("its input schema cannot be used: {0}")]
    Invalid(#[from] InvalidSchema),
    #[error("its input schema has an invalid `x-mcp-header`: {0}")]
    Header(&'static str),
}

/// What a call needs from a tool's input schema.
pub struct CompiledInput {
    pub validator: Validator,
    pub is_recursive: bool,
    pub param_headers: Vec<ParamHeader>,
}

/// Compiles the input schema of `definition`, and replaces it with the one to be listed.
pub fn prepare_input(
    definition: &mut Tree,
    fixed: &BTreeMap<String, Value>,
    warnings: &mut Vec<String>,
) -> Result<CompiledInput, Unusable> {
    let given = definition.get("inputSchema").filter(|schema| !schema.is_null());
    let mut schema = given.cloned().unwrap_or(Tree::EMPTY_OBJECT);
    repair::require_object(&mut schema, warnings)?;
    repair::drop_null_keywords(&mut schema, warnings);
    let validator = compile_skipping_bad_patterns(&mut schema, warnings)?;
    let param_headers = headers::declared(&mut schema).map_err(Unusable::Header)?;
    let is_recursive = is_recursive(&mut schema);

    flatten::root_combinators(&mut schema, warnings);
    repair::boolean_properties(&mut schema, warnings);
    repair::arrays_without_items(&mut schema, warnings);
    repair::note_rejected_property_names(&schema, warnings);
    fixed::remove_from_schema(&mut schema, fixed, &validator, warnings);
    // A `$ref` may have pointed into what was flattened or taken out.
    if !warnings.is_empty() || !fixed.is_empty() {
        compile(&schema)?;
    }
    definition.set("inputSchema", schema);
    Ok(CompiledInput { validator, is_recursive, param_headers })
}

/// Clients compile every output schema as they list, so one that will not compile is left out.
/// Returns the validator for the upstream's own schema.
pub fn prepare_output(definition: &mut Tree, warnings: &mut Vec<String>) -> Option<Validator> {
    let schema = definition.get_mut("outputSchema")?;
    repair::boolean_properties(schema, warnings);
    let validator = compile(schema);
    let has_references = schema.compact().contains("$ref");
    let mut problem = match &validator {
        Ok(_) => ajv::objection(schema),
        Err(error) => Some(error.to_string()),
    };
    overflow::admit(schema);
    // That has moved the schema, which may have broken a reference.
    if problem.is_none() && has_references {
        problem = compile(schema).err().map(|error| error.to_string());
    }
    if let Some(why) = problem {
        definition.remove("outputSchema");
        warnings.push(format!("its output schema is left out: {why}"));
    }
    validator.ok()
}

/// The definition for legacy clients, if it differs: they accept only an object as output.
pub fn for_legacy(mut definition: Tree, warnings: &mut Vec<String>) -> Option<Tree> {
    let output = definition.remove("outputSchema")?;
    if output.get("type").and_then(Tree::as_str).as_deref() == Some("object") {
        return None;
    }
    warnings.push("its output schema is not an object's, so only 2026-07-28 clients get it".into());
    Some(definition)
}
