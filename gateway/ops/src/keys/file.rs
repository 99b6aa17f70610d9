//! Edits one principal's table in `gateway.toml`, and keeps the file's comments and layout.

use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike};
use toolgate_config::read_text;

use super::KeyError;

/// Replaces the file in one step, under a lock, so that two commands at once lose no key. Blocks.
pub fn edit_principal(
    file: &Path,
    principal: &str,
    change: impl FnOnce(&mut dyn TableLike),
) -> Result<(), KeyError> {
    let edit = || {
        let file = file.canonicalize()?;
        let folder = file.parent().unwrap_or(&file);
        let guard = std::fs::File::open(folder)?;
        guard.lock()?;
        let old = read_text(&file)?;
        let mut document = old.parse().map_err(|_| io::Error::other("it is not valid TOML"))?;
        let table = principal_table(&mut document, principal);
        change(table.ok_or_else(|| io::Error::other("`principals` is not a table of tables"))?);
        let line_end = if old.contains("\r\n") { "\r\n" } else { "\n" };
        replace(&file, folder, &document.to_string().replace("\r\n", "\n").replace('\n', line_end))
    };
    edit().map_err(|source| KeyError::NotEdited { file: file.to_owned(), source })
}

/// Adds the table if it is missing, in the style of the others.
fn principal_table<'a>(document: &'a mut DocumentMut, name: &str) -> Option<&'a mut dyn TableLike> {
    let principals = document.entry("principals").or_insert_with(|| {
        let mut table = Table::new();
        table.set_implicit(true);
        table.into()
    });
    let empty =
        if principals.is_inline_table() { InlineTable::new().into() } else { toml_edit::table() };
    principals.as_table_like_mut()?.entry(name).or_insert(empty).as_table_like_mut()
}

fn replace(file: &Path, folder: &Path, text: &str) -> io::Result<()> {
    let metadata = file.metadata()?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(metadata.permissions())?;
    // For root, editing the file of a gateway that runs as someone else.
    let _ = fchown(draft.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(())
}

/// A lone string counts as a list of one.
pub fn listed(table: &dyn TableLike, key: &str) -> Array {
    let item = table.get(key);
    item.and_then(Item::as_array)
        .cloned()
        .unwrap_or_else(|| Array::from_iter(item.and_then(Item::as_str)))
}

/// Adds `text` to the list under `key`, unless it is there.
pub fn append(table: &mut dyn TableLike, key: &str, text: &str) {
    let mut all = listed(table, key);
    if all.iter().all(|known| known.as_str() != Some(text)) {
        // A comment after the last entry stays with it.
        let after = all
            .trailing()
            .as_str()
            .filter(|text| text.contains('\n'))
            .map(|text| format!("{text}  "));
        match after {
            Some(after) => {
                all.push_formatted(toml_edit::Value::from(text).decorated(after, ""));
                all.set_trailing("\n");
            }
            None => all.push(text),
        }
        *table.entry(key).or_insert(Item::None) = all.into();
    }
}

/// Removes the entries that `is_meant` from the list under `key`, and the list if it is then empty.
pub fn remove(table: &mut dyn TableLike, key: &str, mut is_meant: impl FnMut(&str) -> bool) {
    let mut all = listed(table, key);
    let meant = Vec::from_iter(
        all.iter()
            .enumerate()
            .filter_map(|(at, value)| value.as_str().is_some_and(&mut is_meant).then_some(at)),
    );
    for &at in meant.iter().rev() {
        // What stands before an entry ends the line of the one above, with that one's comment.
        let before = all
            .remove(at)
            .decor()
            .prefix()
            .and_then(|text| text.as_str())
            .unwrap_or_default()
            .to_owned();
        match all.get_mut(at) {
            Some(next) => next.decor_mut().set_prefix(before),
            None => all.set_trailing(before.trim_end_matches(' ')),
        }
    }
    if all.is_empty() {
        table.remove(key);
    } else if !meant.is_empty() {
        *table.entry(key).or_insert(Item::None) = all.into();
    }
}
