//! `gateway.toml`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::field::Field;
use crate::table::Table;
use crate::{Approvals, ArtifactSettings, Capture, Principals, folder_of};

#[derive(Debug)]
pub struct Gateway {
    /// The absolute path of `gateway.toml`.
    pub file: PathBuf,
    pub folder: PathBuf,
    pub listen: SocketAddr,
    pub state: PathBuf,
    /// False if `state` is only a stand-in for what the file failed to say.
    pub is_state_known: bool,
    pub lock: PathBuf,
    /// Serving never pins.
    pub frozen: bool,
    /// The default for namespaces.
    pub lazy: bool,
    /// Endpoints list the search tools in place of all others, unless they are asked otherwise.
    pub search: bool,
    /// How long running calls get to finish at shutdown.
    pub drain: Duration,
    pub capture: Capture,
    pub artifacts: ArtifactSettings,
    pub approvals: Approvals,
    pub principals: Principals,
}

impl Gateway {
    pub(crate) fn new(file: &Path) -> Self {
        let folder = folder_of(file);
        Self {
            file: folder.join(file.file_name().unwrap_or_default()),
            listen: (Ipv4Addr::LOCALHOST, 8700).into(),
            state: folder.join(".toolgate"),
            lock: folder.join("gateway.lock"),
            is_state_known: false,
            frozen: false,
            lazy: false,
            search: false,
            drain: Duration::from_secs(25),
            capture: Capture::default(),
            artifacts: ArtifactSettings::default(),
            approvals: Approvals::default(),
            principals: Principals::default(),
            folder,
        }
    }

    pub(crate) fn read(mut table: Table<'_>) -> Self {
        let default = Self::new(table.reader.path());
        let state = table.take("state").map(Field::path);
        let gateway = Self {
            listen: table.take("listen").and_then(loopback_address).unwrap_or(default.listen),
            is_state_known: state.as_ref().is_none_or(Option::is_some),
            state: state.flatten().unwrap_or(default.state),
            frozen: table.take("frozen").and_then(Field::boolean).unwrap_or(default.frozen),
            lazy: table.take("lazy").and_then(Field::boolean).unwrap_or(default.lazy),
            search: table.take("search").and_then(Field::boolean).unwrap_or(default.search),
            capture: table.take("capture").and_then(Capture::read).unwrap_or_default(),
            artifacts: table
                .take("artifacts")
                .and_then(Field::table)
                .map(ArtifactSettings::read)
                .unwrap_or_default(),
            drain: table.take("drain").and_then(Field::duration).unwrap_or(default.drain),
            approvals: table
                .take("approvals")
                .and_then(Field::table)
                .map(Approvals::read)
                .unwrap_or_default(),
            principals: table
                .take("principals")
                .and_then(Field::table)
                .map(|t| Principals::read(&t))
                .unwrap_or_default(),
            ..default
        };
        table.refuse(&["auth", "store"]);
        table.ignore(&["admin", "telemetry"]);
        table.misplaced(
            &["mcp", "trust", "tools"],
            "a server has a file of its own: namespaces/NAME.toml",
        );
        table.finish(&[]);
        gateway
    }
}

fn loopback_address(field: Field<'_>) -> Option<SocketAddr> {
    const HELP: &str = r#"write it like "127.0.0.1:8700""#;
    if !field.value().is_str() {
        return field.reject("is not an address and a port", HELP);
    }
    let text = field.word()?.to_lowercase().replace("localhost:", "127.0.0.1:");
    match text.parse::<SocketAddr>() {
        Ok(address) if address.ip().is_loopback() => Some(address),
        Ok(address) => field.reject(
            "is not a loopback address, and the gateway has no TLS",
            format!(
                "keys and calls would cross the network in the clear; use \"127.0.0.1:{}\"",
                address.port()
            ),
        ),
        Err(_) => field.reject("is not an address and a port", HELP),
    }
}
