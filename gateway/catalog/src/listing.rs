//! What an upstream offers right now.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use toolgate_config::Namespace;
use toolgate_wire::json::{Object, ObjectWriter, quote};
use toolgate_wire::text::excerpt;

use crate::Lock;
use crate::lock::Pin;
use crate::resources::ResourceListing;
use crate::{Definition, Item};

const MAX_NAME_BYTES: usize = 256;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Listing {
    pub items: BTreeMap<Item, Definition>,
    /// The items that cannot even be hashed, each with the reason.
    pub unreadable: BTreeMap<Item, String>,
    /// Why its prompts could not be listed, if they could not.
    pub prompts_unlisted: Option<String>,
    /// Its resources, if it has any. They are data and come and go, so they are not pinned.
    pub resources: Option<ResourceListing>,
    /// Warnings about the namespace as a whole.
    pub warnings: Vec<String>,
    /// The items that a review has taken from [`Sightings`](crate::Sightings), since a server that
    /// has just started does not list them so.
    pub at_run_time: BTreeSet<Item>,
    /// The hash that an item has with every occurrence of a weak secret masked, where that differs
    /// from its own. See [`unmask_pins`](Self::unmask_pins).
    over_masked: BTreeMap<Item, Arc<str>>,
}

impl Listing {
    /// Credentials and local paths are removed from all but the names, which calls are routed by.
    pub fn new(
        namespace: &Namespace,
        tools: Vec<String>,
        prompts: Result<Vec<String>, String>,
        instructions: Option<String>,
    ) -> Self {
        let prompts_unlisted = prompts.as_ref().err().cloned();
        let prompts = prompts.unwrap_or_default();
        let instructions =
            instructions.map(|text| ObjectWriter::default().string("instructions", &text).finish());
        let read = |mask: &dyn Fn(String) -> String| {
            let clean = |json| namespace.local_paths.to_placeholders(mask(json));
            let mut listing = Self::default();
            listing.add_named(Item::Tool, &tools, clean);
            listing.add_named(Item::Prompt, &prompts, clean);
            if let Some(json) = &instructions {
                listing.add(Item::Instructions, &clean(json.clone()));
            }
            listing
        };
        let secrets = &namespace.secrets;
        let mut listing = Self { prompts_unlisted, ..read(&|json| secrets.mask_definition(json)) };
        let mut all = tools.iter().chain(&prompts).chain(&instructions);
        if all.any(|json| secrets.mask_every_occurrence(json).is_some()) {
            let over_masked = read(&|json| secrets.mask_every_occurrence(&json).unwrap_or(json));
            for (item, other) in over_masked.items {
                if listing.items.get(&item).is_some_and(|own| own.hash != other.hash) {
                    listing.over_masked.insert(item, other.hash);
                }
            }
        }
        listing
    }

    /// Updates the pins in which a weak secret was masked where it is only an ordinary word. Such a
    /// pin is of the same definition, and no drift. Returns whether there were any.
    pub fn unmask_pins(&self, namespace: &str, lock: &mut Lock) -> bool {
        let Some(pins) = lock.namespaces.get_mut(namespace) else { return false };
        let mut has_changed = false;
        for (item, hash) in &self.over_masked {
            if let Some(pin) = pins.get_mut(item)
                && let Some(live) = self.items.get(item)
                && pin.is_intact()
                && *pin.hash == **hash
            {
                *pin = Pin { hash: live.hash.to_string(), definition: live.clone(), ..pin.clone() };
                has_changed = true;
            }
        }
        has_changed
    }

    /// Adds an adapter's warnings, and the tools that it could not make, each with the reason.
    pub fn with_omissions(
        mut self,
        namespace: &Namespace,
        skipped: Vec<(String, String)>,
        warnings: Vec<String>,
    ) -> Self {
        let clean = |text: String| namespace.secrets.redact(&text).into_owned();
        self.unreadable
            .extend(skipped.into_iter().map(|(name, why)| (Item::Tool(name), clean(why))));
        self.warnings = warnings.into_iter().map(clean).collect();
        self
    }

    /// Adds the resources and the resource templates, each as JSON text.
    pub fn with_resources(self, namespace: &Namespace, all: Option<[Vec<String>; 2]>) -> Self {
        let clean = |all: Vec<String>| {
            all.into_iter().map(|json| namespace.secrets.redact_json(json)).collect()
        };
        Self {
            resources: all.map(|[resources, templates]| {
                ResourceListing::new(clean(resources), clean(templates))
            }),
            ..self
        }
    }

    pub fn tool_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.items.keys().filter_map(Item::as_tool)
    }

    fn add_named(
        &mut self,
        item: fn(String) -> Item,
        definitions: &[String],
        clean: impl Fn(String) -> String,
    ) {
        for (index, json) in definitions.iter().enumerate() {
            let name =
                Object::parse_with_duplicates(json).ok().and_then(|object| object.string("name"));
            match name.as_deref().unwrap_or_default() {
                "" => self.reject(item(format!("(number {})", index + 1)), "it has no name"),
                name if name.len() > MAX_NAME_BYTES => {
                    self.reject(item(excerpt(name, 64).into()), "its name is longer than 256 bytes")
                }
                name => match clean(json.clone()) {
                    cleaned if cleaned == *json => self.add(item(name.into()), json),
                    cleaned => {
                        let object = Object::parse_with_duplicates(&cleaned).unwrap_or_default();
                        self.add(item(name.into()), &object.replacing("name", &quote(name)));
                    }
                },
            }
        }
    }

    fn add(&mut self, item: Item, json: &str) {
        match (Definition::new(json), self.items.get(&item)) {
            _ if self.unreadable.contains_key(&item) => {}
            (Err(error), _) => self.reject(item, &error.to_string()),
            (Ok(new), Some(earlier)) if earlier.hash != new.hash => {
                self.reject(item, "the upstream lists two different definitions under this name")
            }
            (Ok(new), _) => _ = self.items.insert(item, new),
        }
    }

    fn reject(&mut self, item: Item, why: &str) {
        self.items.remove(&item);
        self.unreadable.insert(item, why.to_owned());
    }
}
