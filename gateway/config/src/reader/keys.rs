//! The declaration of a table's keys, which both the reader and the JSON Schemas are made from.
//!
//! ```ignore
//! keys! {
//!     /// A read that is made on a schedule.
//!     pub struct CanaryKeys<'a> {
//!         /// The upstream's own name for the tool.
//!         tool: Required<Word>,
//!         /// How often the call is made.
//!         every: Time = Duration::from_secs(60),
//!     }
//! }
//! ```
//!
//! This states each key's name, description, type with its range, and default. It makes a struct
//! with a field for each key, so `keys.every.read()` is a `Duration`, and `keys.tool.read()` an
//! `Option<String>`. The struct is a [`ValueType`] too, which is how tables nest.
//!
//! The compiler keeps the reader and the schemas together: an undeclared key has no field to read,
//! and a declared key that nothing reads is dead code. The doc comments become the schemas'
//! descriptions, so they are written for users. Messages list keys in the order of declaration.

use std::marker::PhantomData;

use serde_json::{Map, Value, json};

use super::table::KeyCheck;
use super::{Field, Table};

/// A kind of value: how it is read, and how a JSON Schema describes it.
pub trait ValueType<'a> {
    type Value;

    /// Reports why the value is wrong whenever it returns `None`.
    fn read(field: Field<'a>) -> Option<Self::Value>;

    /// Accepts at least what [`read`](Self::read) accepts in its usual spelling.
    fn schema() -> Value;
}

/// A type whose keys can have a default.
pub trait DefaultValue<'a>: ValueType<'a> {
    /// `value` as a user would write it.
    fn written(value: Self::Value) -> Value;
}

/// The keys of one kind of table. [`keys!`] implements this.
pub trait Keys<'a>: Sized {
    const DESCRIPTION: &'static str;

    fn declarations() -> Vec<KeyDeclaration>;

    /// Looks the keys up in `table`. No value is read, and nothing is reported.
    fn bind(table: Table<'a>) -> Self;

    fn table(&self) -> Table<'a>;

    /// Reports unknown keys, and required keys that are absent. Each table's reader calls either
    /// this or [`key_check`](Self::key_check), once.
    fn check_keys(&self) {
        self.key_check().run();
    }

    /// [`check_keys`](Self::check_keys), for a table that needs to say more.
    fn key_check(&self) -> KeyCheck<'a> {
        KeyCheck::new(self.table(), &Self::declarations())
    }

    fn table_schema() -> Value {
        let declarations = Self::declarations();
        let properties: Map<_, _> =
            declarations.iter().map(|key| (key.name.to_owned(), key.schema())).collect();
        let required: Vec<_> =
            declarations.iter().filter(|key| key.is_required).map(|key| key.name).collect();
        let mut keywords = Map::from_iter([
            ("type".to_owned(), json!("object")),
            ("additionalProperties".to_owned(), json!(false)),
            ("properties".to_owned(), properties.into()),
        ]);
        if !required.is_empty() {
            keywords.insert("required".to_owned(), required.into());
        }
        prepend_description(&mut keywords, Self::DESCRIPTION);
        keywords.into()
    }
}

/// What [`keys!`] states about one key.
pub struct KeyDeclaration {
    pub name: &'static str,
    pub is_required: bool,
    default: Option<fn() -> Value>,
    description: &'static str,
    type_schema: fn() -> Value,
}

impl KeyDeclaration {
    fn of<'a, T: ValueType<'a>>(name: &'static str, description: &'static str) -> Self {
        Self { name, description, is_required: false, default: None, type_schema: T::schema }
    }

    pub fn with_default(self, default: fn() -> Value) -> Self {
        Self { default: Some(default), ..self }
    }

    pub fn schema(&self) -> Value {
        let mut schema = (self.type_schema)();
        if let Some(keywords) = schema.as_object_mut() {
            prepend_description(keywords, self.description);
            keywords.extend(self.default.map(|default| ("default".to_owned(), default())));
        }
        schema
    }
}

/// Puts a doc comment's text before what a schema already says of its type.
fn prepend_description(keywords: &mut Map<String, Value>, doc_comment: &str) {
    let of_type = keywords.get("description").and_then(Value::as_str).unwrap_or_default();
    let words: Vec<_> = doc_comment.split_whitespace().chain(of_type.split_whitespace()).collect();
    if !words.is_empty() {
        keywords.insert("description".to_owned(), words.join(" ").into());
    }
}

/// What can stand after the colon in [`keys!`]: a [`ValueType`], [`Required`] or [`Flatten`].
pub trait KeysMember<'a> {
    /// The type of the struct's field.
    type Bound;

    fn declare(name: &'static str, description: &'static str) -> Vec<KeyDeclaration>;

    fn bind(table: Table<'a>, name: &'static str) -> Self::Bound;
}

impl<'a, T: ValueType<'a>> KeysMember<'a> for T {
    type Bound = Key<'a, T>;

    fn declare(name: &'static str, description: &'static str) -> Vec<KeyDeclaration> {
        vec![KeyDeclaration::of::<T>(name, description)]
    }

    fn bind(table: Table<'a>, name: &'static str) -> Self::Bound {
        Key { name, field: table.get(name), value_type: PhantomData }
    }
}

/// A key whose absence [`Keys::check_keys`] reports.
pub struct Required<T>(PhantomData<T>);

impl<'a, T: ValueType<'a>> KeysMember<'a> for Required<T> {
    type Bound = Key<'a, T>;

    fn declare(name: &'static str, description: &'static str) -> Vec<KeyDeclaration> {
        vec![KeyDeclaration { is_required: true, ..KeyDeclaration::of::<T>(name, description) }]
    }

    fn bind(table: Table<'a>, name: &'static str) -> Self::Bound {
        <T as KeysMember>::bind(table, name)
    }
}

