//! An operation's body as arguments: one for each property of an object, or else `body`.

use std::collections::BTreeSet;

use toolgate_wire::json::Tree;

use super::arguments::{self, Argument};
use super::parameters::{self, Parameter};
use super::{Converter, Skip};
use crate::description::{is_set, members_of, texts_of};
use crate::media::{self, Kind};
use crate::plan::{Body, Place, Plan, Slot};
use crate::prose;
use crate::schema::{Fields, any_is_given, any_is_given_but, has_type, of_type, strings};

const FILE: &str = r#"{"type":["string","object"],"contentEncoding":"base64","properties":{"text":{"type":"string"},"base64":{"type":"string"},"filename":{"type":"string"},"content_type":{"type":"string"}},"additionalProperties":false}"#;
const ABOUT_FILES: &str = "A file: its bytes in Base64, or an object with `text` or `base64`.";

/// What a body adds to a tool, besides arguments.
#[derive(Default)]
pub struct Additions {
    pub body: Option<Body>,
    /// The schema of arguments that are not named.
    pub others: Option<Tree>,
    pub relations: Vec<Tree>,
    /// For the tool's description.
    pub remark: Option<String>,
}

/// A body as any version of OpenAPI declares it.
struct Declared<'a> {
    media: String,
    schema: Option<&'a Tree>,
    encoding: Option<&'a Tree>,
    /// The request body or the parameter.
    about: &'a Tree,
}

