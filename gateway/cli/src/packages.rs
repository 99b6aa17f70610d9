//! Commands that fetch a server from a registry each time, such as `npx` and `uvx`.

use std::path::Path;

/// Launchers' options whose value is the package.
const PACKAGE_OPTIONS: [&str; 4] = ["-p", "--package", "--from", "--spec"];
/// Launchers' other options that take a value.
const VALUE_OPTIONS: [&str; 10] = [
    "--registry",
    "--cache",
    "--prefix",
    "--node-options",
    "--python",
    "--with",
    "--index",
    "--index-url",
    "--extra-index-url",
    "--directory",
];

/// What to tell the user, if `command` runs whichever version of a package is the newest.
pub fn unpinned_warning(command: &[String]) -> Option<String> {
    let package = command.get(package_position(command)?)?;
    let name = without_version(package);
    let version = package.strip_prefix(name)?.trim_start_matches(['@', '=']);
    let parts = Vec::from_iter(version.split('.'));
    let is_exact = parts.iter().take(3).all(|part| part.starts_with(|c: char| c.is_ascii_digit()))
        && (parts.len() >= 3 || (parts.len() == 2 && !is_npm(command)));
    (!is_exact).then(|| {
        format!(
            "`{package}` names no exact version, so a new release can change its tools, which are \
             then withheld for review; write `{name}@VERSION` in its `command`"
        )
    })
}

/// `command` without its package's version, which does not make it another server.
pub fn without_package_version(mut command: Vec<String>) -> Vec<String> {
    if let Some(package) = package_position(&command).and_then(|index| command.get_mut(index)) {
        *package = without_version(package).to_owned();
    }
    command
}

fn program(command: &[String]) -> Option<&str> {
    Path::new(command.first()?).file_stem()?.to_str()
}

fn is_npm(command: &[String]) -> bool {
    !matches!(program(command), Some("uvx" | "uv" | "pipx"))
}

fn package_position(command: &[String]) -> Option<usize> {
    let word = |index: usize| command.get(index).map(String::as_str);
    let mut index = match (program(command)?, word(1), word(2)) {
        ("npx" | "bunx" | "pnpx" | "uvx", ..) => 1,
        ("pnpm" | "yarn", Some("dlx"), _) | ("npm", Some("exec"), _) => 2,
        ("bun", Some("x"), _) | ("pipx", Some("run"), _) => 2,
        ("uv", Some("tool"), Some("run")) => 3,
        _ => return None,
    };
    while let Some(option) = word(index).filter(|word| word.starts_with('-')) {
        // To uv, `-p` is the Python to use.
        let is_python = option == "-p" && !is_npm(command);
        if PACKAGE_OPTIONS.contains(&option) && !is_python {
            index += 1;
            break;
        }
        index += if is_python || VALUE_OPTIONS.contains(&option) { 2 } else { 1 };
    }
    let package = word(index)?;
    let is_from_registry = !package.starts_with(['.', '/', '~']) && !package.contains([':', '$']);
    is_from_registry.then_some(index)
}

/// The `@` that begins a scope, as in `@playwright/mcp`, is part of the name.
fn without_version(package: &str) -> &str {
    let end = package.match_indices(['@', '=', '<', '>', '~']).find(|(index, _)| *index > 0);
    end.and_then(|(index, _)| package.get(..index)).unwrap_or(package)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_registrys_package_without_an_exact_version_draws_a_warning() {
        for (command, unpinned) in [
            ("npx -y @playwright/mcp@latest --headless", Some("@playwright/mcp")),
            ("/usr/bin/npx --registry x.example some-server@1", Some("some-server")),
            ("pnpm dlx some-server@^1.2.3", Some("some-server")),
            ("uvx --python 3.12 --from some-server>=1.0 serve", Some("some-server")),
            ("uvx -p 3.12 some-server", Some("some-server")),
            ("npx -y @playwright/mcp@0.0.41", None),
            ("uvx some-server==2025.1", None),
            ("uvx --from git+https://example.com/x serve", None),
            ("node server.js", None),
        ] {
            let words = Vec::from_iter(command.split(' ').map(String::from));
            let warning = super::unpinned_warning(&words);
            let advised = warning.as_ref().and_then(|text| text.split('`').nth(3));
            assert_eq!(
                advised.and_then(|text| text.strip_suffix("@VERSION")),
                unpinned,
                "{command}"
            );
        }
    }
}
