//! `${VAR}`, `${VAR:-default}`, `${file:PATH}`, `${path:PATH}` and `${cwd:PATH}` in strings.
//! References to the [caller](crate::caller) are noted, to be filled in later.
//!
//! A string is expanded once. What a variable or a file holds is never searched for references.

use std::io;
use std::path::{Path, PathBuf};

use toolgate_core::is_credential_name;

use crate::{CallerValue, Environment};

/// A string with its references replaced.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Expanded {
    pub text: String,
    /// The parts of `text` that came from variables and files.
    pub inserted: Vec<Inserted>,
    pub secret_files: Vec<PathBuf>,
    /// The references to the caller, each with the offset in `text` at which it stands.
    pub caller_values: Vec<(usize, CallerValue)>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Inserted {
    pub text: String,
    pub is_credential: bool,
}

#[derive(Debug)]
pub enum ExpansionError {
    Missing(Missing),
    Syntax(SyntaxError),
}

/// The string is right, but this environment lacks what it refers to.
#[derive(Debug, thiserror::Error)]
pub enum Missing {
    #[error("the environment variable `{0}` is not set")]
    Variable(String),
    #[error("the path `{path}` cannot be resolved: {cause}")]
    Path { path: String, cause: io::Error },
    #[error("the secret file `{path}` cannot be read: {cause}")]
    SecretFile { path: String, cause: io::Error },
    #[error("the secret file `{0}` is empty")]
    Secret(String),
}

/// Whether `text` is `${NAME}`, which is what Claude Code passes on for a variable that is not set.
pub fn is_unexpanded(text: &str) -> bool {
    let name = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(is_variable_name)
}

/// Whether `${name}` can stand in a file.
pub fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Missing {
    pub fn help(&self) -> String {
        match self {
            Self::Variable(name) => format!("set it, or give a default: `${{{name}:-VALUE}}`"),
            Self::Path { .. } => "create it; it is relative to the file that names it".into(),
            Self::SecretFile { .. } => {
                "create it; its path is relative to the file that names it".into()
            }
            Self::Secret(_) => "put the secret in it, or remove the setting".into(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SyntaxError {
    #[error("`${{` is never closed")]
    Unclosed,
    #[error("one `${{…}}` cannot hold another")]
    Nested,
    #[error("a variable's name has only letters, digits and `_`")]
    VariableName,
    #[error(
        "the caller has only `${{principal}}`, `${{principal:token}}` and `${{principal:jwt}}`"
    )]
    CallerValue,
}

/// Relative paths start from `folder`.
pub fn expand(
    template: &str,
    folder: &Path,
    environment: &dyn Environment,
) -> Result<Expanded, Vec<ExpansionError>> {
    let mut expander = Expander { folder, environment, expanded: Expanded::default() };
    let mut errors = Vec::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expander.expanded.text.extend([before, "${"]);
            rest = after;
            continue;
        }
        expander.expanded.text.push_str(before);
        let Some((reference, after)) = after.split_once('}') else {
            errors.push(ExpansionError::Syntax(SyntaxError::Unclosed));
            break;
        };
        errors.extend(expander.append_reference(reference).err());
        rest = after;
    }
    expander.expanded.text.push_str(rest);
    if errors.is_empty() { Ok(expander.expanded) } else { Err(errors) }
}

struct Expander<'a> {
    folder: &'a Path,
    environment: &'a dyn Environment,
    expanded: Expanded,
}