impl<'a> Converter<'_, 'a> {
    pub(super) fn body(
        &mut self,
        own: &'a Tree,
        plan: &Plan,
        parameters: &[Parameter<'a>],
        arguments: &mut Vec<Argument>,
    ) -> Result<Additions, Skip> {
        let consumes = texts_of(
            if own.get("consumes").is_some() { own } else { self.description.root },
            "consumes",
        );
        if let Some(about) = own.get("requestBody") {
            let about = self.description.follow(about)?;
            let content = members_of(about, "content");
            let Some(media) = best(content.iter().map(|(media, _)| media)) else {
                return Ok(Additions::default());
            };
            let form = about.get("content").and_then(|content| content.get(media)).unwrap_or(about);
            let form = self.description.follow(form)?;
            let declared = Declared {
                media: media.clone(),
                schema: form.get("schema"),
                encoding: form.get("encoding"),
                about,
            };
            self.declared(declared, plan, arguments)
        } else if let Some(parameter) =
            parameters.iter().rfind(|parameter| parameter.location == "body")
        {
            let media = best(consumes.iter()).map_or(media::JSON, String::as_str).to_owned();
            self.declared(
                Declared {
                    media,
                    schema: parameter.node.get("schema"),
                    encoding: None,
                    about: parameter.node,
                },
                plan,
                arguments,
            )
        } else {
            self.form_data(parameters, &consumes, plan, arguments)
        }
    }

    fn form_data(
        &mut self,
        parameters: &[Parameter<'a>],
        consumes: &[String],
        plan: &Plan,
        arguments: &mut Vec<Argument>,
    ) -> Result<Additions, Skip> {
        let fields = parameters.iter().filter(|parameter| {
            parameter.location == "formdata" && !plan.is_credential(&parameter.name)
        });
        let mut fields = fields
            .map(|field| self.argument(field, Place::Field))
            .collect::<Result<Vec<_>, _>>()?;
        fields.iter_mut().for_each(|field| self.take_as_file(field));
        let takes = |kind| consumes.iter().any(|media| media::kind(media) == kind);
        let is_multipart = fields.iter().any(|field| field.slot.is_file)
            || (takes(Kind::Multipart) && !takes(Kind::Form));
        let media = if is_multipart { media::MULTIPART } else { media::FORM }.to_owned();
        let body = (!fields.is_empty()).then_some(Body { media, always: false });
        arguments.append(&mut fields);
        Ok(Additions { body, ..Additions::default() })
    }

    fn declared(
        &mut self,
        mut declared: Declared<'a>,
        plan: &Plan,
        arguments: &mut Vec<Argument>,
    ) -> Result<Additions, Skip> {
        declared.schema.map(|schema| self.description.follow(schema)).transpose()?;
        let schema =
            declared.schema.map_or(Tree::EMPTY_OBJECT, |schema| self.library.adopt(schema));
        let is_binary = self.library.is_binary(&schema);
        declared.media = match media::kind(&declared.media) {
            Kind::Any if is_binary => media::BYTES.into(),
            Kind::Text if declared.media.contains('*') => "text/plain".into(),
            Kind::Any | Kind::Json if declared.media.contains('*') => media::JSON.into(),
            _ => declared.media,
        };
        if http::HeaderValue::from_str(&declared.media).is_err() {
            return Err(Skip::MediaType(declared.media));
        }
        let (kind, is_required) =
            (media::kind(&declared.media), is_set(declared.about, "required"));
        let mut additions = Additions::default();
        let mut fields = self.library.fields(&schema).filter(|_| kind <= Kind::Multipart);
        if let Some(fields) = fields.as_mut().filter(|_| kind != Kind::Json) {
            fields.properties.retain(|(name, _)| !plan.is_credential(name));
        }
        let is_empty =
            self.library.keyword(&schema, "additionalProperties").and_then(Tree::as_bool)
                == Some(false)
                && self.library.forms(&schema).iter().all(|form| {
                    members_of(form, "properties").is_empty()
                        && form.get("patternProperties").is_none()
                });
        let mut always = is_required;
        match fields.and_then(|fields| self.spread(&declared, fields, arguments)) {
            Some(fields) => {
                // Many services say that a body is optional and still want one.
                always |= kind == Kind::Json
                    && matches!(&*plan.method, "POST" | "PUT" | "PATCH")
                    && fields.required.is_empty()
                    && fields.relations.is_empty();
                additions = relate(fields, is_required, arguments);
            }
            None if is_empty && kind <= Kind::Multipart && !is_required => return Ok(additions),
            None if is_empty && kind <= Kind::Multipart => {}
            None => {
                always = false;
                arguments.push(self.whole(&declared, schema, is_required));
            }
        }
        Ok(Additions { body: Some(Body { media: declared.media, always }), ..additions })
    }

    /// Makes an argument of each field, unless one that relations speak of would lose its name.
    fn spread(
        &self,
        declared: &Declared<'a>,
        mut fields: Fields,
        arguments: &mut Vec<Argument>,
    ) -> Option<Fields> {
        let (kind, before) = (media::kind(&declared.media), arguments.len());
        for (name, schema) in &fields.properties {
            let encoding =
                declared.encoding.and_then(|all| all.get(name)).filter(|_| kind != Kind::Json);
            let mut slot = encoding
                .map(|encoding| parameters::slot(encoding, Place::Field))
                .unwrap_or_default();
            let media = encoding
                .and_then(|encoding| encoding.get("contentType")?.as_str())
                .filter(|_| slot.style.is_none());
            slot.media = media
                .and_then(|all| Some(all.split(',').next()?.trim().to_owned()))
                .filter(|media| !media.contains('*'));
            let mut field = Argument {
                name: name.clone(),
                slot,
                schema: schema.clone(),
                is_required: fields.required.contains(name),
            };
            if kind == Kind::Multipart {
                self.take_as_file(&mut field);
            }
            arguments.push(field);
        }
        if kind == Kind::Multipart {
            fields.relations.iter_mut().for_each(|relation| _ = self.take_files_within(relation));
        }
        let names = arguments::names(arguments);
        if !fields.relations.is_empty()
            && arguments.iter().zip(&names).skip(before).any(|(field, name)| field.name != *name)
        {
            arguments.truncate(before);
            return None;
        }
        Some(fields)
    }

    fn take_as_file(&self, field: &mut Argument) {
        let forms = self.library.forms(&field.schema);
        let is_list = forms
            .iter()
            .filter_map(|form| form.get("items"))
            .any(|items| self.library.is_binary(items));
        let list = || Tree::object([("type", Tree::string("array")), ("items", file())]);
        let schema = match (self.library.is_binary(&field.schema), is_list) {
            (true, true) => Tree::object([("anyOf", Tree::Array(vec![file(), list()]))]),
            (true, false) => file(),
            (false, true) => list(),
            (false, false) => return,
        };
        self.replace_schema(field, schema, ABOUT_FILES);
        (field.slot.is_file, field.slot.style, field.slot.explode) = (true, None, None);
    }

    /// Returns the names of the properties that are files.
    fn take_files_within(&self, schema: &mut Tree) -> BTreeSet<String> {
        let mut files = BTreeSet::new();
        let rewritten = self.library.with_properties(schema, &mut |name, schema| {
            let mut field = Argument {
                name: name.into(),
                slot: Slot::default(),
                schema: schema.clone(),
                is_required: false,
            };
            self.take_as_file(&mut field);
            files.extend(field.slot.is_file.then_some(field.name));
            field.schema
        });
        if !files.is_empty() {
            *schema = rewritten;
        }
        files
    }

    fn replace_schema(&self, argument: &mut Argument, mut schema: Tree, remark: &str) {
        if let Some(words) = self.library.keyword(&argument.schema, "description") {
            schema.set("description", words.clone());
        }
        argument.schema = schema;
        argument.remark(remark);
    }

    fn whole(&self, declared: &Declared<'a>, schema: Tree, is_required: bool) -> Argument {
        let slot = Slot { place: Place::Body, ..Slot::default() };
        let is_text = self.library.forms(&schema).iter().any(|form| has_type(form, "string"));
        let mut body = Argument { name: "body".into(), slot, schema, is_required };
        if let Some(words) = self.description.text(declared.about, "description") {
            body.schema.set("description", Tree::string(&prose::tidy(&words)));
        }
        let remark = format!("Sent as {}.", declared.media);
        match media::kind(&declared.media) {
            Kind::Text if is_text => body.remark(&remark),
            Kind::Text => self.replace_schema(&mut body, of_type("string"), &remark),
            Kind::Binary => {
                self.replace_schema(&mut body, file(), &format!("{ABOUT_FILES} {remark}"));
                body.slot.is_file = true;
            }
            Kind::Multipart => {
                body.slot.files = self.take_files_within(&mut body.schema);
                body.remark("A file among its members is an object with `filename`, and `text` or `base64`.");
            }
            _ => {}
        }
        body
    }
}

/// What an optional body requires, it requires only once one of its fields is given.
fn relate(fields: Fields, is_required: bool, arguments: &mut [Argument]) -> Additions {
    let Fields { others, mut relations, .. } = fields;
    let names = arguments::names(arguments);
    let parameters = arguments.iter().zip(&names).filter(|(one, _)| one.slot.place != Place::Field);
    let parameters = Vec::from_iter(parameters.map(|(_, name)| name.clone()));
    let own =
        arguments.iter_mut().zip(names).filter(|(argument, _)| argument.slot.place == Place::Field);
    let (mut all, mut required) = (Vec::new(), Vec::new());
    for (field, name) in own.filter(|_| !is_required) {
        required.extend(std::mem::take(&mut field.is_required).then(|| name.clone()));
        all.push(name);
    }
    let remark =
        (!required.is_empty()).then(|| format!("Its body needs `{}`.", required.join("`, `")));
    relations
        .extend((!required.is_empty()).then(|| Tree::object([("required", strings(required))])));
    if !is_required && !relations.is_empty() {
        let then = Tree::object([("allOf", Tree::Array(relations))]);
        let is_given = match others {
            Some(_) => any_is_given_but(&parameters),
            None => any_is_given(&all),
        };
        relations = vec![Tree::object([("if", is_given), ("then", then)])];
    }
    Additions { body: None, others, relations, remark }
}

fn file() -> Tree {
    Tree::parse(FILE).unwrap_or(Tree::EMPTY_OBJECT)
}

/// Plain JSON before its dialects, a merge patch before other patches, and JSON before all else.
pub fn best<'m>(offered: impl Iterator<Item = &'m String>) -> Option<&'m String> {
    offered.min_by_key(|media| {
        let essence = media::essence(media);
        (
            media::kind(media),
            essence != media::JSON,
            essence != "application/merge-patch+json",
            essence.contains('*'),
        )
    })
}
