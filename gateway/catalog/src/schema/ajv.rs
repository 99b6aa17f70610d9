//! The TypeScript SDK compiles every output schema with Ajv as it lists tools, and one that makes
//! Ajv throw loses the whole list. These are the valid keywords that do.

use toolgate_adapter::schema::{drop_patterns, each_schema};
use toolgate_wire::json::Tree;
use toolgate_wire::text::excerpt;

/// Removes from `schema` what Ajv would throw on.
pub fn drop_objectionable(schema: &mut Tree, warnings: &mut Vec<String>) {
    drop_patterns(schema, &mut |pattern| {
        let is_bad = regress::Regex::with_flags(pattern, "u").is_err();
        if is_bad {
            let pattern = excerpt(pattern, 100);
            warnings.push(format!("JavaScript cannot read the pattern `{pattern}`"));
        }
        is_bad
    });
    each_schema(schema, &mut |schema| {
        // Wherever it was true, the type admits null by now.
        schema.remove("nullable");
        schema.remove("id");
    });
}
