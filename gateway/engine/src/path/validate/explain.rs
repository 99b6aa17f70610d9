//! Says which field is wrong and why, briefly enough for a model to act on.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;
use toolgate_adapter::schema::{Validator, field_name};
use toolgate_wire::json::escape_step;
use toolgate_wire::text::excerpt;

use crate::call::sentence;

const MAX_SHOWN: usize = 8;
const MAX_ALTERNATIVES: usize = 4;
/// Past this many values, only the first error is looked for.
const MAX_VALUES: usize = 5000;
/// Under a recursive schema, the errors of alternatives multiply with each level.
const MAX_RECURSIVE_DEPTH: usize = 6;
const TOO_INTRICATE: &str =
    "The arguments do not fit the schema, and are too intricate to say where. Try simpler ones.";

/// The errors of invalid `arguments`, as far as they can be had at a bounded cost.
pub fn errors<'a>(
    validator: &'a Validator,
    is_recursive: bool,
    arguments: &'a Value,
) -> Vec<ValidationError<'a>> {
    match extent(arguments) {
        (values, depth)
            if is_recursive && (depth > MAX_RECURSIVE_DEPTH || values > MAX_VALUES / 10) =>
        {
            Vec::new()
        }
        (MAX_VALUES.., _) => validator.validate(arguments).err().into_iter().collect(),
        _ => validator.iter_errors(arguments).take(MAX_SHOWN + 1).collect(),
    }
}

/// How many values there are, and how deep they go.
fn extent(value: &Value) -> (usize, usize) {
    let children = value.as_array().into_iter().flatten();
    let children = children.chain(value.as_object().into_iter().flat_map(|object| object.values()));
    children
        .map(extent)
        .fold((1, 0), |(values, depth), (more, below)| (values + more, depth.max(below + 1)))
}

pub fn all(errors: &[ValidationError<'_>]) -> String {
    if errors.is_empty() {
        return TOO_INTRICATE.into();
    }
    let shown = errors.iter().take(MAX_SHOWN).map(|error| sentence(excerpt(&one(error, ""), 600)));
    let more = (errors.len() > MAX_SHOWN).then(|| "There are more problems.".to_owned());
    shown.chain(more).collect::<Vec<_>>().join(" ")
}

/// `parent` is the place that the sentence has named already.
fn one(error: &ValidationError<'_>, parent: &str) -> String {
    let pointer = error.instance_path().as_str();
    let why = match error.kind() {
        Kind::Required { property: Value::String(name) } => {
            let step = escape_step(name);
            return format!("`{}` is required", field_name(&format!("{pointer}/{step}")));
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let first_errors = context.iter().filter_map(|branch| branch.first());
            let reasons: Vec<_> =
                first_errors.take(MAX_ALTERNATIVES).map(|e| one(e, pointer)).collect();
            format!("none of the allowed forms fits ({})", reasons.join("; or "))
        }
        Kind::Enum { options } => format!("{} is not one of {options}", shown(error.instance())),
        _ => error.masked_with(shown(error.instance())).to_string(),
    };
    if pointer == parent { why } else { format!("`{}`: {why}", field_name(pointer)) }
}

/// A long value is described and never cut, as half a credential would escape redaction.
fn shown(value: &Value) -> String {
    match value {
        Value::Object(_) => "the object".into(),
        Value::Array(_) => "the array".into(),
        Value::String(text) if text.len() > 80 => "the string".into(),
        short => short.to_string(),
    }
}
