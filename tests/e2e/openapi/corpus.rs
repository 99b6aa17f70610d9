//! Real descriptions, where the corpus lies beside the project.

use super::*;

#[test]
fn every_operation_becomes_a_tool_that_clients_accept() {
    let Some(folder) = peers::corpus("openapi") else { return };
    let (sources, mut sizes) =
        (std::fs::read_to_string(folder.join("SOURCES.tsv")).unwrap(), Vec::new());
    for row in sources.lines().skip(1).map(|row| Vec::from_iter(row.split('\t'))) {
        let (d, file) = (Deployment::new(), row[0]);
        d.namespace("api", format!("openapi.spec = {:?}", folder.join(file)));
        // It waits however long a slow machine takes.
        d.run(&["lock"]).exits(0);
        d.namespace("api", "openapi.spec = '${UNSET}'");
        let report = d.tools();
        assert_eq!(
            (names(&report["tools"]).len().to_string(), &report["withheld"], &report["warnings"]),
            (row[6].to_owned(), &json!([]), &json!([])),
            "{file}"
        );
        let lock: Value = serde_json::from_str(&d.read("gateway.lock")).unwrap();
        for pin in lock["namespaces"]["api"]["tools"].as_object().unwrap().values() {
            let whole = pin["definition"]["toolgate"]["inputSchema"].as_str().unwrap_or("{}");
            jsonschema::validator_for(&serde_json::from_str(whole).unwrap())
                .unwrap_or_else(|error| panic!("{file}: {error}"));
        }
        for tool in report["tools"].as_array().unwrap() {
            let (schema, json) = (&tool["inputSchema"], tool.to_string());
            let is_accepted = |name: &&str| {
                name.len() <= 64
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
            };
            assert!(
                schema["type"] == "object"
                    && ["oneOf", "anyOf", "allOf"].iter().all(|key| schema.get(key).is_none()),
                "{json}"
            );
            assert!(keys(&schema["properties"]).iter().all(is_accepted), "{json}");
            let mut targets =
                json.split(r##""$ref":"#"##).skip(1).map(|rest| rest.split('"').next().unwrap());
            assert!(targets.all(|pointer| schema.pointer(pointer).is_some()), "{json}");
            sizes.push(json.len());
        }
    }
    sizes.sort_unstable();
    assert!(sizes.len() > 3000 && sizes[sizes.len() / 2] < 1000 && sizes[sizes.len() - 1] < 64_000);
}
