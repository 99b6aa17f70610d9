//! The options of `add`, and the namespace's file that they stand for.

use std::collections::BTreeMap;
use std::path::Path;

use clap::ArgGroup;
use toolgate_wire::json::quote;

use crate::args::FormatArgs;
use crate::drafting::{path_from_namespaces, toml_array, toml_key};
use crate::error::Error;

#[derive(Debug, clap::Args)]
#[command(group(ArgGroup::new("source").required(true).args(["openapi", "url", "command"])))]
pub struct AddArgs {
    /// The namespace; its tools appear as NAME__TOOL
    pub name: String,
    /// An OpenAPI description, as a file or a URL
    #[arg(long, value_name = "SPEC")]
    pub openapi: Option<String>,
    /// Where the service is, base path included [default: the description's server]
    #[arg(long, value_name = "URL", requires = "openapi")]
    pub base_url: Option<String>,
    /// The folder that references may lead into [default: the description's own]
    #[arg(long, value_name = "DIR", requires = "openapi")]
    root: Option<String>,
    /// A credential for a security scheme, as in 'bearerAuth.token=${TOKEN}'; may be repeated
    #[arg(long, value_name = "SCHEME.KEY=VALUE", requires = "openapi")]
    auth: Vec<String>,
    /// An MCP server's address
    #[arg(long)]
    url: Option<String>,
    /// Sent with every request, as in 'Authorization: Bearer ${TOKEN}'; may be repeated
    #[arg(long, value_name = "NAME: VALUE", conflicts_with = "command")]
    header: Vec<String>,
    /// A variable for the MCP server; may be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "command")]
    env: Vec<String>,
    /// Only these tools, by name or glob; for OpenAPI also tag:TAG, method:GET or /PATH
    #[arg(long, value_name = "FILTER")]
    include: Vec<String>,
    /// Not these tools
    #[arg(long, value_name = "FILTER")]
    exclude: Vec<String>,
    #[arg(long, default_value = "reviewed", ignore_case = true)]
    #[arg(value_parser = ["trusted", "guarded", "reviewed", "untrusted"])]
    trust: String,
    /// If the server wants a login, only print the address to open, and wait
    #[arg(long, requires = "url")]
    pub no_browser: bool,
    /// Write the file even if its tools cannot be listed now, and do not log in
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub format: FormatArgs,
    /// An MCP server's program and arguments
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

impl AddArgs {
    /// The namespace's file. `folder` is that of `gateway.toml`.
    pub fn to_toml(&self, folder: &Path) -> Result<String, Error> {
        let mut lines = vec![format!("trust = {}", quote(&self.trust.to_ascii_lowercase()))];
        lines.push(r#"on_drift = "pinned""#.into());
        let line = |key: &str, value: String| format!("{key} = {value}");
        let filters = [("include", &self.include), ("exclude", &self.exclude)];
        let filters = filters
            .into_iter()
            .filter(|(_, all)| !all.is_empty())
            .map(|(key, all)| line(key, toml_array(all)));
        let path = |text: &String| {
            quote(&if text.contains("://") {
                text.clone()
            } else {
                path_from_namespaces(text, folder)
            })
        };
        if let Some(spec) = &self.openapi {
            lines.extend(["\n[openapi]".into(), line("spec", path(spec))]);
            lines.extend(self.base_url.iter().map(|url| line("base_url", quote(url))));
            lines.extend(self.root.iter().map(|root| line("root", path(root))).chain(filters));
        } else {
            lines.extend(filters.chain(["\n[mcp]".into()]));
            lines.extend(self.url.iter().map(|url| line("url", quote(url))));
            lines.extend(
                (!self.command.is_empty()).then(|| line("command", toml_array(&self.command))),
            );
            lines.extend(self.cwd(folder).map(|cwd| line("cwd", quote(&cwd))));
        }
        let tables = [
            ("headers", pairs(&self.header, ':', "--header 'NAME: VALUE'")?),
            ("env", pairs(&self.env, '=', "--env NAME=VALUE")?),
        ];
        for (name, pairs) in tables.iter().filter(|(_, pairs)| !pairs.is_empty()) {
            let entries = Vec::from_iter(
                pairs.iter().map(|(name, value)| line(&toml_key(name), quote(value))),
            );
            lines.push(line(name, format!("{{ {} }}", entries.join(", "))));
        }
        let usage = "--auth SCHEME.KEY=VALUE";
        let mut schemes = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in pairs(&self.auth, '=', usage)? {
            let (scheme, name) =
                name.rsplit_once('.').ok_or_else(|| Error::Usage(format!("write {usage}")))?;
            schemes.entry(scheme).or_default().push(line(&toml_key(name), quote(value)));
        }
        for (scheme, entries) in schemes {
            lines.push(format!("\n[openapi.auth.{}]\n{}", toml_key(scheme), entries.join("\n")));
        }
        Ok(lines.join("\n") + "\n")
    }

    /// A command that names files from here must run here.
    fn cwd(&self, folder: &Path) -> Option<String> {
        let names_file = |word: &String| Path::new(word).is_relative() && Path::new(word).exists();
        let is_elsewhere = Path::new(".").canonicalize().ok() != folder.canonicalize().ok();
        (is_elsewhere && self.command.iter().any(names_file))
            .then(|| path_from_namespaces(".", folder))
    }
}

/// Splits each option at `separator`. The error does not repeat one, as it may be a credential.
fn pairs<'a>(
    options: &'a [String],
    separator: char,
    usage: &str,
) -> Result<Vec<(&'a str, &'a str)>, Error> {
    let split = |option: &'a String| {
        option.split_once(separator).map(|(name, value)| (name.trim(), value.trim()))
    };
    options
        .iter()
        .map(split)
        .collect::<Option<_>>()
        .ok_or_else(|| Error::Usage(format!("write {usage}")))
}
