//! A program to start, with its variables and its folder.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolgate_core::is_credential_name;

use crate::field::Field;
use crate::table::Table;
use crate::{Diagnostic, Gateway, Sandbox, exposure};

#[derive(Clone, PartialEq, Eq)]
pub struct Program {
    pub path: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
    pub sandbox: Option<Arc<Sandbox>>,
}

// It holds credentials.
impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Program(..)")
    }
}

impl Program {
    pub(crate) fn read(
        command: Field<'_>,
        env: Option<Field<'_>>,
        cwd: Option<Field<'_>>,
        gateway: &Gateway,
        sandbox: Option<Arc<Sandbox>>,
    ) -> Option<Self> {
        const EXAMPLE: &str = r#"["npx", "-y", "some-server"]"#;
        let env = env.and_then(Field::table).map(|table| read_env(&table)).unwrap_or_default();
        let cwd = cwd.and_then(Field::path).unwrap_or_else(|| gateway.folder.clone());
        let elements = command.elements(EXAMPLE)?;
        let words: Vec<_> = elements.iter().map(|element| element.string()).collect();
        for (element, word) in elements
            .iter()
            .zip(&words)
            .skip(1)
            .filter(|_| sandbox.as_ref().is_none_or(|own| own.best_effort))
        {
            if let Some(warning) = word.as_ref().and_then(|w| exposure::check(w, &cwd, gateway)) {
                command.reader.report(warning.at(&element.place()));
            }
        }
        let mut args: Vec<String> = words.into_iter().collect::<Option<_>>()?;
        if args.first().is_none_or(|program| program.trim().is_empty()) {
            return command.reject("names no program", format!("write it like `{EXAMPLE}`"));
        }
        let path = program_path(args.remove(0).trim(), &command.reader.folder, &cwd);
        option_credentials(&args).for_each(|secret| command.reader.keep_secret(secret));
        Some(Self { path, args, env, cwd, sandbox })
    }
}

/// A bare name is left for `PATH`. A relative path is tried from the file that holds it, like any
/// other, and then from the working folder, like the arguments beside it.
pub fn program_path(program: &str, folder: &Path, cwd: &Path) -> PathBuf {
    if let Some((rest, home)) = program.strip_prefix("~/").zip(std::env::home_dir()) {
        return home.join(rest);
    } else if !program.contains('/') {
        return program.into();
    }
    Some(folder.join(program)).filter(|path| path.exists()).unwrap_or_else(|| cwd.join(program))
}

/// The values in `--api-key VALUE` and `--api-key=VALUE`.
pub fn option_credentials(args: &[String]) -> impl Iterator<Item = &str> {
    args.iter().enumerate().filter(|(_, arg)| arg.starts_with("--")).filter_map(|(index, arg)| {
        let next = || Some((arg.as_str(), args.get(index + 1)?.as_str()));
        let (option, value) = arg.split_once('=').or_else(next)?;
        (is_credential_name(option) && !is_path_or_option(value)).then_some(value)
    })
}

/// `GOOGLE_APPLICATION_CREDENTIALS` and its like name a credential's file, which is no secret.
fn is_path_or_option(value: &str) -> bool {
    value.starts_with("--") || Path::new(value).exists()
}

pub fn warn_of_bare_variable(field: Field<'_>, value: &str) {
    let name = value.rsplit(' ').next().and_then(|word| word.strip_prefix('$')).unwrap_or_default();
    if !name.is_empty() && name.chars().all(|c| c.is_ascii_uppercase() || c == '_') {
        let problem = Diagnostic::warning("a `$NAME` without braces is passed on as it is");
        field.reader.report(problem.at(&field.place()).help("write `${NAME}` to use a variable"));
    }
}

pub fn read_env(table: &Table<'_>) -> Vec<(String, String)> {
    let variable = |field: Field<'_>| {
        let value = field.string()?;
        warn_of_bare_variable(field, &value);
        if field.key.is_empty() || field.key.contains(['=', '\0']) {
            return field.reject("cannot name a variable", "use letters, digits and `_`");
        }
        if is_credential_name(field.key) && !is_path_or_option(&value) {
            field.reader.keep_secret(&value);
        }
        Some((field.key.to_owned(), value))
    };
    table.fields().filter_map(variable).collect()
}
