//! Keeps a result acceptable to a client that was given the tool's own output schema.
//!
//! An output schema is listed widened, to admit the gateway's notices and previews. Where a
//! namespace is served alone and no setting calls for those, it is listed as it came. Credentials
//! are still redacted there, so a result can still be altered, and clients refuse structured
//! content that breaks the schema.

use toolgate_adapter::schema::Validator;
use toolgate_core::cpu_bound;
use toolgate_output::{as_error_without_structure, with_notice_inlined};
use toolgate_wire::result::ToolResult;
use toolgate_wire::stand_in::NOTICE_KEY;

use super::Shaper;
use super::inspect::schema_misfit;

impl Shaper<'_> {
    /// `came_unfit` says that the upstream's own result broke the schema.
    pub fn held_to_own_schema(&self, result: String, came_unfit: bool) -> String {
        let tool = self.tool();
        let is_widened = self.call.endpoint.namespace.is_none() || tool.may_reshape_results();
        match &tool.output_validator {
            Some(validator) if !is_widened && !came_unfit => {
                cpu_bound(result.len(), || conforming(&result, validator)).unwrap_or(result)
            }
            _ => result,
        }
    }
}

/// `None` if the gateway has put nothing in `result` that breaks the schema.
fn conforming(result: &str, validator: &Validator) -> Option<String> {
    memchr::memmem::find(result.as_bytes(), NOTICE_KEY.as_bytes())?;
    let parsed = ToolResult::parse(result).ok()?;
    let inlined = with_notice_inlined(&parsed)?;
    schema_misfit(validator, &parsed)?;
    let is_enough = schema_misfit(validator, &ToolResult::parse(&inlined).ok()?).is_none();
    Some(if is_enough { inlined } else { as_error_without_structure(&parsed) })
}
