//! Tells a program's options from its operands, as `getopt_long` does.
//!
//! A specification lists the options that take a value, with spaces between them. A mark after an
//! option says what the value is: `<` a file that is read, `>` one that is written, `^` one that is
//! only used. Without a mark it is text. Other options take a value only as `--name=value`.

use std::collections::BTreeSet;

use super::{Effects, is_among};
use crate::Access;
use crate::value::Value;

#[derive(Default)]
pub struct Options {
    /// The long options, and the short ones that take a value.
    pub given: Vec<Given>,
    /// Of all the options.
    names: BTreeSet<String>,
    pub operands: Vec<Value>,
    /// How many operands come before `--`, if that is there.
    pub before_dashes: Option<usize>,
}

pub struct Given {
    pub name: String,
    pub value: Option<Value>,
    pub access: Option<Access>,
}

/// `None` if `name` takes no value, and otherwise how that value is accessed.
fn lookup(specification: &str, name: &str) -> Option<Option<Access>> {
    specification.split_ascii_whitespace().find_map(|entry| match entry.strip_prefix(name)? {
        "" => Some(None),
        "<" => Some(Some(Access::Reads)),
        ">" => Some(Some(Access::Writes)),
        "^" => Some(Some(Access::Uses)),
        _ => None,
    })
}

impl Options {
    pub fn parse(args: &[Value], specification: &str) -> Self {
        Self::read(args, specification, false)
    }

    /// For a program whose options end at its first operand.
    pub fn parse_leading(args: &[Value], specification: &str) -> Self {
        Self::read(args, specification, true)
    }

    fn read(mut args: &[Value], specification: &str, stops_at_operand: bool) -> Self {
        let mut options = Self::default();
        while let Some(arg) = args.split_off_first() {
            let text = arg.known_start();
            if arg.text == "--" {
                options.before_dashes = Some(options.operands.len());
                break;
            } else if !text.starts_with('-') || arg.text == "-" {
                options.operands.push(arg.clone());
                if stops_at_operand {
                    break;
                }
            } else if text.starts_with("--") || lookup(specification, text).is_some() {
                let (name, attached) = arg.split_once('=').unzip();
                let name = name.unwrap_or(text);
                let attached =
                    attached.or_else(|| arg.gap.as_ref().map(|gap| arg.after(gap.start)));
                options.add(name, attached, specification, &mut args);
            } else {
                options.add_letters(arg, specification, &mut args);
            }
        }
        options.operands.extend_from_slice(args);
        options.names.extend(options.given.iter().map(|given| given.name.clone()));
        options
    }

    /// Reads a group such as `-xzf`, in which a letter that takes a value is the last.
    fn add_letters(&mut self, arg: &Value, specification: &str, rest: &mut &[Value]) {
        const MAX_LETTERS: usize = 64;
        for (at, letter) in arg.known_start().char_indices().skip(1).take(MAX_LETTERS) {
            let name = format!("-{letter}");
            if lookup(specification, &name).is_some() {
                let attached = Some(arg.after(at + letter.len_utf8()));
                return self.add(
                    &name,
                    attached.filter(|it| !it.text.is_empty()),
                    specification,
                    rest,
                );
            }
            self.names.insert(name);
        }
    }

    fn add(
        &mut self,
        name: &str,
        attached: Option<Value>,
        specification: &str,
        rest: &mut &[Value],
    ) {
        let listed = lookup(specification, name);
        let value = attached.or_else(|| listed.and_then(|_| rest.split_off_first().cloned()));
        let access = listed.flatten();
        self.given.push(Given { name: name.into(), value, access });
    }

    /// Whether any of the space-separated `names` is given.
    pub fn has(&self, names: &str) -> bool {
        names.split_ascii_whitespace().any(|name| self.names.contains(name))
    }

    /// Whether `name` is given, whole or shortened to no fewer than `shortest` characters.
    pub fn has_long(&self, name: &str, shortest: usize) -> bool {
        self.given.iter().any(|given| given.name.len() >= shortest && name.starts_with(&given.name))
    }

    pub fn values<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a Value> {
        let named = self.given.iter().filter(move |given| is_among(&given.name, names));
        named.filter_map(|given| given.value.as_ref())
    }

    pub fn value<'a>(&'a self, names: &'a str) -> Option<&'a Value> {
        self.values(names).last()
    }

    /// Reports the values that the specification marks as files.
    pub fn touch_files(&self, effects: &mut Effects) {
        for given in &self.given {
            if let (Some(value), Some(access)) = (&given.value, given.access) {
                effects.touch(value, access);
            }
        }
    }

    /// The operands from the `index`th on.
    pub fn operands_from(&self, index: usize) -> &[Value] {
        self.operands.get(index..).unwrap_or_default()
    }
}
