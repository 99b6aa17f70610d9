//! `${VAR}`, `${VAR:-default}`, `${file:PATH}` and `${path:PATH}` in strings.

use std::path::{Path, PathBuf};

use toolgate_core::is_credential_name;

use crate::source::read_text;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Expanded {
    pub text: String,
    /// What came from variables and files.
    pub inserted: Vec<Inserted>,
    pub secret_files: Vec<PathBuf>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Inserted {
    pub text: String,
    pub is_credential: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ExpansionError {
    /// The file is right, but this environment lacks something.
    Missing {
        message: String,
        help: String,
    },
    Syntax(&'static str),
}

pub fn expand(
    template: &str,
    folder: &Path,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Expanded, Vec<ExpansionError>> {
    let (mut expanded, mut problems) = (Expanded::default(), Vec::new());
    let mut rest = template;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.text.extend([before, "${"]);
            rest = after;
            continue;
        }
        expanded.text.push_str(before);
        let Some((reference, after)) = after.split_once('}') else {
            problems.push(ExpansionError::Syntax("`${` is never closed"));
            break;
        };
        if let Err(problem) = expanded.insert(reference, folder, &variable) {
            problems.push(problem);
        }
        rest = after;
    }
    expanded.text.push_str(rest);
    if problems.is_empty() { Ok(expanded) } else { Err(problems) }
}

impl Expanded {
    fn insert(
        &mut self,
        reference: &str,
        folder: &Path,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<(), ExpansionError> {
        if reference.contains("${") {
            return Err(ExpansionError::Syntax("one `${…}` cannot hold another"));
        }
        if let Some(path) = reference.trim().strip_prefix("path:").map(str::trim) {
            let absolute =
                folder.join(path).canonicalize().map_err(|error| ExpansionError::Missing {
                    message: format!("the path `{path}` cannot be resolved: {error}"),
                    help: "create it; it is relative to the file that names it".into(),
                })?;
            self.text.push_str(&absolute.to_string_lossy());
            return Ok(());
        }
        let inserted = if let Some(path) = reference.trim().strip_prefix("file:") {
            let text =
                read_text(&folder.join(path.trim())).map_err(|error| ExpansionError::Missing {
                    message: format!("the secret file `{}` cannot be read: {error}", path.trim()),
                    help: "create it; its path is relative to the file that names it".into(),
                })?;
            if text.trim().is_empty() {
                return Err(ExpansionError::Missing {
                    message: format!("the secret file `{}` is empty", path.trim()),
                    help: "put the secret in it, or remove the setting".into(),
                });
            }
            self.secret_files.push(folder.join(path.trim()));
            Inserted { text: text.trim().to_owned(), is_credential: true }
        } else {
            let (name, default) = reference.split_once(":-").unzip();
            let name = name.unwrap_or(reference).trim();
            if name.is_empty() || name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
                return Err(ExpansionError::Syntax(
                    "a variable's name has only letters, digits and `_`",
                ));
            }
            // As in a shell, a default also stands in for an empty value.
            let value = variable(name).filter(|value| !value.is_empty() || default.is_none());
            match (value, default) {
                (Some(text), _) => Inserted { text, is_credential: is_credential_name(name) },
                (None, Some(default)) => {
                    self.text.push_str(default);
                    return Ok(());
                }
                (None, None) => {
                    return Err(ExpansionError::Missing {
                        message: format!("the environment variable `{name}` is not set"),
                        help: format!("set it, or give a default: `${{{name}:-VALUE}}`"),
                    });
                }
            }
        };
        self.text.push_str(&inserted.text);
        self.inserted.push(inserted);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(template: &str) -> Result<String, Vec<ExpansionError>> {
        let variable = |name: &str| match name {
            "A" => Some("${B}".to_owned()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        expand(template, Path::new(""), variable).map(|expanded| expanded.text)
    }

    #[test]
    fn values_are_inserted_once_and_defaults_cover_empty_ones() {
        assert_eq!(expanded("x${A}y ${ A }").unwrap(), "x${B}y ${B}");
        assert_eq!(expanded("${EMPTY:-d}${EMPTY}${NONE:-}${NONE:-a:-b}").unwrap(), "da:-b");
        assert_eq!(expanded("$A $$ $${A}").unwrap(), "$A $$ ${A}");
    }

    #[test]
    fn every_problem_in_a_string_is_reported() {
        let problems = expanded("${ONE} ${env:A} ${TWO").unwrap_err();
        assert!(matches!(
            problems[..],
            [ExpansionError::Missing { .. }, ExpansionError::Syntax(_), ExpansionError::Syntax(_)]
        ));
    }
}
