//! The text of a client's file, as JSON with comments or as TOML. An edit keeps the rest as it is.

use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item, Table, TableLike};

pub enum Document {
    /// Dropping the root node would empty the object.
    Json(CstRootNode, CstObject),
    Toml(DocumentMut),
}

/// A key on the way to a table holds something else.
#[derive(Debug, thiserror::Error)]
#[error("its `{0}` is not an object")]
pub struct NotATable(String);

impl Document {
    /// The file's name tells the format.
    pub fn parse(path: &Path, text: &str) -> Result<Self, String> {
        if is_toml(path) {
            // The parser's own message quotes the line, which may hold a credential.
            return text.parse().map(Self::Toml).map_err(|error: toml_edit::TomlError| {
                let before = error.span().and_then(|span| text.get(..span.start));
                let line = before.unwrap_or_default().split('\n').count();
                format!("it is not TOML: {} on line {line}", error.message())
            });
        }
        let root = parse_json(text)?;
        let object = root.object_value_or_create().ok_or("it must hold a JSON object")?;
        Ok(Self::Json(root, object))
    }

    pub fn empty(path: &Path) -> Result<Self, String> {
        Self::parse(path, if is_toml(path) { "" } else { "{}\n" })
    }

    pub fn text(&self) -> String {
        match self {
            Self::Json(root, _) => root.to_string(),
            Self::Toml(document) => document.to_string(),
        }
    }

    /// The keys of the table at `path`, in the file's order and with any repeats.
    pub fn keys(&self, path: &[String]) -> Vec<String> {
        match self {
            Self::Json(_, root) => {
                let properties = json_table(root, path).map(|table| table.properties());
                properties.iter().flatten().filter_map(|property| property.decoded_name()).collect()
            }
            Self::Toml(document) => {
                let members = toml_table(document, path).into_iter().flat_map(TableLike::iter);
                members.map(|(key, _)| key.to_owned()).collect()
            }
        }
    }

    pub fn get(&self, path: &[String], key: &str) -> Option<Value> {
        match self {
            Self::Json(_, root) => json_table(root, path)?.get(key)?.to_serde_value(),
            Self::Toml(document) => toml_table(document, path)?.get(key).map(from_toml),
        }
    }

    /// Makes the tables on the way, if there are none. In JSON a new key goes to `position`, or
    /// else last. The keys of an object that are in `order` come first, in that order.
    pub fn set(
        &mut self,
        path: &[String],
        (key, value): (&str, &Value),
        position: Option<usize>,
        order: &[&str],
    ) -> Result<(), NotATable> {
        match self {
            Self::Json(_, root) => {
                let mut table = root.clone();
                for step in path {
                    let inner = table.object_value_or_create(step);
                    table = inner.ok_or_else(|| NotATable(step.clone()))?;
                }
                let value = to_json_input(value, order);
                let end = table.properties().len();
                match table.get(key) {
                    Some(property) => property.set_value(value),
                    None => drop(table.insert(position.unwrap_or(end).min(end), key, value)),
                }
            }
            Self::Toml(document) => {
                let mut table: &mut dyn TableLike = document.as_table_mut();
                for step in path {
                    let mut new = Table::new();
                    new.set_implicit(true);
                    let inner = table.entry(step).or_insert(Item::Table(new)).as_table_like_mut();
                    table = inner.ok_or_else(|| NotATable(step.clone()))?;
                }
                let Some(mut value) = to_toml(value) else { return Ok(()) };
                // Comments hang on the key and on the value, so both stay in their places.
                match table.get_mut(key).and_then(Item::as_value_mut) {
                    Some(old) => {
                        *value.decor_mut() = old.decor().clone();
                        *old = value;
                    }
                    None => drop(table.insert(key, Item::Value(value))),
                }
            }
        }
        Ok(())
    }

    pub fn remove(&mut self, path: &[String], key: &str) {
        match self {
            Self::Json(_, root) => {
                if let Some(property) = json_table(root, path).and_then(|table| table.get(key)) {
                    property.remove();
                }
            }
            Self::Toml(document) => {
                let root: &mut dyn TableLike = document.as_table_mut();
                let mut steps = path.iter();
                let table =
                    steps.try_fold(root, |table, step| table.get_mut(step)?.as_table_like_mut());
                if let Some(table) = table {
                    table.remove(key);
                }
            }
        }
    }
}

/// A file's value, for reading only. It is null if a JSON file has only comments or spaces.
pub fn value_of(path: &Path, text: &str) -> Result<Value, String> {
    if !is_toml(path) {
        let root = parse_json(text)?;
        return Ok(root.value().and_then(|value| value.to_serde_value()).unwrap_or(Value::Null));
    }
    let document = Document::parse(path, text)?;
    let member = |key: String| Some((key.clone(), document.get(&[], &key)?));
    Ok(Value::Object(document.keys(&[]).into_iter().filter_map(member).collect()))
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "toml")
}

pub fn parse_json(text: &str) -> Result<CstRootNode, String> {
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(text, &options).map_err(|error| format!("it is not JSON: {error}"))
}

fn json_table(root: &CstObject, path: &[String]) -> Option<CstObject> {
    path.iter().try_fold(root.clone(), |table, step| table.object_value(step))
}

fn toml_table<'a>(document: &'a DocumentMut, path: &[String]) -> Option<&'a dyn TableLike> {
    let root: &dyn TableLike = document.as_table();
    path.iter().try_fold(root, |table, step| table.get(step)?.as_table_like())
}

/// The members of `object`, with those named in `order` first.
pub fn in_order<'a>(object: &'a Map<String, Value>, order: &[&str]) -> Vec<(&'a str, &'a Value)> {
    let mut members = Vec::from_iter(object.iter().map(|(key, value)| (key.as_str(), value)));
    members.sort_by_key(|(key, _)| order.iter().position(|own| own == key).unwrap_or(order.len()));
    members
}

pub fn to_json_input(value: &Value, order: &[&str]) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => {
            CstInputValue::Array(items.iter().map(|item| to_json_input(item, order)).collect())
        }
        Value::Object(object) => {
            let members = in_order(object, order).into_iter();
            let members = members.map(|(key, value)| (key.to_owned(), to_json_input(value, order)));
            CstInputValue::Object(members.collect())
        }
    }
}

/// `None` for null, which TOML lacks.
fn to_toml(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None => number.as_f64()?.into(),
        },
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().filter_map(to_toml).collect(),
        Value::Object(object) => {
            object.iter().filter_map(|(key, value)| Some((key, to_toml(value)?))).collect()
        }
    })
}

fn from_toml(item: &Item) -> Value {
    if let Some(table) = item.as_table_like() {
        return table.iter().map(|(key, item)| (key, from_toml(item))).collect();
    }
    match item.clone().into_value() {
        Ok(toml_edit::Value::String(text)) => text.into_value().into(),
        Ok(toml_edit::Value::Integer(integer)) => integer.into_value().into(),
        Ok(toml_edit::Value::Float(float)) => float.into_value().into(),
        Ok(toml_edit::Value::Boolean(flag)) => flag.into_value().into(),
        Ok(toml_edit::Value::Datetime(time)) => time.into_value().to_string().into(),
        Ok(toml_edit::Value::Array(items)) => {
            items.into_iter().map(|item| from_toml(&Item::Value(item))).collect()
        }
        Ok(toml_edit::Value::InlineTable(_)) | Err(_) => Value::Null,
    }
}
