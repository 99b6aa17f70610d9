//! Any description converts or is refused, in time, and every tool that comes of it is sound JSON.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use tempfile::TempDir;
use toolgate_config::{Config, Purpose, UpstreamSource};

static DEPLOYMENT: LazyLock<(TempDir, Config)> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("namespaces")).unwrap();
    fs::write(folder.path().join("gateway.toml"), "").unwrap();
    fs::write(folder.path().join("namespaces/a.toml"), "openapi.spec = '../api'").unwrap();
    let config = toolgate_config::load(folder.path(), Purpose::Run).config;
    (folder, config)
});

libfuzzer_sys::fuzz_target!(|description: &[u8]| {
    let (folder, config) = &*DEPLOYMENT;
    let namespace = &config.namespaces[0];
    let UpstreamSource::OpenApi(api) = &namespace.source else {
        panic!("the namespace was not read")
    };
    fs::write(folder.path().join("api"), description).unwrap();
    // Offline, so a reference to a URL is not fetched.
    let Some(Ok(inspection)) = toolgate_adapter_openapi::inspect(api) else { return };
    for tool in &inspection.offer.tools {
        assert!(toolgate_wire::json::is_valid(tool), "{tool}");
    }
    toolgate_engine::read_offer(inspection.offer, namespace);
});
