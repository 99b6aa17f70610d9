//! Arguments that the operator has fixed are not the model's to see or to choose.

use std::collections::BTreeMap;

use serde_json::Value;
use toolgate_adapter::schema::Validator;
use toolgate_config::{FixedArgument, nearest};
use toolgate_wire::json::Tree;

/// Removes the `fixed` arguments from the schema to be listed, and warns of any that do not fit it.
pub fn remove_from_schema(
    schema: &mut Tree,
    fixed: &BTreeMap<String, FixedArgument>,
    validator: &Validator,
    warnings: &mut Vec<String>,
) {
    for (name, value) in fixed {
        // A misspelt name would leave the real argument to the model.
        if schema.get_mut("properties").and_then(|properties| properties.remove(name)).is_none() {
            let known = schema.get("properties").map(Tree::members).unwrap_or_default();
            let hint = nearest(name, known.iter().map(|(known, _)| known.as_str()))
                .map(|known| format!("; did you mean `{known}`?"));
            let is_closed =
                schema.get("additionalProperties").and_then(Tree::as_bool) == Some(false);
            let outcome = if is_closed { ", so every call is refused" } else { "" };
            warnings.push(format!(
                "the fixed argument `{name}` is not in its schema{outcome}{}",
                hint.unwrap_or_default()
            ));
        }
        let is_misfit = |value: &Value| {
            let alone = Value::from_iter([(name.clone(), value.clone())]);
            validator.iter_errors(&alone).any(|error| !error.instance_path().as_str().is_empty())
        };
        if matches!(value, FixedArgument::Constant(value) if is_misfit(value)) {
            warnings.push(format!(
                "the fixed argument `{name}` does not fit its schema, so every call is refused"
            ));
        }
        if let Some(Tree::Array(required)) = schema.get_mut("required") {
            required.retain(|required| required.as_str().as_deref() != Some(name));
        }
    }
}
