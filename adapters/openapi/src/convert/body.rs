//! An operation's body as arguments: one for each property of an object, or else `body`.

use std::collections::BTreeSet;

use toolgate_wire::json::Tree;

use super::arguments::{self, Argument};
use super::parameters::{self, Parameter};
use super::{Converter, SkipReason};
use crate::description::{is_set, members_of, texts_of};
use crate::media::{self, MediaKind};
use crate::plan::{ArgumentLocation, Body, RequestPlan, Slot};
use crate::prose;
use crate::schema::{Fields, any_is_given, any_is_given_but, has_type, of_type, strings};

/// The schema of an argument that is a file.
const FILE: &str = concat!(
    r#"{"type":["string","object"],"contentEncoding":"base64","properties":{"#,
    r#""text":{"type":"string"},"base64":{"type":"string"},"#,
    r#""filename":{"type":"string"},"content_type":{"type":"string"}"#,
    r#"},"additionalProperties":false}"#,
);
const ABOUT_FILES: &str = "A file: its bytes in Base64, or an object with `text` or `base64`.";
const ABOUT_FILE_MEMBERS: &str =
    "A file among its members is an object with `filename`, and `text` or `base64`.";

/// What a body adds to a tool, besides arguments.
#[derive(Default)]
pub struct BodyAdditions {
    pub body: Option<Body>,
    /// The schema of arguments that are not named.
    pub others: Option<Tree>,
    /// Schemas that relate the arguments to each other, which are checked but cannot be listed.
    pub relations: Vec<Tree>,
    /// A sentence for the tool's description.
    pub remark: Option<String>,
}

/// A body as any version of OpenAPI declares it.
struct DeclaredBody<'a> {
    media: String,
    schema: Option<&'a Tree>,
    encoding: Option<&'a Tree>,
    /// The request body or the parameter.
    about: &'a Tree,
}

