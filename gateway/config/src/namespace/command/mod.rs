//! `[command]`: programs as tools.

mod launch;
mod template;

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use template::Argv;
pub use template::{Piece, WordGroup};
use toolgate_policy::{Declared, Effect};

use crate::namespace::delegation::{CredentialsIn, OwnCredentialKeys};
use crate::namespace::tools::is_safe_tool_name;
use crate::namespace::top_level_keys;
use crate::program::{EnvVariables, program_path, read_variables, split_variables};
use crate::reader::types::{Count, Deferred, JsonObject, NonEmptyList, OneOf, Size, TableOf, Word};
use crate::reader::{Keys, Required, keys};
use crate::{
    CallerSettings, CallerValue, Gateway, NamePattern, PerPrincipal, Program, Sandbox, ToolRule,
    ToolSettings,
};

const MAX_NAME_BYTES: usize = 64;

keys! {
    /// Programs as tools.
    pub struct CommandKeys<'a> {
        /// The programs' variables.
        env: EnvVariables,
        /// The programs' working folder.
        cwd: PathBuf,
        /// The most that a program may print.
        max_output: Size = 16 << 20,
        /// Credentials for one principal, or under "*" for all others.
        principals: TableOf<OwnCredentialKeys<'a>>,
        /// The tools, by name.
        tools: Required<TableOf<CommandToolKeys<'a>>>,
    }
}

keys! {
    /// One program as a tool.
    pub struct CommandToolKeys<'a> {
        /// The program and its words, with {NAME} for an argument.
        argv: Required<Argv<'a>>,
        /// What a call does. By default, write.
        effect: OneOf<Effect>,
        /// Whether repeating a call does no further harm.
        idempotent: bool,
        /// The tool's description, for the model.
        description: Word,
        /// The program reads the arguments as JSON from stdin, and prints JSON.
        json: bool = false,
        /// A JSON Schema of the arguments.
        input_schema: JsonObject,
        /// A JSON Schema of what the program prints.
        output_schema: JsonObject,
        /// The exit statuses that mean success.
        success: NonEmptyList<Count<0, 255>> = vec![0],
    }
}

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
    /// The program to start. Its `args` are empty, as each call makes them from `arguments`.
    pub program: Program,
    pub arguments: Vec<WordGroup>,
    /// The program reads the arguments as JSON from stdin, and prints JSON.
    pub is_json: bool,
    /// The exit statuses that mean success.
    pub success: BTreeSet<i32>,
}

// The words of the command line can hold credentials.
impl fmt::Debug for CommandTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CommandTool({})", self.name)
    }
}

/// What all the programs of one `[command]` are started with.
struct SharedSettings {
    env: Vec<(String, String)>,
    cwd: PathBuf,
    sandbox: Option<Arc<Sandbox>>,
}

impl Commands {
    /// Adds to `rules` each tool's `effect` and `idempotent`. They are known even for a tool that
    /// lacks a variable, and so cannot be read in full.
    pub(crate) fn read(
        keys: CommandKeys<'_>,
        gateway: &Gateway,
        sandbox: Option<Arc<Sandbox>>,
        rules: &mut Vec<ToolRule>,
    ) -> Option<Self> {
        let (env, personal_env) =
            split_variables(read_variables(keys.env.read(), &CallerValue::ALL));
        let shared = SharedSettings {
            env,
            cwd: keys.cwd.read().unwrap_or_else(|| gateway.folder.clone()),
            sandbox,
        };
        let max_output_bytes = keys.max_output.read();
        let common = CallerSettings { env: personal_env, ..CallerSettings::default() };
        let taken_in = CredentialsIn::CommandEnv;
        let principals =
            PerPrincipal::read(keys.table, &keys.principals, common, taken_in, gateway);
        let entries = keys.tools.read();
        keys.key_check().below_top_level(top_level_keys()).run();

        let mut tools = Vec::new();
        for entry in entries? {
            let mut declared = Declared::default();
            if let Some(keys) = read_if_well_named(&entry) {
                declared =
                    Declared { effect: keys.effect.read(), idempotent: keys.idempotent.read() };
                tools.extend(CommandTool::read(entry.field.key, &keys, declared, &shared));
            }
            let settings = ToolSettings { declared, ..ToolSettings::default() };
            let pattern = NamePattern::of_key(entry.field);
            rules.extend(pattern.map(|pattern| ToolRule { pattern, settings }));
        }
        Some(Self { tools, max_output_bytes, principals })
    }
}

fn read_if_well_named<'a>(
    entry: &Deferred<'a, CommandToolKeys<'a>>,
) -> Option<CommandToolKeys<'a>> {
    let name = entry.field.key;
    if name.len() > MAX_NAME_BYTES || !is_safe_tool_name(name) {
        let help = format!("use up to {MAX_NAME_BYTES} letters, digits, `_` and `-`");
        entry.field.report_key(format!("`{name}` cannot name a tool"), &help);
        return None;
    }
    entry.read()
}

impl CommandTool {
    fn read(
        name: &str,
        keys: &CommandToolKeys<'_>,
        declared: Declared,
        shared: &SharedSettings,
    ) -> Option<Self> {
        let description = keys.description.read();
        let is_json = keys.json.read();
        let input_schema =
            if keys.input_schema.is_given() { keys.input_schema.read() } else { Some(json!({})) };
        let output_schema = keys
            .output_schema
            .only_if(is_json, "goes only with `json = true`", "add that, or remove this")
            .read();
        let success = keys.success.read().into_iter().map(|status| status as i32).collect();
        let of_tools_table = ["timeout", "risk", "labels", "fixed", "fallback"];
        keys.key_check()
            .misplaced(&of_tools_table, &format!("put it under `[tools.{name}]`"))
            .below_top_level(top_level_keys())
            .run();

        let input_schema = complete_schema(input_schema?, is_json);
        let template = keys.argv.read()?.into_template(&input_schema)?;
        Some(Self {
            name: name.to_owned(),
            description,
            declared,
            input_schema,
            output_schema,
            program: Program {
                path: program_path(&template.program, &shared.cwd, keys.table.reader),
                args: Vec::new(),
                env: shared.env.clone(),
                cwd: shared.cwd.clone(),
                sandbox: shared.sandbox.clone(),
            },
            arguments: template.arguments,
            is_json,
            success,
        })
    }
}

/// Fills in what an input schema leaves out. A template would pass over an argument that it does
/// not know, so those are refused unless the program gets all arguments as JSON.
fn complete_schema(mut schema: Value, is_json: bool) -> Value {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.entry("type").or_insert("object".into());
        if !is_json {
            keywords.entry("additionalProperties").or_insert(false.into());
        }
    }
    schema
}
