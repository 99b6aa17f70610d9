//! `[command]`: programs as tools.

mod launch;
mod template;

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
pub use template::{Piece, Words};
use toolgate_policy::Declared;

use crate::field::Field;
use crate::namespace::TOP_KEYS;
use crate::program::{program_path, read_env};
use crate::table::Table;
use crate::tools::read_declared;
use crate::{
    Diagnostic, Gateway, NamePattern, PerPrincipal, Program, Sandbox, ToolRule, ToolSettings,
};

#[derive(Debug, PartialEq, Eq)]
pub struct Commands {
    pub tools: Vec<CommandTool>,
    pub max_output_bytes: usize,
    pub principals: PerPrincipal,
}

#[derive(PartialEq, Eq)]
pub struct CommandTool {
    pub name: String,
    pub description: Option<String>,
    pub declared: Declared,
    pub input_schema: Value,
    pub output_schema: Option<Value>,
    /// Without arguments.
    pub program: Program,
    pub arguments: Vec<Words>,
    /// It reads the arguments as JSON from stdin, and prints JSON.
    pub is_json: bool,
    /// The exit statuses that mean success.
    pub success: BTreeSet<i32>,
}

// Its words can hold credentials.
impl fmt::Debug for CommandTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CommandTool({})", self.name)
    }
}

impl Commands {
    /// Adds to `rules` what each tool is said to do.
    pub(crate) fn read(
        mut table: Table<'_>,
        gateway: &Gateway,
        sandbox: Option<&Arc<Sandbox>>,
        rules: &mut Vec<ToolRule>,
    ) -> Option<Self> {
        let env = table.take("env").and_then(Field::table).map(|env| read_env(&env));
        let cwd = table.take("cwd").and_then(Field::path).unwrap_or_else(|| gateway.folder.clone());
        let max_output_bytes = table.take("max_output").and_then(Field::size).unwrap_or(16 << 20);
        let principals = PerPrincipal::read(table.take("principals"), true, gateway);
        let declared = table.require("tools").and_then(Field::table);
        table.finish(TOP_KEYS);

        let (env, mut tools) = (env.unwrap_or_default(), Vec::new());
        for field in declared?.fields() {
            let (said, tool) = CommandTool::read(field, &env, &cwd, sandbox).unzip();
            let settings =
                ToolSettings { declared: said.unwrap_or_default(), ..Default::default() };
            rules.extend(NamePattern::of_key(field).map(|pattern| ToolRule { pattern, settings }));
            tools.extend(tool.flatten());
        }
        Some(Self { tools, max_output_bytes, principals })
    }
}

impl CommandTool {
    /// What it does is known even where a variable that it needs is not.
    fn read(
        field: Field<'_>,
        env: &[(String, String)],
        cwd: &Path,
        sandbox: Option<&Arc<Sandbox>>,
    ) -> Option<(Declared, Option<Self>)> {
        let is_safe = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        if !(1..=64).contains(&field.key.len()) || !field.key.chars().all(is_safe) {
            let problem = Diagnostic::error(format!("`{}` cannot name a tool", field.key))
                .help("use up to 64 letters, digits, `_` and `-`");
            field.reader.report(problem.at(&field.key_place()));
            return None;
        }
        let mut table = field.table()?;
        let (argv, declared) = (table.require("argv"), read_declared(&mut table));
        let description = table.take("description").and_then(Field::word);
        let is_json = table.take("json").and_then(Field::boolean).unwrap_or_default();
        let input_schema = match table.take("input_schema") {
            Some(field) => schema(field).map(|schema| complete(schema, is_json)),
            None => Some(complete(json!({}), is_json)),
        };
        let output_schema = table.take("output_schema").and_then(|field| match is_json {
            true => schema(field),
            false => field.reject("goes only with `json = true`", "add that, or remove this"),
        });
        let success = table.take("success").map_or([0].into(), exit_statuses);
        table.misplaced(
            &["timeout", "risk", "labels", "fixed", "fallback"],
            &format!("put it under `[tools.{}]`", field.key),
        );
        table.finish(TOP_KEYS);

        let tool = argv.zip(input_schema).and_then(|(argv, input_schema)| {
            let (program, arguments) = template::read(argv, &input_schema)?;
            let path = program_path(&program, &field.reader.folder, cwd);
            Some(Self {
                name: field.key.to_owned(),
                description,
                declared,
                input_schema,
                output_schema,
                program: Program {
                    path,
                    args: Vec::new(),
                    env: env.to_vec(),
                    cwd: cwd.to_owned(),
                    sandbox: sandbox.cloned(),
                },
                arguments,
                is_json,
                success,
            })
        });
        Some((declared, tool))
    }
}

fn schema(field: Field<'_>) -> Option<Value> {
    field.table().and_then(|_| field.json())
}

/// A template would pass over an argument that it does not know, so those are refused.
fn complete(mut schema: Value, is_json: bool) -> Value {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.entry("type").or_insert("object".into());
        if !is_json {
            keywords.entry("additionalProperties").or_insert(false.into());
        }
    }
    schema
}

fn exit_statuses(field: Field<'_>) -> BTreeSet<i32> {
    let status = |element: Field<'_>| element.count_in(0..=255)?.try_into().ok();
    field.list().into_iter().filter_map(status).collect()
}
