//! The contents of `gateway.lock`: JSON, sorted by name, one value a line, so that it diffs well.

use std::collections::BTreeMap;

use toolgate_config::Namespace;
use toolgate_wire::json::{JsonError, Object, Tree};

use crate::meaning::is_same;
use crate::{Change, Definition, Item};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lock {
    pub namespaces: BTreeMap<String, Pins>,
}

/// The pins of one namespace.
pub type Pins = BTreeMap<Item, Pin>;

pub fn pinned_tools(pins: &Pins) -> impl Iterator<Item = (&str, &Pin)> + Clone {
    pins.iter().filter_map(|(item, pin)| Some((item.as_tool()?, pin)))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pin {
    /// The hash that the file states. After an edit by hand, it is not that of the definition.
    pub hash: String,
    pub definition: Definition,
    /// The server offers the item only once it has been running, so its absence is no drift.
    pub is_run_time: bool,
    /// A second definition, which the server changes to while it runs.
    pub later: Option<Box<Pin>>,
}

impl Pin {
    pub fn new(definition: &Definition) -> Self {
        let hash = definition.hash.to_string();
        Self { hash, definition: definition.clone(), is_run_time: false, later: None }
    }

    pub fn is_intact(&self) -> bool {
        *self.hash == *self.definition.hash && self.later.as_deref().is_none_or(Self::is_intact)
    }

    /// Its definitions: one, or two if the server changes it while it runs.
    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        std::iter::once(self).chain(self.later.as_deref()).map(|pin| &pin.definition)
    }

    /// The pinned definition that `live` differs from only in what varies from start to start.
    pub fn matching(&self, namespace: &Namespace, live: &Definition) -> Option<&Definition> {
        self.definitions().find(|pinned| is_same(namespace, pinned, live))
    }

    pub fn matches(&self, namespace: &Namespace, live: &Definition) -> bool {
        self.is_intact() && self.matching(namespace, live).is_some()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LockFormatError {
    #[error("line {0} is a merge conflict marker; resolve the conflict")]
    Conflict(usize),
    #[error(
        "it has format version {0}, and this toolgate reads version {FORMAT_VERSION}; \
         upgrade toolgate"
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
        if text.trim().is_empty() {
            return Err(LockFormatError::Shape("it is empty".into()));
        }
        let root = object(Some(text), "the file")?;
        match root.get("version") {
            Some(version) if version.parse() == Ok(FORMAT_VERSION) => {}
            Some(version) if version.parse::<u64>().is_ok() => {
                return Err(LockFormatError::Version(version.to_owned()));
            }
            Some(_) => {
                return Err(LockFormatError::Shape("its `version` is not a whole number".into()));
            }
            None => return Err(LockFormatError::Shape("it has no `version`".into())),
        }
        let mut lock = Self::default();
        for (namespace, json) in object(root.get("namespaces"), "`namespaces`")?.members() {
            lock.namespaces.insert(namespace.to_owned(), read_pins(namespace, json)?);
        }
        Ok(lock)
    }

    pub fn render(&self) -> String {
        let namespaces = self.namespaces.iter().map(|(name, pins)| (name, render_pins(pins)));
        let version = Tree::Scalar(FORMAT_VERSION.to_string());
        Tree::object([("version", version), ("namespaces", Tree::object(namespaces))]).pretty()
            + "\n"
    }

    /// Pins the live definition of `change`, or removes the pin if the item is gone.
    pub fn approve(&mut self, namespace: &str, change: &Change) {
        let pins = self.namespaces.entry(namespace.to_owned()).or_default();
        let old = pins.remove(&change.item);
        let Some(live) = &change.live else { return };
        let pin = match old {
            // The server's next start will list the definition that is pinned already.
            Some(old) if change.is_at_run_time && !old.is_run_time => {
                Pin { later: Some(Box::new(Pin::new(live))), ..old }
            }
            _ => Pin { is_run_time: change.is_at_run_time, ..Pin::new(live) },
        };
        pins.insert(change.item.clone(), pin);
    }
}

fn render_pin(pin: &Pin) -> Tree {
    let mut members = vec![("hash", Tree::string(&pin.hash))];
    if pin.is_run_time {
        members.push(("run_time", Tree::boolean(true)));
    }
    members.push(("definition", pin.definition.tree()));
    members.extend(pin.later.as_deref().map(|later| ("later", render_pin(later))));
    Tree::object(members)
}

fn render_pins(pins: &Pins) -> Tree {
    let mut sections = Vec::new();
    let mut tools = Vec::new();
    let mut prompts = Vec::new();
    for (item, pin) in pins {
        let pin = render_pin(pin);
        match item {
            Item::Instructions => sections.push(("instructions", pin)),
            Item::Tool(name) => tools.push((name, pin)),
            Item::Prompt(name) => prompts.push((name, pin)),
        }
    }
    sections.push(("tools", Tree::object(tools)));
    if !prompts.is_empty() {
        sections.push(("prompts", Tree::object(prompts)));
    }
    Tree::object(sections)
}

fn read_pins(namespace: &str, json: &str) -> Result<Pins, LockFormatError> {
    let place = format!("the namespace `{namespace}`");
    let sections = object(Some(json), &place)?;
    let tools = object(sections.get("tools"), &place)?;
    let prompts = object(sections.get("prompts").or(Some("{}")), &place)?;
    let tools = tools.members().map(|(name, json)| (Item::Tool(name.into()), json));
    let prompts = prompts.members().map(|(name, json)| (Item::Prompt(name.into()), json));
    let all = tools
        .chain(prompts)
        .chain(sections.get("instructions").map(|json| (Item::Instructions, json)));
    all.map(|(item, json)| read_pin(&item, json).map(|pin| (item, pin))).collect()
}

fn object<'a>(json: Option<&'a str>, what: &str) -> Result<Object<'a>, LockFormatError> {
    let parsed = json.ok_or(JsonError::NotAnObject).and_then(Object::parse);
    parsed.map_err(|error| LockFormatError::Shape(format!("{what} is malformed: {error}")))
}

fn read_pin(item: &Item, json: &str) -> Result<Pin, LockFormatError> {
    let what = format!("the pin of `{item}`");
    let members = object(Some(json), &what)?;
    let mut pin = read_definition(item, &members, &what)?;
    pin.is_run_time = members.get("run_time") == Some("true");
    if let later @ Some(_) = members.get("later") {
        pin.later = Some(Box::new(read_definition(item, &object(later, &what)?, &what)?));
    }
    Ok(pin)
}

/// A definition with its stated hash. `what` names the pin in errors.
fn read_definition(item: &Item, pin: &Object<'_>, what: &str) -> Result<Pin, LockFormatError> {
    let malformed = |why: &str| LockFormatError::Shape(format!("{what} is malformed: {why}"));
    let hash = pin.string("hash").ok_or_else(|| malformed("it has no `hash`"))?.into_owned();
    let definition = pin.get("definition").ok_or_else(|| malformed("it has no `definition`"))?;
    if let Item::Tool(name) | Item::Prompt(name) = item
        && object(Some(definition), what)?.string("name").as_deref() != Some(name)
    {
        return Err(malformed("it holds a definition with another name"));
    }
    let definition = Definition::new(definition).map_err(|error| malformed(&error.to_string()))?;
    Ok(Pin { hash, definition, is_run_time: false, later: None })
}