/// The keys of `K`, as keys of the table that declares this. The member's own name is no key.
pub struct Flatten<K>(PhantomData<K>);

impl<'a, K: Keys<'a>> KeysMember<'a> for Flatten<K> {
    type Bound = K;

    fn declare(_: &'static str, _: &'static str) -> Vec<KeyDeclaration> {
        K::declarations()
    }

    fn bind(table: Table<'a>, _: &'static str) -> K {
        K::bind(table)
    }
}

/// A declared key in one table of a document, which may or may not give it a value.
pub struct Key<'a, T> {
    name: &'static str,
    field: Option<Field<'a>>,
    value_type: PhantomData<T>,
}

impl<'a, T: ValueType<'a>> Key<'a, T> {
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn field(&self) -> Option<Field<'a>> {
        self.field
    }

    pub fn is_given(&self) -> bool {
        self.field.is_some()
    }

    /// `None` if the key is absent or its value is wrong. Each call reports a wrong value again.
    pub fn read(&self) -> Option<T::Value> {
        T::read(self.field?)
    }

    /// Reads the value and passes it to `then`, with the field at which to report a problem.
    pub fn read_then<U>(&self, then: impl FnOnce(T::Value, Field<'a>) -> Option<U>) -> Option<U> {
        then(self.read()?, self.field?)
    }

    /// Reports a problem at the key's value, if it has one.
    pub fn report(&self, problem: &str, help: &str) {
        if let Some(field) = self.field {
            field.report(problem, help);
        }
    }

    /// For a key that other settings can rule out. Unless `is_allowed`, giving the key is reported
    /// as `problem`, and it reads as absent.
    pub fn only_if(&self, is_allowed: bool, problem: &str, help: &str) -> Self {
        if is_allowed {
            return Self { ..*self };
        }
        self.report(problem, help);
        Self { field: None, ..*self }
    }

    pub fn with_default(self, default: fn() -> T::Value) -> Defaulted<'a, T> {
        Defaulted { key: self, default }
    }
}

/// A [`Key`] that was declared with a default.
pub struct Defaulted<'a, T: ValueType<'a>> {
    /// For a reader that must tell an absent key from one that is set to the default.
    pub key: Key<'a, T>,
    default: fn() -> T::Value,
}

impl<'a, T: ValueType<'a>> Defaulted<'a, T> {
    pub fn default(&self) -> T::Value {
        (self.default)()
    }

    /// The default also stands in for a wrong value, once that has been reported.
    pub fn read(&self) -> T::Value {
        self.key.read().unwrap_or_else(self.default)
    }

    /// [`read`](Self::read), with a further check that reports its own problem.
    pub fn read_checked(
        &self,
        check: impl FnOnce(T::Value, Field<'a>) -> Option<T::Value>,
    ) -> T::Value {
        self.key.read_then(check).unwrap_or_else(self.default)
    }

    /// See [`Key::only_if`].
    pub fn only_if(&self, is_allowed: bool, problem: &str, help: &str) -> Self {
        self.key.only_if(is_allowed, problem, help).with_default(self.default)
    }
}

/// Declares the keys of a table. See [the module's documentation](self).
macro_rules! keys {
    (
        $(#[doc = $table_doc:literal])*
        $visibility:vis struct $name:ident<$a:lifetime> {
            $(
                $(#[doc = $doc:literal])*
                $key:ident: $type:ty $(= $default:expr)?,
            )*
        }
    ) => {
        $(#[doc = $table_doc])*
        $visibility struct $name<$a> {
            pub table: $crate::reader::Table<$a>,
            $(pub $key: $crate::reader::key_type!($a, $type $(, $default)?),)*
        }

        impl<$a> $crate::reader::Keys<$a> for $name<$a> {
            const DESCRIPTION: &'static str = concat!($($table_doc),*);

            fn declarations() -> Vec<$crate::reader::KeyDeclaration> {
                let members = [$({
                    let name = stringify!($key).trim_start_matches("r#");
                    <$type as $crate::reader::KeysMember>::declare(name, concat!($($doc),*))
                    $(
                        .into_iter()
                        .map(|key| key.with_default(|| {
                            <$type as $crate::reader::DefaultValue>::written($default)
                        }))
                        .collect::<Vec<_>>()
                    )?
                }),*];
                members.into_iter().flatten().collect()
            }

            fn bind(table: $crate::reader::Table<$a>) -> Self {
                Self {
                    table,
                    $($key: {
                        let name = stringify!($key).trim_start_matches("r#");
                        <$type as $crate::reader::KeysMember>::bind(table, name)
                            $(.with_default(|| $default))?
                    },)*
                }
            }

            fn table(&self) -> $crate::reader::Table<$a> {
                self.table
            }
        }

        impl<$a> $crate::reader::ValueType<$a> for $name<$a> {
            type Value = Self;

            fn read(field: $crate::reader::Field<$a>) -> Option<Self> {
                field.table().map($crate::reader::Table::keys)
            }

            fn schema() -> serde_json::Value {
                <Self as $crate::reader::Keys>::table_schema()
            }
        }
    };
}

/// The type of the field that [`keys!`] makes for a member, with or without a default.
macro_rules! key_type {
    ($a:lifetime, $type:ty) => { <$type as $crate::reader::KeysMember<$a>>::Bound };
    ($a:lifetime, $type:ty, $default:expr) => { $crate::reader::Defaulted<$a, $type> };
}

pub(crate) use {key_type, keys};
