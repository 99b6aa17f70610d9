//! oidc-provider from npm, as `tests/peers/provider.ts` sets it up.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::peers::Node;
use super::{Browser, ENCRYPTED, Page, Process, Provider, project_root};

pub struct RealProvider {
    pub issuer: String,
    _process: Process,
}

impl RealProvider {
    /// `users` has a list of groups under each name. The gateway's client may come back to
    /// `/oauth/callback` under each of the `bases`.
    pub fn start(node: &Node, bases: &[&str], users: Value) -> Self {
        let redirects = Vec::from_iter(bases.iter().map(|base| format!("{base}/oauth/callback")));
        let plan = json!({
            "clientId": "toolgate",
            "clientSecret": Provider::CLIENT_SECRET,
            "redirectUris": redirects,
            "users": users,
        });
        let mut command = Command::new(&node.program);
        command.env_clear().arg(project_root().join("tests/peers/provider.ts"));
        command.arg(plan.to_string()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = Process(command.spawn().unwrap());
        // The pipe stays open, as the provider goes on writing notices to it.
        let mut lines = BufReader::new(process.0.stdout.as_mut().unwrap()).lines();
        let issuer = lines.find_map(|line| line.ok()?.strip_prefix("issuer ").map(String::from));
        Self { issuer: issuer.expect("oidc-provider did not start"), _process: process }
    }

    /// An encryption key, and `[auth]` with the gateway's client, which further keys can follow.
    pub fn sign_on_settings(&self) -> String {
        format!(
            "{ENCRYPTED}[auth]\nissuer = '{}'\naudience = 'gateway'\n\
             client_id = 'toolgate'\nclient_secret = '{}'\n",
            self.issuer,
            Provider::CLIENT_SECRET
        )
    }

    /// Goes through the provider's pages, which `page` is the first of.
    pub fn sign_in(&self, browser: &mut Browser, mut page: Page, user: &str) -> Page {
        for prompt in [r#"value="login""#, r#"value="consent""#] {
            if page.url.as_str().starts_with(&self.issuer) && page.body.contains(prompt) {
                page = browser.submit(&page, prompt, &[("login", user), ("password", "any")]);
            }
        }
        page
    }
}
