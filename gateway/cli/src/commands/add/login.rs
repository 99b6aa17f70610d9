//! Logs in to a server that is being added.

use std::io::{self, IsTerminal};

use toolgate_config::{Config, Namespace};
use toolgate_oauth::{OAuthUpstream, is_asking_for_login};

use super::AddArgs;
use crate::commands::doctor::is_about_credentials;
use crate::commands::login::{forget, log_in};
use crate::error::Error;
use crate::process;

/// A login that was made for a namespace that is not there yet. Unless the namespace is then
/// added, dropping this deletes the login.
pub struct NewLogin<'a> {
    config: &'a Config,
    namespace: &'a Namespace,
    is_kept: bool,
}

impl<'a> NewLogin<'a> {
    /// `None` unless a login could cure the `failure` to list the server's tools.
    pub fn if_wanted(
        config: &'a Config,
        namespace: &'a Namespace,
        args: &AddArgs,
        failure: &str,
    ) -> Result<Option<Self>, Error> {
        let name = &namespace.name;
        let Some(upstream) = OAuthUpstream::of(namespace) else { return Ok(None) };
        let is_wanted = is_about_credentials(failure)
            && process::run(async |mut signals| {
                signals.or_interrupted(is_asking_for_login(&upstream)).await
            })?;
        if !is_wanted {
            return Ok(None);
        }
        let not_added = |cause: String| Error::NotAdded { name: name.clone(), cause };
        let later = format!("`--force` writes it all the same, for `toolgate login {name}` later");
        if !args.no_browser && !has_person() {
            return Err(not_added(format!(
                "it wants a login, and this is no terminal. `--no-browser` prints the address to \
                 open, and waits. {later}"
            )));
        }
        match log_in(config, name, upstream, None, args.no_browser) {
            Ok(()) => Ok(Some(Self { config, namespace, is_kept: false })),
            Err(Error::NotLoggedIn { cause, .. }) => {
                Err(not_added(format!("it wants a login, which failed: {cause}. {later}")))
            }
            Err(error) => Err(error),
        }
    }

    pub fn keep(mut self) {
        self.is_kept = true;
    }
}

impl Drop for NewLogin<'_> {
    fn drop(&mut self) {
        if !self.is_kept
            && let Err(error) = forget(self.config, self.namespace, None)
        {
            tracing::warn!("the login that was just made cannot be deleted: {error}");
        }
    }
}

/// Whether somebody would see the address, or a browser that opens it.
fn has_person() -> bool {
    io::stderr().is_terminal() || std::env::var_os("BROWSER").is_some_and(|name| !name.is_empty())
}
