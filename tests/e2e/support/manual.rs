//! The manual's examples, for tests that put them to work.

use std::path::Path;

use super::project_root;

/// The fenced blocks of `docs/PAGE.md` in this language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    blocks_in(&project_root().join(format!("docs/{page}.md")), language)
}

pub fn blocks_in(file: &Path, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(file).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    let of_language = fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    of_language.map(str::to_owned).collect()
}

/// The example whose first line names `file`.
pub fn example(page: &str, file: &str) -> String {
    let language = file.rsplit('.').next().unwrap();
    let is_it = |block: &String| block.starts_with(&format!("# {file}\n"));
    blocks(page, language).into_iter().find(is_it).unwrap()
}

/// The rules or the limits of the recipe `policies/NAME.toml`, for `kind` `rule` or `limit`.
pub fn recipe(name: &str, kind: &str) -> String {
    let whole = example("policies", &format!("policies/{name}.toml"));
    let tables = whole.split("\n\n").filter(|table| table.contains(&format!("[[{kind}]]")));
    tables.map(|table| format!("{table}\n")).collect()
}

/// The table `[name]` of an example, up to the next empty line.
pub fn table(example: &str, name: &str) -> String {
    let (_, rest) = example.split_once(&format!("[{name}]\n")).unwrap();
    format!("[{name}]\n{}\n", rest.split("\n\n").next().unwrap())
}
