//! A description's documents, each read when a reference first leads to it.

mod parse;
mod source;

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;

use percent_encoding::percent_decode_str;
pub use source::{DocumentSource, Fetched, MAX_DOCUMENT_BYTES};
use toolgate_wire::digest::sha256;
use toolgate_wire::json::{Tree, unescape_step};
use toolgate_wire::text::excerpt;
use typed_arena::Arena;
use url::Url;

const MAX_DOCUMENTS: usize = 20_000;
const MAX_TOTAL_BYTES: usize = 128 << 20;
/// How many references may lead to each other in a row.
const MAX_HOPS: usize = 32;
/// How many searches for an anchor or an `$id` are made. Each goes through a whole document.
const MAX_SEARCHES: usize = 1000;

#[derive(Debug, Clone, thiserror::Error)]
pub enum RefError {
    #[error("the reference `{}` leads nowhere", excerpt(.0, 200))]
    Dangling(String),
    #[error("the reference `{}` cannot be read: {}", excerpt(.0, 200), .1)]
    Unreadable(String, String),
}

/// Each document that was asked for, with its hash if it could be read.
#[derive(Default)]
pub struct DocumentHashes(Vec<(Url, Option<String>)>);

impl DocumentHashes {
    /// Whether every document still reads as it did. Blocks.
    pub fn are_current(&self, source: &DocumentSource) -> bool {
        self.0.first().is_some_and(|(main, _)| *main == source.url)
            && self
                .0
                .iter()
                .all(|(url, hash)| source.read(url).ok().map(|bytes| sha256(&bytes)) == *hash)
    }
}

/// An OpenAPI description, which may span many documents.
pub struct Description<'a> {
    pub root: &'a Tree,
    source: &'a DocumentSource,
    /// Owns the documents, so that their nodes can be borrowed while more are read.
    arena: &'a Arena<Tree>,
    loaded: RefCell<LoadedDocuments<'a>>,
    /// The result of each reference that has been resolved.
    targets: RefCell<HashMap<String, Result<&'a Tree, RefError>>>,
}

/// The documents that have been read, and what they have used of the limits.
struct LoadedDocuments<'a> {
    documents: HashMap<Url, Result<&'a Tree, String>>,
    hashes: DocumentHashes,
    bytes: usize,
    alias_allowance: usize,
    searches: usize,
}

impl<'a> Description<'a> {
    pub fn open(source: &'a DocumentSource, arena: &'a Arena<Tree>) -> Result<Self, String> {
        let loaded = LoadedDocuments {
            documents: HashMap::new(),
            hashes: DocumentHashes::default(),
            bytes: 0,
            alias_allowance: parse::MAX_ALIAS_BYTES,
            searches: 0,
        };
        let root = arena.alloc(Tree::EMPTY_OBJECT);
        let mut description =
            Self { root, source, arena, loaded: loaded.into(), targets: RefCell::default() };
        description.root = description.document(&source.url)?;
        Ok(description)
    }

    pub fn into_hashes(self) -> DocumentHashes {
        self.loaded.into_inner().hashes
    }

