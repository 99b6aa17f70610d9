//! Bodies arrive as their description says.

use super::*;

#[test]
fn json_keeps_null_order_and_digits_and_any_other_than_an_object_is_the_argument_body() {
    let pet = json!({ "type": "object", "properties": { "z": { "type": "number" }, "a": { "type": "string", "nullable": true }, "m": { "type": "string", "default": "x" } } });
    let api = Setup::new(
        &description(json!({
            "/a": { "post": taking_json("object", pet.clone()), "put": taking_json("list", json!({ "type": "array", "items": pet })) },
            "/b": { "post": taking_json("free", json!({ "type": "object" })), "put": taking("patch", "application/merge-patch+json", pet.clone()) },
            "/c": { "post": taking_json("either", json!({ "oneOf": [pet, { "type": "string" }] })), "put": taking("any", "*/*", pet.clone()) },
        })),
        "",
    );
    api._gateway
        .legacy()
        .call_raw(r#"{"name":"api__object","arguments":{"z":1.10e+30,"a":null}}"#)
        .json();
    let request = api.service.last();
    assert_eq!(
        (&*request.text(), request.header("content-type")),
        (r#"{"z":1.10e+30,"a":null}"#, "application/json")
    );
    assert_eq!(api.sent("object", json!({})).text(), "{}");
    assert_eq!(api.sent("object", json!({ "z": null })).text(), "{}");
    assert_contains(&api.refused("object", json!({ "zz": 1 })), "zz");

    assert_eq!(api.sent("list", json!({ "body": [{ "z": 1 }] })).text(), r#"[{"z":1}]"#);
    assert_eq!(api.sent("free", json!({ "body": { "any": 1 } })).text(), r#"{"any":1}"#);
    assert_eq!(api.sent("either", json!({ "body": "s" })).text(), r#""s""#);
    assert_eq!(
        api.sent("patch", json!({ "a": null })).header("content-type"),
        "application/merge-patch+json"
    );
    assert_eq!(api.sent("any", json!({ "z": 1 })).header("content-type"), "application/json");
}

#[test]
fn an_optional_body_requires_its_fields_only_once_it_is_there() {
    let mut operation = taking_json(
        "post",
        json!({ "required": ["name"], "properties": { "name": {}, "note": {} } }),
    );
    operation["requestBody"]["required"] = false.into();
    let api = Setup::new(&description(json!({ "/a": { "post": operation } })), "");
    let request = api.sent("post", json!({}));
    assert_eq!(
        (&*request.text(), request.header("content-type"), request.header("content-length")),
        ("", "", "0")
    );
    assert_contains(&api.refused("post", json!({ "note": 1 })), "`name` is required");
    assert_eq!(api.sent("post", json!({ "name": 1 })).text(), r#"{"name":1}"#);
}

#[test]
fn a_form_follows_its_encodings() {
    let mut operation = taking(
        "form",
        "application/x-www-form-urlencoded",
        json!({ "properties": { "a": {}, "csv": {}, "deep": {}, "json": {}, "list": {} } }),
    );
    operation["requestBody"]["content"]["application/x-www-form-urlencoded"]["encoding"] =
        json!({ "deep": { "style": "deepObject" }, "csv": { "explode": false } });
    let api = Setup::new(&description(json!({ "/a": { "post": operation } })), "");
    let request = api.sent("form", json!({ "a": "x&y=é", "csv": [1, 2], "deep": { "k": { "n": true } }, "json": { "k": 1 }, "list": [1, 2] }));
    assert_eq!(request.header("content-type"), "application/x-www-form-urlencoded");
    assert_eq!(
        request.text(),
        "a=x%26y%3D%C3%A9&csv=1,2&deep%5Bk%5D%5Bn%5D=true&json=%7B%22k%22%3A1%7D&list=1&list=2"
    );
}

#[test]
fn multipart_carries_files_and_no_name_can_break_out_of_its_part() {
    let file = json!({ "type": "string", "format": "binary" });
    let mut operation = taking(
        "upload",
        "multipart/form-data",
        json!({ "properties": { "files": { "type": "array", "items": file }, "meta": {}, "note": {}, "photo": file } }),
    );
    operation["requestBody"]["content"]["multipart/form-data"]["encoding"] =
        json!({ "photo": { "contentType": "image/png, image/jpeg" } });
    let api = Setup::new(&description(json!({ "/a": { "post": operation } })), "");
    let files =
        json!([{ "text": "one", "filename": "a\"\r\nX: y.txt", "content_type": "text/plain" }]);
    let request = api.sent(
        "upload",
        json!({ "files": files, "meta": { "k": 1 }, "note": "two\r\n", "photo": "AP8=" }),
    );
    let boundary =
        request.header("content-type").strip_prefix("multipart/form-data; boundary=").unwrap();
    let part = |head: &str, body: &[u8]| {
        [
            format!("--{boundary}\r\nContent-Disposition: form-data; name={head}\r\n\r\n")
                .as_bytes(),
            body,
            b"\r\n",
        ]
        .concat()
    };
    let expected = [
        part("\"files\"; filename=\"a%22%0D%0AX: y.txt\"\r\nContent-Type: text/plain", b"one"),
        part("\"meta\"\r\nContent-Type: application/json", br#"{"k":1}"#),
        part("\"note\"", b"two\r\n"),
        part("\"photo\"; filename=\"photo\"\r\nContent-Type: image/png", &[0, 255]),
        format!("--{boundary}--\r\n").into(),
    ];
    assert_eq!(request.body, expected.concat(), "{}", request.text());
    assert_contains(
        &api.refused("upload", json!({ "photo": "not Base64!" })),
        "`photo` is not a file",
    );
    api.refused("upload", json!({ "photo": { "text": "", "content_type": "a/b\r\nX: y" } }));
}

#[test]
fn bytes_and_text_are_sent_as_they_are() {
    let api = Setup::new(
        &description(json!({ "/a": {
        "put": taking("bytes", "image/png", json!({ "type": "string", "format": "binary" })),
        "post": taking("xml", "application/xml", json!({ "type": "object", "properties": { "a": {} } })),
    } })),
        "",
    );
    let request = api.sent("bytes", json!({ "body": "AP8K" }));
    assert_eq!(
        (&request.body[..], request.header("content-type")),
        (&[0, 255, 10][..], "image/png")
    );
    let request = api.sent("xml", json!({ "body": "<a>\"é\"</a>" }));
    assert_eq!(
        (&*request.text(), request.header("content-type")),
        ("<a>\"é\"</a>", "application/xml")
    );
}

#[test]
fn a_file_in_one_form_of_a_multipart_body_is_sent_as_a_file() {
    let choice = json!([{ "$ref": "#/components/schemas/Upload" }, { "properties": { "url": {} }, "required": ["url"] }]);
    let mut spec = description(json!({ "/a": {
        "post": taking("whole", "multipart/form-data", json!({ "oneOf": choice })),
        "put": taking("spread", "multipart/form-data", json!({ "properties": { "note": {} }, "oneOf": choice })),
    } }));
    spec["components"] = json!({ "schemas": { "Upload": { "properties": { "file": { "type": "string", "format": "binary" } }, "required": ["file"] } } });
    let api = Setup::new(&spec, "");
    for (file, name) in [(json!({ "filename": "a", "text": "hi" }), "a"), (json!("aGk="), "file")] {
        let part =
            format!("filename=\"{name}\"\r\nContent-Type: application/octet-stream\r\n\r\nhi\r\n");
        assert_contains(&api.sent("whole", json!({ "body": { "file": file } })).text(), &part);
        assert_contains(&api.sent("spread", json!({ "file": file })).text(), &part);
    }
    api.refused("whole", json!({ "body": {} }));
    api.refused("spread", json!({ "file": "aGk=", "url": "x" }));
}

#[test]
fn a_body_has_the_type_and_charset_that_it_is_labelled_with() {
    let mut parts = taking("parts", "multipart/form-data", json!({ "properties": { "a": {} } }));
    parts["requestBody"]["content"]["multipart/form-data"]["encoding"] =
        json!({ "a": { "contentType": "application/json" } });
    let api = Setup::new(
        &description(json!({ "/a": {
        "put": taking("image", "image/*", json!({})),
        "post": taking("latin", "text/plain; charset=iso-8859-1", json!({ "type": "string" })),
        "patch": parts,
    } })),
        "",
    );
    for (given, sent) in
        [("image/png", "image/png"), ("application/json", "application/octet-stream")]
    {
        let request = api.sent("image", json!({ "body": { "text": "x", "content_type": given } }));
        assert_eq!(request.header("content-type"), sent);
    }
    assert_eq!(api.sent("latin", json!({ "body": "é" })).body, [0xe9]);
    assert_contains(&api.refused("latin", json!({ "body": "雪" })), "charset");
    for (given, sent) in [("hi", "\r\n\"hi\"\r\n"), ("[1]", "\r\n[1]\r\n")] {
        assert_contains(&api.sent("parts", json!({ "a": given })).text(), sent);
    }
}

#[test]
fn a_base_type_takes_the_properties_of_its_subtypes_and_still_needs_its_own() {
    let pet = json!({ "properties": { "kind": {} }, "required": ["kind"], "discriminator": { "propertyName": "kind" } });
    let mut operation = taking_json("add", pet);
    operation["requestBody"]["required"] = false.into();
    operation["parameters"] = json!([parameter("dry", "query", json!({}))]);
    let api = Setup::new(&description(json!({ "/a": { "post": operation } })), "");
    assert_eq!(
        api.sent("add", json!({ "claws": 1, "kind": "Cat" })).text(),
        r#"{"claws":1,"kind":"Cat"}"#
    );
    assert_contains(&api.refused("add", json!({ "claws": 1 })), "`kind` is required");
    assert_eq!(api.sent("add", json!({ "dry": true })).text(), "");
}

#[test]
fn a_blank_in_a_patch_is_never_left_out() {
    let text = json!({ "type": "string" });
    let fields = json!({
        "title": text,
        "due": { "type": "integer" },
        "owner": { "type": "string", "nullable": true },
        "address": { "type": "object", "properties": { "city": text } },
    });
    let operation = |id| {
        let mut operation = taking_json(id, json!({ "type": "object", "properties": fields }));
        operation["parameters"] = json!([parameter("lang", "query", json!({ "schema": text }))]);
        operation
    };
    let paths = json!({ "/a": { "patch": operation("edit"), "post": operation("add") } });
    let api = Setup::new(&description(paths), "");
    for clearing in [
        json!({ "title": null }),
        json!({ "due": "" }),
        json!({ "address": { "city": null } }),
        json!({ "title": "t", "ownr": null }),
    ] {
        api.refused("edit", clearing.clone());
        api.sent("add", clearing);
    }
    let request = api.sent("edit", json!({ "owner": null, "lang": null }));
    assert_eq!(request.text(), r#"{"owner":null}"#);
}

#[test]
fn no_repair_empties_a_body_or_takes_the_filter_from_a_request() {
    let number = json!({ "schema": { "type": "integer" } });
    let mut edit = taking_json("edit", json!({ "properties": { "done": { "type": "boolean" } } }));
    edit["parameters"] = json!([parameter("list", "path", json!({}))]);
    let filtering = |id| {
        let parameters =
            [parameter("list", "path", json!({})), parameter("owner", "query", number.clone())];
        json!({ "operationId": id, "parameters": parameters })
    };
    let item = json!({ "patch": edit, "get": filtering("find"), "delete": filtering("clear") });
    let api = Setup::new(&description(json!({ "/{list}": item })), "");
    assert_contains(&api.refused("edit", json!({ "list": "a", "completed": true })), "`completed`");
    assert_contains(&api.refused("find", json!({ "list": "a", "query": "milk" })), "`query`");
    assert_contains(&api.refused("clear", json!({ "list": "a", "owner": "" })), "`owner`");
    assert_eq!(
        api.sent("find", json!({ "list": "a", "owner": "", "callRef": "c" })).target,
        "/v2/a"
    );
}
