//! A configuration that exists only in memory.

use std::path::Path;
use std::time::Duration;

use toolgate_config::DocumentKind::{Agent, Gateway, Namespace, Policy};
use toolgate_config::{
    Document, Environment, Loaded, McpTransport, MemoryEnvironment, Purpose, Spec, UpstreamSource,
    parse,
};

const FOLDER: &str = "/in/memory";

fn gateway(text: &str) -> Document {
    Document::new(Gateway, "main", text)
}

fn run(documents: &[Document], environment: &dyn Environment) -> Loaded {
    parse(documents, environment, Purpose::Run)
}

fn messages(loaded: &Loaded) -> Vec<String> {
    loaded.diagnostics.iter().map(ToString::to_string).collect()
}

#[test]
fn every_kind_of_document_is_parsed() {
    let documents = [
        Document::new(Policy, "base", "[[rule]]\nid = 'no-writes'\naction = 'deny'"),
        Document::new(Namespace, "web", "[mcp]\nurl = 'https://example.com/mcp'"),
        Document::new(Namespace, "api", "[openapi]\nspec = 'api.yaml'"),
        Document::new(Agent, "reader", "tools: [web__*]"),
        gateway("\u{feff}drain = '3s'"),
    ];
    let loaded = run(&documents, &MemoryEnvironment::new(FOLDER));
    assert_eq!(messages(&loaded), [""; 0]);
    let config = loaded.config;
    assert_eq!(config.gateway.drain, Duration::from_secs(3));
    assert_eq!(config.gateway.state, Path::new("/in/memory/.toolgate"));
    assert!(config.policies.origins.contains_key("no-writes"));
    assert!(config.agent("reader").unwrap().allows("web__fetch"));
    assert!(config.namespace("web").unwrap().mcp().is_some());
    let UpstreamSource::OpenApi(api) = &config.namespace("api").unwrap().source else { panic!() };
    assert!(api.spec == Spec::File("/in/memory/namespaces/api.yaml".into()));
}

#[test]
fn variables_files_and_the_home_folder_come_from_the_environment() {
    let utf16 = "\u{feff}fR0m-a-f1le-9x7Q\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    let environment = MemoryEnvironment::new(FOLDER)
        .with_home("/home/ann")
        .with_variable("REGION", "north")
        .with_variable("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector.example:4318")
        .with_file("secrets/token", Vec::from_iter(utf16))
        .with_file("data/notes", "");
    let namespace = r#"
        [mcp]
        command = ["~/bin/server", "${REGION}", "${path:../data}"]
        env = { TOKEN = "${file:../secrets/token}" }
    "#;
    let loaded = run(&[gateway(""), Document::new(Namespace, "notes", namespace)], &environment);
    assert_eq!(messages(&loaded), [""; 0]);
    let config = loaded.config;
    let mcp = config.namespace("notes").unwrap().mcp().unwrap();
    let McpTransport::Stdio(program) = &mcp.endpoint else { panic!() };
    assert_eq!(program.path, Path::new("/home/ann/bin/server"));
    assert_eq!(program.args, ["north", "/in/memory/data"]);
    assert_eq!(program.env, [("TOKEN".into(), "fR0m-a-f1le-9x7Q".into())]);
    assert!(!config.secrets.redact("fR0m-a-f1le-9x7Q").contains("f1le"));
    assert!(config.gateway.telemetry.unwrap().traces.is_some());
}

#[test]
fn the_variables_and_files_of_the_process_are_not_seen() {
    assert!(std::env::var_os("PATH").is_some());
    let folder = env!("CARGO_MANIFEST_DIR");
    let namespace = "[mcp]\ncommand = ['x', '${PATH}', '${file:../Cargo.toml}', '${path:../src}']";
    let documents = [gateway(""), Document::new(Namespace, "a", namespace)];
    let loaded = run(&documents, &MemoryEnvironment::new(folder));
    let UpstreamSource::Unavailable(why) = &loaded.config.namespace("a").unwrap().source else {
        panic!()
    };
    assert_eq!(
        why,
        "the environment variable `PATH` is not set; \
         the secret file `../Cargo.toml` cannot be read: entity not found; \
         the path `../src` cannot be resolved: entity not found"
    );
}

#[test]
fn the_problems_of_all_documents_are_reported_with_their_places() {
    let documents = [
        gateway("lazy = true\nfrozn = true"),
        Document::new(Namespace, "toolgate", "[mcp]\ncommand = ['x']"),
        Document::new(Namespace, "a", "retries = 11\n[mcp]\ncommand = ['x']"),
        Document::new(Agent, "b", "description: none"),
        Document::new(Policy, "c", "[[rule]]\nid = 'r'"),
    ];
    assert_eq!(
        messages(&run(&documents, &MemoryEnvironment::new(FOLDER))),
        [
            "gateway.toml:2: unknown key `frozn` (did you mean `frozen`?)",
            "namespaces/toolgate.toml: the name `toolgate` is reserved (rename the file)",
            "namespaces/a.toml:1: `retries` is out of range (use a number from 0 to 10)",
            "agents/b.agent.yaml:1: this file has no `tools` (add it)",
            "policies/c.toml:1: this `rule` has no `action` (add it)",
        ]
    );
}

#[test]
fn there_must_be_exactly_one_gateway_document() {
    for count in [0, 2] {
        let loaded = run(&vec![gateway(""); count], &MemoryEnvironment::new(FOLDER));
        assert!(loaded.has_errors());
        assert!(!loaded.config.gateway.is_state_known);
        assert_eq!(loaded.diagnostics[0].message, format!("there are {count} gateway documents"));
    }
}

#[test]
fn two_namespaces_cannot_have_one_name() {
    let namespace = Document::new(Namespace, "a", "[mcp]\ncommand = ['x']");
    let loaded = run(&[gateway(""), namespace.clone(), namespace], &MemoryEnvironment::new(FOLDER));
    assert!(loaded.has_errors());
    assert_eq!(loaded.config.namespaces.len(), 1);
}

#[test]
fn a_byte_order_mark_after_the_start_is_named() {
    let joined = gateway("lazy = true\n\u{feff}frozen = true");
    let loaded = run(&[joined], &MemoryEnvironment::new(FOLDER));
    let help = loaded.diagnostics[0].help.as_deref();
    assert_eq!(help, Some("the line has the character U+FEFF; retype it"));
}
