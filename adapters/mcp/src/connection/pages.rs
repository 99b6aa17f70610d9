//! Reads a list page by page, and tells where it ends.
//!
//! Many clients read only the first page, so servers get away with cursors that never advance,
//! that lead in a circle, or that are empty on the last page. The list ends when paging has
//! stopped bringing anything new.

use std::collections::HashSet;

use toolgate_adapter::{SendOutcome, UpstreamError};
use toolgate_wire::json::{Object, ObjectWriter, as_array};
use toolgate_wire::request::ListKind;
use toolgate_wire::{Version, rpc};

use crate::peer::Peer;

const MAX_PAGES: usize = 1000;
pub const MAX_ITEMS: usize = 10_000;
const MAX_LIST_BYTES: usize = 64 << 20;
/// How many pages in a row may bring nothing new under new cursors. A filtered list has some.
const MAX_BARREN_PAGES: usize = 50;
/// The protocol counts these as cursors, and many servers mean by them that there is no more.
const BLANK_CURSORS: [&str; 3] = [r#""""#, "0", "false"];

/// Adds each page to `items`. If the server `may_lack` the list, an unknown method is no error.
pub async fn read(
    peer: &Peer,
    version: Version,
    list: ListKind,
    may_lack: bool,
    items: &mut Vec<String>,
) -> Result<(), UpstreamError> {
    let method = list.method();
    let key = list.key();
    let mut names = HashSet::new();
    let mut cursors = HashSet::new();
    let mut cursor: Option<String> = None;
    let mut barren_pages = 0;
    let mut bytes = 0;
    for _ in 0..MAX_PAGES {
        let mut params = ObjectWriter::default();
        params.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
        let is_blank = cursor.as_deref().is_some_and(|cursor| BLANK_CURSORS.contains(&cursor));
        let result = match peer.ask(method, Some(version), params).await {
            SendOutcome::Answered(Err(e)) if e.code == rpc::METHOD_NOT_FOUND && may_lack => {
                return Ok(());
            }
            SendOutcome::Answered(Ok(result)) => result,
            _ if is_blank && !peer.context.is_lost() => return Ok(()),
            outcome => peer.result(method, outcome)?,
        };
        let page = Object::parse(&result).unwrap_or_default();
        let listed = match page.get(key) {
            // Go writes an empty list as null, or leaves it out.
            None | Some("null") if cursor.is_some() => Some(Vec::new()),
            listed => listed.and_then(as_array),
        };
        let listed = listed.ok_or_else(|| {
            UpstreamError::malformed(format!("its answer to `{method}` has no `{key}` array"))
        })?;
        let has_new = add_new(list, listed, &mut names, items);
        bytes += result.len();
        if items.len() > MAX_ITEMS || bytes > MAX_LIST_BYTES {
            break;
        }
        let Some(next) = page.present("nextCursor") else { return Ok(()) };
        let is_repeated = !cursors.insert(next.to_owned());
        barren_pages = if has_new { 0 } else { barren_pages + 1 };
        if (is_repeated && !has_new) || barren_pages > MAX_BARREN_PAGES {
            return Ok(());
        }
        cursor = Some(next.to_owned());
    }
    Err(UpstreamError::malformed(format!(
        "its list goes past the limit of {MAX_ITEMS} {key}, {MAX_PAGES} pages or 64 MiB"
    )))
}

/// Adds the items that no earlier page had, and says whether there were any. A name that one page
/// has twice is a clash, which the catalog reports.
fn add_new(
    list: ListKind,
    page: Vec<&str>,
    names: &mut HashSet<String>,
    items: &mut Vec<String>,
) -> bool {
    let key = match list {
        ListKind::Tools | ListKind::Prompts => "name",
        ListKind::Resources => "uri",
        ListKind::Templates => "uriTemplate",
    };
    let mut new_names = Vec::new();
    for item in page {
        let name = Object::parse(item).ok().and_then(|members| members.string(key));
        let name = name.as_deref().unwrap_or(item);
        if !names.contains(name) {
            new_names.push(name.to_owned());
            items.push(item.to_owned());
        }
    }
    let has_new = !new_names.is_empty();
    names.extend(new_names);
    has_new
}
