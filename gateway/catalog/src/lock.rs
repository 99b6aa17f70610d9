//! The contents of `gateway.lock`: JSON, sorted by name, one value a line, so that it diffs well.

use std::collections::BTreeMap;

use toolgate_wire::json::{JsonError, Object, Tree};

use crate::{Definition, Listing};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lock {
    pub namespaces: BTreeMap<String, Pins>,
}

/// A namespace's pins, by the upstream's names for its tools.
pub type Pins = BTreeMap<String, Pin>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pin {
    /// As the file states it. After an edit by hand, it is not the definition's.
    pub hash: String,
    pub definition: Definition,
}

impl Pin {
    pub fn new(definition: &Definition) -> Self {
        Self { hash: definition.hash.to_string(), definition: definition.clone() }
    }

    pub fn is_intact(&self) -> bool {
        *self.hash == *self.definition.hash
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LockFormatError {
    #[error("line {0} is a merge conflict marker; resolve the conflict")]
    Conflict(usize),
    #[error(
        "it has format version {0}, and this toolgate reads version {FORMAT_VERSION}; upgrade toolgate"
    )]
    Version(String),
    #[error(
        "{0}; restore it from version control, or delete it and run `toolgate lock` to pin afresh"
    )]
    Shape(String),
}

impl Lock {
    pub fn parse(text: &str) -> Result<Self, LockFormatError> {
        if let Some(index) = text.lines().position(|line| line.starts_with("<<<<<<<")) {
            return Err(LockFormatError::Conflict(index + 1));
        }
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let root = object(Some(text), "the file")?;
        match root.get("version") {
            Some(version) if version.parse() == Ok(FORMAT_VERSION) => {}
            Some(version) => return Err(LockFormatError::Version(version.to_owned())),
            None => return Err(LockFormatError::Shape("it has no `version`".into())),
        }
        let mut lock = Self::default();
        for (namespace, json) in object(root.get("namespaces"), "`namespaces`")?.members() {
            let place = format!("the namespace `{namespace}`");
            let tools = object(object(Some(json), &place)?.get("tools"), &place)?;
            let pins =
                tools.members().map(|(name, json)| Ok((name.to_owned(), read_pin(name, json)?)));
            lock.namespaces.insert(namespace.to_owned(), pins.collect::<Result<_, _>>()?);
        }
        Ok(lock)
    }

    pub fn render(&self) -> String {
        let pin = |pin: &Pin| {
            Tree::object([("hash", Tree::string(&pin.hash)), ("definition", pin.definition.tree())])
        };
        let namespace = |pins: &Pins| {
            Tree::object([("tools", Tree::object(pins.iter().map(|(name, p)| (name, pin(p)))))])
        };
        let namespaces = self.namespaces.iter().map(|(name, pins)| (name, namespace(pins)));
        let version = Tree::Scalar(FORMAT_VERSION.to_string());
        Tree::object([("version", version), ("namespaces", Tree::object(namespaces))]).pretty()
            + "\n"
    }

    /// Pins all of `listing`, unless the namespace has been pinned before. Says whether it did.
    pub fn pin_first(&mut self, namespace: &str, listing: &Listing) -> bool {
        let is_first = !self.namespaces.contains_key(namespace);
        if is_first {
            let pins = listing.tools.iter().map(|(name, tool)| (name.clone(), Pin::new(tool)));
            self.namespaces.insert(namespace.to_owned(), pins.collect());
        }
        is_first
    }

    /// Makes one tool's pin what `listing` says, which for a tool that is gone means none.
    pub fn approve(&mut self, namespace: &str, tool: &str, listing: &Listing) {
        let pins = self.namespaces.entry(namespace.to_owned()).or_default();
        match listing.tools.get(tool) {
            Some(definition) => pins.insert(tool.to_owned(), Pin::new(definition)),
            None => pins.remove(tool),
        };
    }
}

fn object<'a>(json: Option<&'a str>, what: &str) -> Result<Object<'a>, LockFormatError> {
    let parsed = json.ok_or(JsonError::NotAnObject).and_then(Object::parse);
    parsed.map_err(|error| LockFormatError::Shape(format!("{what} is malformed: {error}")))
}

fn read_pin(name: &str, json: &str) -> Result<Pin, LockFormatError> {
    let what = format!("the pin of `{name}`");
    let malformed = |why: &str| LockFormatError::Shape(format!("{what} is malformed: {why}"));
    let pin = object(Some(json), &what)?;
    let hash = pin.string("hash").ok_or_else(|| malformed("it has no `hash`"))?.into_owned();
    let definition = pin.get("definition").ok_or_else(|| malformed("it has no `definition`"))?;
    if object(Some(definition), &what)?.string("name").as_deref() != Some(name) {
        return Err(malformed("it holds another tool's definition"));
    }
    let definition = Definition::new(definition).map_err(|error| malformed(&error.to_string()))?;
    Ok(Pin { hash, definition })
}
