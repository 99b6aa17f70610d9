//! Checks a successful response against its description.
//!
//! Response schemas are not pinned and never listed. A mismatch is only reported to the operator,
//! so a field that a service adds to its answers withholds no tool.

use std::collections::HashMap;

use jsonschema::error::ValidationErrorKind;
use serde_json::Value;
use toolgate_adapter::schema::UnlistedSchema;
use toolgate_core::cpu_bound;
use toolgate_core::memory::{MAX_RESULT_TREE_BYTES, tree_bytes};
use toolgate_wire::text::excerpt;

/// A larger body is not checked, as a parsed value takes many times the memory of its text.
const MAX_CHECKED_BYTES: usize = 4 << 20;

/// One successful response that an operation describes.
pub struct ExpectedResponse {
    /// Such as `200`, `2XX` or `DEFAULT`.
    pub status: String,
    /// The key of its schema among the properties of the shared schema.
    pub schema: Option<usize>,
    /// Every media type that it is described with is JSON.
    pub is_only_json: bool,
}

#[derive(Default)]
pub struct Conformance {
    /// By tool.
    expected: HashMap<String, Vec<ExpectedResponse>>,
    schema: Option<UnlistedSchema>,
}

impl Conformance {
    pub fn new(expected: HashMap<String, Vec<ExpectedResponse>>, schema: Option<String>) -> Self {
        Self { expected, schema: schema.map(UnlistedSchema::new) }
    }

    /// What the next check costs besides its response, as bytes of JSON. The first compiles the
    /// schema.
    pub fn overhead(&self) -> usize {
        self.schema.as_ref().map_or(0, UnlistedSchema::overhead)
    }

    /// The memory that it takes to check `body`.
    pub fn memory_for(body: &[u8]) -> usize {
        let size = || tree_size(&String::from_utf8_lossy(body)).unwrap_or(0);
        if body.len() > MAX_CHECKED_BYTES { 0 } else { cpu_bound(body.len(), size) }
    }

    /// How a response differs from its description, if it does. `json` is the body, if that is
    /// JSON.
    ///
    /// The message quotes nothing from the response, which is not redacted yet.
    pub fn problem(&self, tool: &str, status: u16, json: Option<&str>) -> Option<String> {
        let all = self.expected.get(tool).filter(|all| !all.is_empty())?;
        let described = [&status.to_string(), "2XX", "DEFAULT"]
            .into_iter()
            .find_map(|key| all.iter().find(|one| one.status == key));
        let Some(expected) = described else {
            return Some(format!("the status {status} is not described"));
        };
        let Some(json) = json else {
            return (expected.is_only_json && status != 204)
                .then(|| "it is not JSON, as it is described to be".into());
        };
        tree_size(json)?;
        let key = expected.schema?.to_string();
        let wrapped = Value::from_iter([(key, serde_json::from_str::<Value>(json).ok()?)]);
        let (validator, _) = self.schema.as_ref()?.compiled()?;
        let weight = if validator.is_light(&wrapped) { 0 } else { usize::MAX };
        let error = cpu_bound(weight, || {
            validator.is_affordable(&wrapped).then(|| validator.validate(&wrapped).err())
        })??;
        let what = match error.kind() {
            ValidationErrorKind::AdditionalProperties { .. }
            | ValidationErrorKind::UnevaluatedProperties { .. }
            | ValidationErrorKind::PropertyNames { .. } => {
                "has a property that is not described".to_owned()
            }
            ValidationErrorKind::Required { property } => format!("lacks {property}"),
            _ => error.masked_with("").to_string().trim().to_owned(),
        };
        Some(format!("{} {}", body_path(error.evaluation_path().as_str()), excerpt(&what, 200)))
    }
}

/// `None` if `json` is too large to be checked.
fn tree_size(json: &str) -> Option<usize> {
    if json.len() > MAX_CHECKED_BYTES {
        return None;
    }
    Some(tree_bytes(json)).filter(|bytes| *bytes <= MAX_RESULT_TREE_BYTES)
}

/// `/properties/7/items/properties/id/type` as `body[].id`.
fn body_path(schema_path: &str) -> String {
    let mut path = "body".to_owned();
    let mut steps = schema_path.split('/').skip(3).peekable();
    // The last step is the keyword that failed.
    while let Some(step) = steps.next()
        && steps.peek().is_some()
    {
        match step {
            "properties" => path.extend([".", steps.next().unwrap_or_default()]),
            "additionalProperties" => path.push_str(".*"),
            "items" => path.push_str("[]"),
            _ => {}
        }
    }
    format!("`{}`", excerpt(&path, 200))
}