impl Expander<'_> {
    /// `reference` is what stands between `${` and `}`.
    fn append_reference(&mut self, reference: &str) -> Result<(), ExpansionError> {
        let of_caller = CallerValue::ALL.into_iter().find(|v| v.reference() == reference.trim());
        if reference.contains("${") {
            Err(ExpansionError::Syntax(SyntaxError::Nested))
        } else if let Some(value) = of_caller {
            self.expanded.caller_values.push((self.expanded.text.len(), value));
            Ok(())
        } else if reference.trim().starts_with("principal:") {
            Err(ExpansionError::Syntax(SyntaxError::CallerValue))
        } else if let Some(path) = reference.trim().strip_prefix("path:") {
            self.append_path(path.trim()).map_err(ExpansionError::Missing)
        } else if let Some(path) = reference.trim().strip_prefix("file:") {
            self.append_secret_file(path.trim()).map_err(ExpansionError::Missing)
        } else if let Some(path) = reference.trim().strip_prefix("cwd:")
            && !path.starts_with('-')
        {
            self.append_from_working_folder(path.trim());
            Ok(())
        } else {
            self.append_variable(reference)
        }
    }

    fn append_path(&mut self, path: &str) -> Result<(), Missing> {
        let canonical = self.environment.canonicalize(&self.folder.join(path));
        let canonical = canonical.map_err(|cause| Missing::Path { path: path.into(), cause })?;
        self.expanded.text.push_str(&canonical.to_string_lossy());
        Ok(())
    }

    fn append_from_working_folder(&mut self, path: &str) {
        let absolute = PathBuf::from_iter(self.environment.absolute(Path::new(path)).components());
        self.expanded.text.push_str(&absolute.to_string_lossy());
    }

    fn append_secret_file(&mut self, path: &str) -> Result<(), Missing> {
        let file = self.folder.join(path);
        let text = self.environment.read_text(&file);
        let text = text.map_err(|cause| Missing::SecretFile { path: path.into(), cause })?;
        if text.trim().is_empty() {
            return Err(Missing::Secret(path.into()));
        }
        self.expanded.secret_files.push(file);
        self.insert(Inserted { text: text.trim().to_owned(), is_credential: true });
        Ok(())
    }

    fn append_variable(&mut self, reference: &str) -> Result<(), ExpansionError> {
        let (name, default) = reference.split_once(":-").unzip();
        let name = name.unwrap_or(reference).trim();
        if !is_variable_name(name) {
            return Err(ExpansionError::Syntax(SyntaxError::VariableName));
        }
        // As in a shell, a default also stands in for an empty value.
        match (self.environment.variable(name), default) {
            (Some(text), default) if !text.is_empty() || default.is_none() => {
                self.insert(Inserted { text, is_credential: is_credential_name(name) });
            }
            (_, Some(default)) => self.expanded.text.push_str(default),
            (_, None) => return Err(ExpansionError::Missing(Missing::Variable(name.into()))),
        }
        Ok(())
    }

    fn insert(&mut self, inserted: Inserted) {
        self.expanded.text.push_str(&inserted.text);
        self.expanded.inserted.push(inserted);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MemoryEnvironment;

    fn expanded(template: &str) -> Result<String, Vec<ExpansionError>> {
        let environment =
            MemoryEnvironment::new("/").with_variable("A", "${B}").with_variable("EMPTY", "");
        expand(template, Path::new(""), &environment).map(|expanded| expanded.text)
    }

    #[test]
    fn values_are_inserted_once_and_defaults_cover_empty_ones() {
        assert_eq!(expanded("x${A}y ${ A }").unwrap(), "x${B}y ${B}");
        assert_eq!(expanded("${EMPTY:-d}${EMPTY}${NONE:-}${NONE:-a:-b}").unwrap(), "da:-b");
        assert_eq!(expanded("$A $$ $${A}").unwrap(), "$A $$ ${A}");
    }

    #[test]
    fn every_problem_in_a_string_is_reported() {
        use ExpansionError::{Missing, Syntax};
        let errors = expanded("${ONE} ${env:A} ${TWO").unwrap_err();
        assert!(matches!(errors[..], [Missing(_), Syntax(_), Syntax(_)]));
    }

    #[test]
    fn messages_show_braces_as_they_are_written() {
        assert_eq!(SyntaxError::Unclosed.to_string(), "`${` is never closed");
        assert_eq!(SyntaxError::Nested.to_string(), "one `${…}` cannot hold another");
    }
}
