//! A run's input: trimmed, and then held to the contract's schema.

use toolgate_adapter::schema::{self, Validator};
use toolgate_config::Agent;
use toolgate_wire::json::{Tree, as_str, parse_strict, quote};
use toolgate_wire::text::excerpt;

/// `None` if the contract has no schema.
pub fn validator(agent: &Agent) -> Option<Result<Validator, String>> {
    let schema = Tree::parse(&agent.input_schema.as_ref()?.0.to_string()).ok()?;
    Some(schema::compile(&schema).map_err(|error| error.to_string()))
}

/// Returns the input as JSON text, or says what is wrong with it. Blocks.
pub fn prepare(agent: &Agent, json: &str) -> Result<String, String> {
    let unreadable =
        |error: &dyn std::fmt::Display| format!("The input is not JSON with one reading: {error}.");
    parse_strict(json).map_err(|error| unreadable(&error))?;
    let mut tree = Tree::parse(json).map_err(|error| unreadable(&error))?;
    trim(&mut tree);
    let json = tree.compact();
    let Some(validator) = validator(agent) else { return Ok(json) };
    let validator =
        validator.map_err(|why| format!("The agent's `input_schema` cannot be used: {why}."))?;
    let value = parse_strict(&json).map_err(|error| unreadable(&error))?;
    if !validator.is_affordable(&value) {
        return Err("The input is too intricate to check.".into());
    }
    validator.validate(&value).map_err(|error| {
        let path = error.instance_path().to_string();
        let at = if path.is_empty() { path } else { format!(" at {path}") };
        format!("The input does not fit the schema{at}: {}.", excerpt(&error.to_string(), 600))
    })?;
    Ok(json)
}

fn trim(tree: &mut Tree) {
    match tree {
        Tree::Object(members) => members.iter_mut().for_each(|(_, value)| trim(value)),
        Tree::Array(elements) => elements.iter_mut().for_each(trim),
        Tree::Scalar(json) => {
            if let Some(trimmed) =
                as_str(json).filter(|text| text.trim() != text).map(|text| quote(text.trim()))
            {
                *json = trimmed;
            }
        }
    }
}
