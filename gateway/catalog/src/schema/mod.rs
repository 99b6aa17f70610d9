//! Makes a definition safe to list, and compiles its input schema.
//!
//! Strict clients discard a server's whole list over one bad tool. Each such flaw is either
//! repaired in what is listed, or makes the tool [`Unusable`]. A repair that loses something is a
//! warning. Pins hold the upstream's own definition, and arguments are checked against all of its
//! constraints that can be read.

mod ajv;
mod aliases;
mod fields;
mod fixed;
mod flatten;
mod headers;
mod overflow;
mod repair;

use std::collections::BTreeMap;

pub use aliases::Aliases;
pub use fields::drop_mistyped_fields;
use toolgate_adapter::schema::{
    InvalidSchema, Validator, compile, compile_leniently, declare_required, has_unreadable_keyword,
    is_recursive, mend_references,
};
use toolgate_config::FixedArgument;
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
    pub aliases: Aliases,
}

/// Refuses an input schema of which a constraint would be lost. This is for a schema that the
/// operator has written and can correct, and that may be all that guards a program.
pub fn require_readable(definition: &Tree) -> Result<(), Unusable> {
    if let Some(schema) = definition.get("inputSchema")
        && has_unreadable_keyword(schema)
    {
        compile(schema)?;
    }
    Ok(())
}

/// Compiles the input schema of `definition`, and replaces it with the one to be listed.
pub fn prepare_input(
    definition: &mut Tree,
    fixed: &BTreeMap<String, FixedArgument>,
    may_mirror_headers: bool,
    warnings: &mut Vec<String>,
) -> Result<CompiledInput, Unusable> {
    let mut schema = repair::root(definition.get("inputSchema"));
    if !schema.is_object() {
        return Err(Unusable::NotAnObject);
    }
    let validator = compile_leniently(&mut schema, warnings)?;
    let param_headers = match headers::declared(&mut schema) {
        Ok(headers) => headers,
        // The specification has a Streamable HTTP client reject the tool, and no other client.
        Err(why) if may_mirror_headers => return Err(Unusable::Header(why)),
        Err(why) => {
            headers::remove(&mut schema);
            warnings.push(format!("an invalid `x-mcp-header` is left out: {why}"));
            Vec::new()
        }
    };
    let is_recursive = is_recursive(&mut schema);

    let was_flattened = flatten::root_combinators(&mut schema, warnings);
    repair::plain_object(&mut schema)?;
    repair::objects_as_subschemas(&mut schema);
    fixed::remove_from_schema(&mut schema, fixed, &validator, warnings);
    declare_required(&mut schema);
    let aliases = Aliases::assign(&mut schema);
    // A `$ref` may have pointed into what was flattened, taken out or renamed.
    if (was_flattened || !fixed.is_empty() || !aliases.is_empty()) && compile(&schema).is_err() {
        mend_references(&mut schema, &mut Vec::new());
        compile(&schema)?;
    }
    definition.set("inputSchema", schema);
    Ok(CompiledInput { validator, is_recursive, param_headers, aliases })
}

/// Clients compile every output schema as they list, so one that will not compile is left out.
/// Returns the validator for the upstream's own schema.
/// Also returns the schema as it was before it was widened, as JSON text.
pub fn prepare_output(
    definition: &mut Tree,
    warnings: &mut Vec<String>,
) -> Option<(Validator, String)> {
    let schema = definition.get_mut("outputSchema")?;
    let mut losses = Vec::new();
    let validator = compile_leniently(schema, &mut losses);
    repair::boolean_properties(schema);
    ajv::drop_objectionable(schema, &mut losses);
    warnings.extend(losses.iter().map(|loss| format!("in its output schema, {loss}")));
    let own = schema.compact();
    let has_references = own.contains("$ref");
    let mut problem = validator.as_ref().err().map(InvalidSchema::to_string);
    overflow::admit(schema);
    // That has moved the schema, which may have broken a reference.
    if problem.is_none() && has_references {
        problem = compile(schema).err().map(|error| error.to_string());
    }
    if let Some(why) = problem {
        definition.remove("outputSchema");
        warnings.push(format!("its output schema is left out: {why}"));
    }
    Some((validator.ok()?, own))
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
