//! A program to start, with its arguments, its variables and its working folder.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use toolgate_core::is_credential_name;

use crate::reader::types::{Deferred, TableOf, Text};
use crate::reader::{Field, Key, Reader, ValueType};
use crate::{
    CallerSettings, CallerText, CallerValue, CallerValues, Diagnostic, Gateway, Sandbox, folders,
};

const EXAMPLE: &str = r#"["npx", "-y", "some-server"]"#;
/// What the variables of a program that runs for long can hold.
pub const FOR_SERVERS: &[CallerValue] = &[CallerValue::Name, CallerValue::PastedToken];

#[derive(Clone, PartialEq, Eq)]
pub struct Program {
    pub path: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
    pub sandbox: Option<Arc<Sandbox>>,
}

// The arguments and variables can hold credentials.
impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Program(..)")
    }
}

impl Program {
    /// `clients_words` are the arguments that a client named, and not the operator. The program is
    /// the one that the gateway starts for itself, and the settings change it for a caller.
    pub(crate) fn read(
        command: &Key<'_, CommandLine>,
        env: &Key<'_, EnvVariables>,
        cwd: &Key<'_, PathBuf>,
        clients_words: &[String],
        gateway: &Gateway,
        sandbox: Option<Arc<Sandbox>>,
    ) -> Option<(Self, CallerSettings)> {
        let (env, personal_env) = split_variables(read_variables(env.read(), FOR_SERVERS));
        let cwd = cwd.read().unwrap_or_else(|| gateway.folder.clone());
        let field = command.field()?;
        let reader = field.reader;
        let elements = command.read()?;
        let mut personal_args = Vec::new();
        let mut words = Vec::from_iter(elements.first().map(Deferred::read));
        for (index, element) in elements.iter().skip(1).enumerate() {
            let expanded = element.field.expanded_with(&[CallerValue::Name]);
            let text = expanded.as_ref().map(CallerText::of);
            words.push(text.as_ref().map(|text| text.with_name(None)));
            personal_args.extend(text.filter(|text| !text.is_constant()).map(|text| (index, text)));
        }
        let is_confined = sandbox.as_ref().is_some_and(|sandbox| !sandbox.best_effort);
        for (element, word) in elements.iter().zip(&words).skip(1) {
            if let Some(argument) = word
                && !is_confined
                && !clients_words.contains(argument)
                && let Some(warning) =
                    folders::exposure(argument, &cwd, gateway, reader.environment)
            {
                reader.report(warning.at(&element.field.place()));
            }
        }
        let mut words = words.into_iter().collect::<Option<Vec<_>>>()?.into_iter();
        let Some(program) = words.next().filter(|program| !program.trim().is_empty()) else {
            return field.reject("names no program", format!("write it like `{EXAMPLE}`"));
        };
        let path = program_path(program.trim(), &cwd, reader);
        let args: Vec<_> = words.collect();
        keep_option_credentials_secret(&args, reader);
        let personal =
            CallerSettings { env: personal_env, args: personal_args, headers: Vec::new() };
        Some((Self { path, args, env, cwd, sandbox }, personal))
    }
}

/// A bare name is left for `PATH`. A relative path is tried from the document's folder, like any
/// other, and then from the working folder, like the arguments beside it.
pub fn program_path(program: &str, cwd: &Path, reader: &Reader<'_>) -> PathBuf {
    if let Some((rest, home)) = program.strip_prefix("~/").zip(reader.environment.home()) {
        return home.join(rest);
    }
    if !program.contains('/') {
        return program.into();
    }
    let beside_document = reader.folder.join(program);
    if reader.environment.exists(&beside_document) { beside_document } else { cwd.join(program) }
}

/// The `VALUE` of an argument such as `--option=VALUE`, or else the whole argument.
pub fn option_value(argument: &str) -> &str {
    match argument.split_once('=') {
        Some((option, value)) if option.starts_with('-') => value,
        _ => argument,
    }
}

/// Keeps the values in `--api-key VALUE` and `--api-key=VALUE` secret.
pub fn keep_option_credentials_secret(args: &[String], reader: &Reader<'_>) {
    for (index, arg) in args.iter().enumerate().filter(|(_, arg)| arg.starts_with("--")) {
        let with_next = || Some((arg.as_str(), args.get(index + 1)?.as_str()));
        if let Some((option, value)) = arg.split_once('=').or_else(with_next) {
            keep_secret_if_credential(option, value, reader);
        }
    }
}

/// `GOOGLE_APPLICATION_CREDENTIALS` and its like name a credential's file, and a path is no secret.
/// Nor is the option that follows a flag such as `--no-auth`.
fn keep_secret_if_credential(name: &str, value: &str, reader: &Reader<'_>) {
    if is_credential_name(name)
        && !value.starts_with("--")
        && !reader.environment.exists(Path::new(value))
    {
        reader.keep_secret(value);
    }
}

/// Warns if `value` ends in `$NAME`, which a shell would expand and the gateway does not.
pub fn warn_of_bare_variable(field: Field<'_>, value: &str) {
    let name = value.rsplit(' ').next().and_then(|word| word.strip_prefix('$')).unwrap_or_default();
    if !name.is_empty() && name.chars().all(|c| c.is_ascii_uppercase() || c == '_') {
        let problem = Diagnostic::warning("a `$NAME` without braces is passed on as it is");
        field.reader.report(problem.at(&field.place()).help("write `${NAME}` to use a variable"));
    }
}

/// A program and its arguments. It must be an array, as no shell splits a string into words.
pub struct CommandLine;

impl<'a> ValueType<'a> for CommandLine {
    type Value = Vec<Deferred<'a, Text>>;

    fn read(field: Field<'a>) -> Option<Self::Value> {
        Some(field.elements(EXAMPLE)?.into_iter().map(Deferred::new).collect())
    }

    fn schema() -> Value {
        json!({ "type": "array", "items": Text::schema(), "minItems": 1 })
    }
}

/// A table of environment variables, whose entries go to [`read_variables`].
pub type EnvVariables = TableOf<Text>;
pub type CallerVariables = Vec<(String, CallerText)>;

/// Those that are named like credentials are kept secret.
pub fn read_variables(
    entries: Option<Vec<Deferred<'_, Text>>>,
    allowed: &[CallerValue],
) -> CallerVariables {
    entries.into_iter().flatten().filter_map(|entry| read_variable(entry.field, allowed)).collect()
}

/// The variables as they are in the gateway's own name, and those that differ with the caller.
pub fn split_variables(mut all: CallerVariables) -> (Vec<(String, String)>, CallerVariables) {
    let fill = |(name, text): &(String, CallerText)| {
        Some((name.clone(), text.fill(CallerValues::default())?))
    };
    let own = all.iter().filter_map(fill).collect();
    all.retain(|(_, text)| !text.is_constant());
    (own, all)
}

fn read_variable(field: Field<'_>, allowed: &[CallerValue]) -> Option<(String, CallerText)> {
    let expanded = field.expanded_with(allowed)?;
    warn_of_bare_variable(field, &expanded.text);
    if field.key.is_empty() || field.key.contains(['=', '\0']) {
        return field.reject("cannot name a variable", "use letters, digits and `_`");
    }
    // Around a reference to the caller stands a word such as `Bearer`, or a path.
    if expanded.caller_values.is_empty() {
        keep_secret_if_credential(field.key, &expanded.text, field.reader);
    }
    Some((field.key.to_owned(), CallerText::of(&expanded)))
}
