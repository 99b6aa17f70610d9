//! Notices that a file holds more than the edit which a client was asked to make.
//!
//! The file is kept before the client's dialog opens, and looked at again once the edit is made.
//! Its user can write in between, and an undo must not take that back as the call's doing.

use std::path::Path;

use tokio::task::spawn_blocking;
use toolgate_core::{CallRecord, FileChange, FileState};
use toolgate_store::files::{KeptContents, observe};
use toolgate_wire::stand_in;

use crate::FileEdit;
use crate::call::Call;

/// Marks as unconfirmed the files of a client's write that are not as it asked.
pub async fn mark(call: &Call<'_>, entry: &mut CallRecord) {
    let Some(json) = call.arguments.clone() else { return };
    let contents = call.engine.kept_contents();
    let (id, tool) = (entry.id.clone(), entry.tool.clone());
    let mut files = entry.detail.files.clone();
    let check = move || {
        let edit = FileEdit::parse(&tool, &json).filter(|_| !stand_in::is_in(&json))?;
        for file in &mut files {
            file.unconfirmed |= differs(&edit, file, &id, &contents).unwrap_or(false);
        }
        Some(files)
    };
    if let Ok(Some(files)) = spawn_blocking(check).await {
        entry.detail.files = files;
    }
}

/// `None` if it cannot be told. Only letters and digits are compared, as clients adjust quotes and
/// spaces, and other hooks format the file.
fn differs(edit: &FileEdit, file: &FileChange, call: &str, kept: &KeptContents) -> Option<bool> {
    let Some(FileState::File { bytes, .. }) = file.confirmed_after() else { return None };
    let earlier = match &file.before {
        FileState::Absent => Vec::new(),
        state => kept.find(call, state.hash()?)?.1,
    };
    let asked = edit.apply(str::from_utf8(&earlier).ok()?)?;
    let now = String::from_utf8(observe(Path::new(&file.path), *bytes).content).ok()?;
    Some(!letters(&asked).eq(letters(&now)))
}

fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| c.is_alphanumeric())
}
