//! A list ends where its cursors stop bringing anything new.

use super::server::{error, message, method, plain, result};
use super::*;

/// For a cursor, the names on its page and the next cursor. `None` refuses the cursor.
type Paging = fn(Option<&str>) -> Option<(&'static [&'static str], Value)>;

const PAGINGS: [Paging; 8] = [
    |_| Some((&["x", "y"], Value::Null)),
    |_| Some((&["x", "y"], json!("same"))),
    |_| Some((&["x", "y"], json!(""))),
    |cursor| cursor.is_none().then_some((&["x", "y"], json!(""))),
    |cursor| Some(if cursor.is_none() { (&["x"], json!("")) } else { (&["y"], Value::Null) }),
    |cursor| {
        Some(if cursor == Some("2") { (&["x", "y"], json!("1")) } else { (&["x"], json!("2")) })
    },
    |cursor| Some((&["x", "y"], json!(format!("{}+", cursor.unwrap_or_default())))),
    |cursor| match cursor {
        None => Some((&["x"], json!("1"))),
        Some("1") => Some((&[], json!("2"))),
        _ => Some((&["y"], Value::Null)),
    },
];

#[test]
fn every_list_has_each_item_once_whatever_its_cursors_do() {
    for (index, paging) in PAGINGS.into_iter().enumerate() {
        let service = Service::new(move |request| {
            let key = match &*method(request) {
                "initialize" => {
                    let all = json!({ "tools": {}, "prompts": {}, "resources": {} });
                    let own = json!({ "protocolVersion": "2025-11-25", "capabilities": all });
                    return Reply::json(200, result(request, own));
                }
                "tools/list" => "tools",
                "prompts/list" => "prompts",
                "resources/list" => "resources",
                "resources/templates/list" => "resourceTemplates",
                _ => return plain(request),
            };
            let message = message(request);
            let Some((names, next)) = paging(message["params"]["cursor"].as_str()) else {
                return Reply::json(200, error(&message["id"], -32602, "Invalid cursor"));
            };
            let item = |name: &&str| match key {
                "tools" => tool(name, json!({})),
                "prompts" => json!({ "name": name }),
                "resources" => json!({ "name": name, "uri": format!("note://{name}") }),
                _ => json!({ "name": name, "uriTemplate": format!("note://{name}/{{id}}") }),
            };
            let items = Vec::from_iter(names.iter().map(item));
            Reply::json(200, result(request, json!({ key: items, "nextCursor": next })))
        });
        let d = Deployment::new();
        at(&d, &service.url, "");
        let gateway = d.serve();
        let client = gateway.modern();
        assert_eq!(names(&client.list()), ["a__x", "a__y"], "{index}");
        for (method, key) in [
            ("prompts/list", "prompts"),
            ("resources/list", "resources"),
            ("resources/templates/list", "resourceTemplates"),
        ] {
            let listed = client.request(method, json!({}));
            assert_eq!(listed["result"][key].as_array().unwrap().len(), 2, "{index}: {listed}");
        }
    }
}
