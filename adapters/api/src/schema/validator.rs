//! Compiles a schema in its own dialect (2020-12 unless it names one), with nothing fetched.

use std::sync::OnceLock;

use jsonschema::PatternOptions;
use serde_json::{Value, json};
use toolgate_wire::json::Tree;
use toolgate_wire::text::excerpt;

use super::walk::each_schema;
use super::{cost, fan_out, unicode_classes};

/// Bounds the time that a pattern with lookaround or backreferences can take.
const MAX_BACKTRACKING: usize = 100_000;

/// A smaller schema with no reference and no backtracking costs little more than reading the value.
const LARGE_BYTES: usize = 4 << 10;
/// Up to this many steps, validating is quicker than moving the work off the async runtime.
const LIGHT_STEPS: usize = 20_000;

/// A compiled schema, which can tell beforehand what validating a value would cost.
#[derive(Debug)]
pub struct Validator {
    compiled: jsonschema::Validator,
    /// Kept for a schema from an upstream.
    source: Option<SchemaSource>,
    can_be_costly: bool,
    /// Compiled on first use. `None` if the patterns have only one reading.
    unicode_reading: OnceLock<Option<Box<Validator>>>,
}

#[derive(Debug)]
struct SchemaSource {
    json: Box<str>,
    /// Parsed on first use.
    parsed: OnceLock<Value>,
}

impl std::ops::Deref for Validator {
    type Target = jsonschema::Validator;

    fn deref(&self) -> &Self::Target {
        &self.compiled
    }
}

impl Validator {
    /// Whether `value` can be checked without holding up other work.
    pub fn is_light(&self, value: &Value) -> bool {
        self.is_within(value, LIGHT_STEPS)
    }

    /// Whether `value` may be checked at all. Blocks, unless it [is light](Self::is_light).
    pub fn is_affordable(&self, value: &Value) -> bool {
        self.is_within(value, cost::MAX_STEPS)
    }

    /// The same schema with `\w` and `\d` matching beyond ASCII, if it has either. Blocks.
    pub fn unicode_reading(&self) -> Option<&Self> {
        let widened = || {
            let mut schema = Tree::parse(&self.source.as_ref()?.json).ok()?;
            if !unicode_classes::widen(&mut schema) {
                return None;
            }
            compile(&schema).ok().map(Box::new)
        };
        self.unicode_reading.get_or_init(widened).as_deref()
    }

    /// Gives up the [Unicode reading](Self::unicode_reading), where no server checks after this.
    pub fn keep_classes_ascii(&mut self) {
        self.unicode_reading = OnceLock::from(None);
    }

    fn is_within(&self, value: &Value, steps: usize) -> bool {
        !self.can_be_costly || self.schema().is_none_or(|root| cost::is_within(root, value, steps))
    }

    pub(super) fn schema(&self) -> Option<&Value> {
        let SchemaSource { json, parsed } = self.source.as_ref()?;
        Some(parsed.get_or_init(|| serde_json::from_str(json).unwrap_or_default()))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSchema(String);

/// Compiles a schema from an upstream, refusing one whose references multiply without bound.
pub fn compile(schema: &Tree) -> Result<Validator, InvalidSchema> {
    let json = schema.compact();
    let schema = serde_json::from_str(&json).map_err(|e| InvalidSchema(e.to_string()))?;
    if json.contains("$ref") && fan_out::is_excessive(&schema) {
        let most = fan_out::MAX_APPLIED;
        return Err(InvalidSchema(format!(
            "its references apply over {most} schemas to one value"
        )));
    }
    let can_be_costly = json.len() > LARGE_BYTES
        || ["$ref", "Ref\"", "unevaluated"].iter().any(|mark| json.contains(mark))
        || cost::can_backtrack(&json);
    Ok(Validator {
        source: Some(SchemaSource { json: json.into(), parsed: OnceLock::new() }),
        can_be_costly,
        ..build(&schema)?
    })
}

/// Compiles a schema that is known to be cheap, with no estimate of its cost.
pub fn build(schema: &Value) -> Result<Validator, InvalidSchema> {
    let options = jsonschema::options()
        .offline()
        // `format` is an annotation. What counts as a date or a URI is the upstream's to say.
        .should_validate_formats(false)
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKING));
    let compiled = options.build(schema).map_err(|error| {
        let why = error.to_string();
        InvalidSchema(match error.instance_path().as_str() {
            "" => excerpt(&why, 300).into_owned(),
            path => format!("at {path}, {}", excerpt(&why, 300)),
        })
    })?;
    Ok(Validator { compiled, source: None, can_be_costly: false, unicode_reading: OnceLock::new() })
}

/// A pattern in another language's syntax costs the tool one constraint, not its place in the
/// list. It is removed from `schema`, since clients and model APIs compile patterns too.
pub(super) fn drop_bad_patterns(schema: &mut Tree, warnings: &mut Vec<String>) {
    drop_patterns(schema, &mut |pattern| {
        let is_bad = build(&json!({ "pattern": pattern })).is_err();
        if is_bad {
            let pattern = excerpt(pattern, 100);
            warnings.push(format!("the pattern `{pattern}` does not compile, and is not checked"));
        }
        is_bad
    });
}

/// Removes the patterns for which `is_bad` holds, from `schema` and all its subschemas.
pub fn drop_patterns(schema: &mut Tree, is_bad: &mut impl FnMut(&str) -> bool) {
    each_schema(schema, &mut |schema| {
        if schema.get("pattern").and_then(Tree::as_str).is_some_and(|pattern| is_bad(&pattern)) {
            schema.remove("pattern");
        }
        if let Some(Tree::Object(patterns)) = schema.get_mut("patternProperties") {
            let count = patterns.len();
            patterns.retain(|(pattern, _)| !is_bad(pattern));
            if patterns.len() < count {
                // The properties that it matched must not turn into forbidden ones.
                schema.remove("additionalProperties");
            }
        }
    });
}
