//! The gateway's variables, for a child that would have had them from its client.

use std::path::Path;

use toolgate_config::Program;
use toolgate_core::{Secrets, is_credential_name};

/// The variables that configure the gateway itself begin so.
const OWN_PREFIX: &str = "TOOLGATE_";

#[derive(Default)]
pub struct InheritedVariables(Vec<(String, String)>);

impl InheritedVariables {
    /// All variables but those that hold one of the deployment's `secrets` which `program` is not
    /// given anyway. They are told by their values, as a credential often goes by several names.
    pub fn for_program(program: &Program, secrets: &Secrets) -> Self {
        let is_given = |value: &str| {
            let mut words = program.args.iter().chain(program.env.iter().map(|(_, own)| own));
            words.any(|word| word.contains(value))
        };
        let mut variables = Vec::new();
        for (name, value) in std::env::vars_os() {
            let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) else { continue };
            // A weak credential is recognised only beside its name.
            let assignment = format!("{name}={value}");
            let is_secret = secrets.redact(&assignment) != assignment && !is_path(&value);
            // That is how a client hands on a variable which the entry names, and which is not set.
            let is_unset = value.is_empty() || value == format!("${{{name}}}");
            if is_secret && !is_given(&value) {
                tracing::debug!("a child does not inherit {name}, which is another's credential");
            } else if !is_unset && !name.starts_with(OWN_PREFIX) {
                variables.push((name, value));
            }
        }
        Self(variables)
    }

    /// `program` with these variables, below its own.
    pub fn add_to(&self, program: &Program) -> Program {
        let env = self.0.iter().chain(&program.env).cloned().collect();
        Program { env, ..program.clone() }
    }

    /// The values that are named like credentials. The deployment does not know them, and they must
    /// stay out of its logs all the same.
    pub fn credentials(&self) -> Secrets {
        let named = self.0.iter().filter(|(name, _)| is_credential_name(name));
        let values = named.map(|(_, value)| value).filter(|value| !is_path(value));
        Secrets::new(values.cloned().collect())
    }
}

/// `SSH_AUTH_SOCK` and its like only name where a credential is.
fn is_path(value: &str) -> bool {
    value.starts_with('/') && Path::new(value).exists()
}
