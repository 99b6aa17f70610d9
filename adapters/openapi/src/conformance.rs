//! Holds a successful response against its description. This is not pinned and never listed: it
//! only tells the operator, and a field that a service adds to its answers withholds no tool.

use std::collections::HashMap;

use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;
use toolgate_catalog::UnlistedSchema;
use toolgate_core::cpu_bound;
use toolgate_wire::text::excerpt;

/// A value takes many times the memory of its text.
const MAX_CHECKED_BYTES: usize = 4 << 20;

pub struct Expected {
    /// Such as `200`, `2XX` or `DEFAULT`.
    pub status: String,
    /// Its number among the properties of the shared schema.
    pub schema: Option<usize>,
    pub is_only_json: bool,
}

#[derive(Default)]
pub struct Conformance {
    /// By tool.
    expected: HashMap<String, Vec<Expected>>,
    schema: Option<UnlistedSchema>,
}

impl Conformance {
    pub fn new(expected: HashMap<String, Vec<Expected>>, schema: Option<String>) -> Self {
        Self { expected, schema: schema.map(UnlistedSchema::new) }
    }

    /// What the next check costs besides its response, as bytes of JSON. The first compiles the schema.
    pub fn overhead(&self) -> usize {
        self.schema.as_ref().map_or(0, UnlistedSchema::overhead)
    }

    /// `json` is the body, if that is JSON. The answer has nothing in it from the response, which is
    /// not redacted yet.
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
        let key = expected.schema.filter(|_| json.len() <= MAX_CHECKED_BYTES)?.to_string();
        let wrapped = Value::from_iter([(key, serde_json::from_str::<Value>(json).ok()?)]);
        let (validator, _) = self.schema.as_ref()?.compiled()?;
        let weight = if validator.is_light(&wrapped) { 0 } else { usize::MAX };
        let error = cpu_bound(weight, || {
            validator.is_affordable(&wrapped).then(|| validator.validate(&wrapped).err())
        })??;
        let what = match error.kind() {
            Kind::AdditionalProperties { .. }
            | Kind::UnevaluatedProperties { .. }
            | Kind::PropertyNames { .. } => "has a property that is not described".to_owned(),
            Kind::Required { property } => format!("lacks {property}"),
            _ => error.masked_with("").to_string().trim().to_owned(),
        };
        Some(format!("{} {}", place(error.evaluation_path().as_str()), excerpt(&what, 200)))
    }
}

/// `/properties/7/items/properties/id/type` as `body[].id`.
fn place(path: &str) -> String {
    let (mut place, mut steps) = ("body".to_owned(), path.split('/').skip(3).peekable());
    while let Some(step) = steps.next().filter(|_| steps.peek().is_some()) {
        match step {
            "properties" => place.extend([".", steps.next().unwrap_or_default()]),
            "additionalProperties" => place.push_str(".*"),
            "items" => place.push_str("[]"),
            _ => {}
        }
    }
    format!("`{}`", excerpt(&place, 200))
}