    /// What `node` stands for: itself, unless it is a reference.
    pub fn follow(&self, mut node: &'a Tree) -> Result<&'a Tree, RefError> {
        for _ in 0..MAX_HOPS {
            let Some(reference) = reference(node) else { return Ok(node) };
            node = self.resolve(&reference)?;
        }
        Err(RefError::Dangling(reference(node).unwrap_or_default().into_owned()))
    }

    /// The member `key` of `node`, followed, if it is there and can be reached.
    pub fn member(&self, node: &'a Tree, key: &str) -> Option<&'a Tree> {
        self.follow(node.get(key)?).ok().filter(|member| !member.is_null())
    }

    pub fn text(&self, node: &'a Tree, key: &str) -> Option<Cow<'a, str>> {
        self.member(node, key)?.as_text().filter(|text| !text.trim().is_empty())
    }

    /// The node that `reference` points to, which may be a reference itself.
    pub fn resolve(&self, reference: &str) -> Result<&'a Tree, RefError> {
        if let Some(known) = self.targets.borrow().get(reference) {
            return known.clone();
        }
        let target = self.look_up(reference);
        self.targets.borrow_mut().insert(reference.to_owned(), target.clone());
        target
    }

    fn look_up(&self, reference: &str) -> Result<&'a Tree, RefError> {
        let (address, fragment) =
            reference.trim().split_once('#').unwrap_or((reference.trim(), ""));
        let has = |node: &Tree, key, text: &str| {
            node.get(key).and_then(Tree::as_str).is_some_and(|own| own == text)
        };
        let document = match address {
            "" => self.root,
            _ if has(self.root, "$self", address) => self.root,
            _ => {
                let url = self.source.url.join(address).map_err(|error| error.to_string());
                let named =
                    || self.search(self.root, &|node| has(node, "$id", address).then_some(node));
                url.and_then(|url| self.document(&url)).or_else(|why| {
                    named().ok_or_else(|| RefError::Unreadable(reference.into(), why))
                })?
            }
        };
        let decoded = percent_decode_str(fragment).decode_utf8_lossy();
        let is_anchor =
            |node: &Tree| ["$anchor", "$dynamicAnchor"].iter().any(|key| has(node, key, fragment));
        let elsewhere = || match decoded.split('/').nth(1) {
            None => self.search(document, &|node| is_anchor(node).then_some(node)),
            // A schema that was pasted in still refers to its own root.
            Some("$defs" | "definitions") => {
                self.search(document, &|node| at_pointer(node, &decoded))
            }
            Some(_) => None,
        };
        at_pointer(document, &decoded)
            .or_else(|| at_pointer(document, fragment))
            .or_else(elsewhere)
            .ok_or_else(|| RefError::Dangling(reference.into()))
    }

    fn search(
        &self,
        document: &'a Tree,
        find: &dyn Fn(&'a Tree) -> Option<&'a Tree>,
    ) -> Option<&'a Tree> {
        let searches = &mut self.loaded.borrow_mut().searches;
        *searches += 1;
        if *searches > MAX_SEARCHES {
            return None;
        }
        let mut open = vec![document];
        while let Some(node) = open.pop() {
            if let Some(found) = find(node) {
                return Some(found);
            }
            open.extend(node.members().iter().map(|(_, member)| member).chain(node.elements()));
        }
        None
    }

    fn document(&self, url: &Url) -> Result<&'a Tree, String> {
        let mut loaded = self.loaded.borrow_mut();
        if let Some(known) = loaded.documents.get(url) {
            return known.clone();
        } else if loaded.documents.len() >= MAX_DOCUMENTS || loaded.bytes > MAX_TOTAL_BYTES {
            return Err(format!(
                "the description is past the limit of {MAX_DOCUMENTS} files or 128 MiB"
            ));
        }
        let bytes = self.source.read(url);
        loaded.hashes.0.push((url.clone(), bytes.as_deref().ok().map(sha256)));
        let document = bytes.and_then(|bytes| {
            loaded.bytes += bytes.len();
            let mut tree = parse::parse(&bytes, &mut loaded.alias_allowance)
                .map_err(|error| error.to_string())?;
            if *url != self.source.url {
                self.rebase(&mut tree, url);
            }
            Ok(&*self.arena.alloc(tree))
        });
        loaded.documents.insert(url.clone(), document.clone());
        document
    }

    /// Spells each reference as the main document would, so that a node means the same anywhere.
    fn rebase(&self, node: &mut Tree, base: &Url) {
        if let Some(target) = reference(node).and_then(|reference| base.join(reference.trim()).ok())
        {
            let relative = self.source.url.make_relative(&target);
            node.set("$ref", Tree::string(relative.as_deref().unwrap_or(target.as_str())));
        }
        match node {
            Tree::Object(members) => {
                members.iter_mut().for_each(|(_, member)| self.rebase(member, base))
            }
            Tree::Array(elements) => {
                elements.iter_mut().for_each(|element| self.rebase(element, base))
            }
            Tree::Scalar(_) => {}
        }
    }
}

pub fn reference(node: &Tree) -> Option<Cow<'_, str>> {
    node.get("$ref")?.as_str()
}

/// Whether `key` is `true`, with or without quotes.
pub fn is_set(node: &Tree, key: &str) -> bool {
    node.get(key).and_then(Tree::as_text).is_some_and(|text| text.eq_ignore_ascii_case("true"))
}

/// The members of `node`'s member `key`, if it has any.
pub fn members_of<'a>(node: &'a Tree, key: &str) -> &'a [(String, Tree)] {
    node.get(key).map(Tree::members).unwrap_or_default()
}

/// The elements of `node`'s member `key`. A lone scalar counts as a list of one.
pub fn elements_of<'a>(node: &'a Tree, key: &str) -> &'a [Tree] {
    match node.get(key) {
        Some(Tree::Array(elements)) => elements,
        Some(lone @ Tree::Scalar(_)) if lone.as_str().is_some() => std::slice::from_ref(lone),
        _ => &[],
    }
}

pub fn texts_of(node: &Tree, key: &str) -> Vec<String> {
    elements_of(node, key).iter().filter_map(Tree::as_text).map(String::from).collect()
}

/// The node at a JSON Pointer, which may lack its first slash.
fn at_pointer<'a>(document: &'a Tree, pointer: &str) -> Option<&'a Tree> {
    let steps = pointer.strip_prefix('/').unwrap_or(pointer);
    if steps.is_empty() {
        return Some(document);
    }
    steps.split('/').try_fold(document, |node, step| match node {
        Tree::Array(elements) => elements.get(step.parse::<usize>().ok()?),
        _ => node.get(&unescape_step(step)),
    })
}