impl<'a> Converter<'_, 'a> {
    /// Adds the body's arguments, from OpenAPI 3's `requestBody` or from Swagger's `body` or
    /// `formData` parameters.
    pub(super) fn body(
        &mut self,
        operation_node: &'a Tree,
        plan: &RequestPlan,
        parameters: &[Parameter<'a>],
        arguments: &mut Vec<Argument>,
    ) -> Result<BodyAdditions, SkipReason> {
        let consumes = texts_of(
            if operation_node.get("consumes").is_some() {
                operation_node
            } else {
                self.description.root
            },
            "consumes",
        );
        if let Some(about) = operation_node.get("requestBody") {
            let about = self.description.follow(about)?;
            let content = members_of(about, "content");
            let Some(media) = best(content.iter().map(|(media, _)| media)) else {
                return Ok(BodyAdditions::default());
            };
            let entry =
                about.get("content").and_then(|content| content.get(media)).unwrap_or(about);
            let entry = self.description.follow(entry)?;
            let declared = DeclaredBody {
                media: media.clone(),
                schema: entry.get("schema"),
                encoding: entry.get("encoding"),
                about,
            };
            self.declared_body(declared, plan, arguments)
        } else if let Some(parameter) =
            parameters.iter().rfind(|parameter| parameter.location == "body")
        {
            let declared = DeclaredBody {
                media: best(consumes.iter()).map_or(media::JSON, String::as_str).to_owned(),
                schema: parameter.node.get("schema"),
                encoding: None,
                about: parameter.node,
            };
            self.declared_body(declared, plan, arguments)
        } else {
            self.form_data(parameters, &consumes, plan, arguments)
        }
    }

    fn form_data(
        &mut self,
        parameters: &[Parameter<'a>],
        consumes: &[String],
        plan: &RequestPlan,
        arguments: &mut Vec<Argument>,
    ) -> Result<BodyAdditions, SkipReason> {
        let fields = parameters.iter().filter(|parameter| {
            parameter.location == "formdata" && !plan.is_credential(&parameter.name)
        });
        let mut fields = fields
            .map(|field| self.argument(field, ArgumentLocation::Field))
            .collect::<Result<Vec<_>, _>>()?;
        fields.iter_mut().for_each(|field| self.take_as_file(field));
        let takes = |kind| consumes.iter().any(|media| media::kind(media) == kind);
        let is_multipart = fields.iter().any(|field| field.slot.is_file)
            || (takes(MediaKind::Multipart) && !takes(MediaKind::Form));
        let media = if is_multipart { media::MULTIPART } else { media::FORM }.to_owned();
        let body = (!fields.is_empty()).then_some(Body { media, always: false });
        arguments.append(&mut fields);
        Ok(BodyAdditions { body, ..BodyAdditions::default() })
    }

    fn declared_body(
        &mut self,
        mut declared: DeclaredBody<'a>,
        plan: &RequestPlan,
        arguments: &mut Vec<Argument>,
    ) -> Result<BodyAdditions, SkipReason> {
        if let Some(schema) = declared.schema {
            // A body whose own reference leads nowhere skips the operation.
            self.description.follow(schema)?;
        }
        let schema =
            declared.schema.map_or(Tree::EMPTY_OBJECT, |schema| self.library.import(schema));
        let is_binary = self.library.is_binary(&schema);
        declared.media = match media::kind(&declared.media) {
            MediaKind::Any if is_binary => media::BYTES.into(),
            MediaKind::Text if declared.media.contains('*') => "text/plain".into(),
            MediaKind::Any | MediaKind::Json if declared.media.contains('*') => media::JSON.into(),
            _ => declared.media,
        };
        if http::HeaderValue::from_str(&declared.media).is_err() {
            return Err(SkipReason::MediaType(declared.media));
        }
        let kind = media::kind(&declared.media);
        let is_required = is_set(declared.about, "required");
        let mut additions = BodyAdditions::default();
        let mut fields = if kind.has_fields() { self.library.fields(&schema) } else { None };
        if kind != MediaKind::Json
            && let Some(fields) = &mut fields
        {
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
        match fields.and_then(|fields| self.add_fields(&declared, fields, arguments)) {
            Some(fields) => {
                // Many services say that a body is optional and still want one.
                always |= kind == MediaKind::Json
                    && matches!(&*plan.method, "POST" | "PUT" | "PATCH")
                    && fields.required.is_empty()
                    && fields.relations.is_empty();
                additions = additions_for(fields, is_required, arguments);
            }
            None if is_empty && kind.has_fields() && !is_required => return Ok(additions),
            None if is_empty && kind.has_fields() => {}
            None => {
                always = false;
                arguments.push(self.whole_body(&declared, schema, is_required));
            }
        }
        Ok(BodyAdditions { body: Some(Body { media: declared.media, always }), ..additions })
    }

    /// Makes an argument of each field. `None`, with nothing added, if the body has relations and a
    /// field would be renamed, as they refer to fields by name.
    fn add_fields(
        &self,
        declared: &DeclaredBody<'a>,
        mut fields: Fields,
        arguments: &mut Vec<Argument>,
    ) -> Option<Fields> {
        let kind = media::kind(&declared.media);
        let before = arguments.len();
        let encodings = if kind == MediaKind::Json { None } else { declared.encoding };
        for (name, schema) in &fields.properties {
            let encoding = encodings.and_then(|all| all.get(name));
            let mut field = Argument {
                name: name.clone(),
                slot: encoding.map(field_slot).unwrap_or_default(),
                schema: schema.clone(),
                is_required: fields.required.contains(name),
            };
            if kind == MediaKind::Multipart {
                self.take_as_file(&mut field);
            }
            arguments.push(field);
        }
        if kind == MediaKind::Multipart {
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

    /// If a field is binary, or a list of such, gives it the schema of a file.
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
        field.slot.is_file = true;
        field.slot.style = None;
        field.slot.explode = None;
    }

    /// Gives each binary property of `schema` the schema of a file, and returns their names.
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

    /// The single argument `body`, for a body that cannot be split into fields.
    fn whole_body(&self, declared: &DeclaredBody<'a>, schema: Tree, is_required: bool) -> Argument {
        let slot = Slot { place: ArgumentLocation::Body, ..Slot::default() };
        let is_text = self.library.forms(&schema).iter().any(|form| has_type(form, "string"));
        let mut body = Argument { name: "body".into(), slot, schema, is_required };
        if let Some(words) = self.description.text(declared.about, "description") {
            body.schema.set("description", Tree::string(&prose::tidy(&words)));
        }
        let remark = format!("Sent as {}.", declared.media);
        match media::kind(&declared.media) {
            MediaKind::Text if is_text => body.remark(&remark),
            MediaKind::Text => self.replace_schema(&mut body, of_type("string"), &remark),
            MediaKind::Binary => {
                self.replace_schema(&mut body, file(), &format!("{ABOUT_FILES} {remark}"));
                body.slot.is_file = true;
            }
            MediaKind::Multipart => {
                body.slot.files = self.take_files_within(&mut body.schema);
                body.remark(ABOUT_FILE_MEMBERS);
            }
            _ => {}
        }
        body
    }
}

/// The slot of a field that has an Encoding Object.
fn field_slot(encoding: &Tree) -> Slot {
    let mut slot = parameters::slot(encoding, ArgumentLocation::Field);
    if slot.style.is_none()
        && let Some(types) = encoding.get("contentType").and_then(Tree::as_str)
    {
        let first = types.split(',').next().unwrap_or_default().trim();
        slot.media = (!first.contains('*')).then(|| first.to_owned());
    }
    slot
}

/// What a body whose fields have become `arguments` adds to the tool.
///
/// An optional body requires nothing until one of its fields is given. So its required fields are
/// made optional, and its constraints conditional.
fn additions_for(fields: Fields, is_required: bool, arguments: &mut [Argument]) -> BodyAdditions {
    let Fields { others, mut relations, .. } = fields;
    if is_required {
        return BodyAdditions { body: None, others, relations, remark: None };
    }
    let mut parameter_names = Vec::new();
    let mut field_names = Vec::new();
    let mut required = Vec::new();
    for (name, argument) in arguments::names(arguments).into_iter().zip(arguments) {
        if argument.slot.place != ArgumentLocation::Field {
            parameter_names.push(name);
            continue;
        }
        if std::mem::take(&mut argument.is_required) {
            required.push(name.clone());
        }
        field_names.push(name);
    }
    let mut remark = None;
    if !required.is_empty() {
        remark = Some(format!("Its body needs `{}`.", required.join("`, `")));
        relations.push(Tree::object([("required", strings(required))]));
    }
    if !relations.is_empty() {
        let then = Tree::object([("allOf", Tree::Array(relations))]);
        let is_given = match others {
            Some(_) => any_is_given_but(&parameter_names),
            None => any_is_given(&field_names),
        };
        relations = vec![Tree::object([("if", is_given), ("then", then)])];
    }
    BodyAdditions { body: None, others, relations, remark }
}

fn file() -> Tree {
    Tree::parse(FILE).unwrap_or(Tree::EMPTY_OBJECT)
}

/// The preferred media type: JSON before all else, plain JSON before its dialects, and a merge
/// patch before other patches.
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
