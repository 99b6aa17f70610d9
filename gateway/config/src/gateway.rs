//! `gateway.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::field::Field;
use crate::table::Table;
use crate::{
    Admin, Approvals, ArtifactSettings, Capture, Limits, ModelSettings, Network, Principals,
    Sandbox, Stores, Telemetry, folder_of, records,
};

#[derive(Debug)]
pub struct Gateway {
    /// The absolute path of `gateway.toml`.
    pub file: PathBuf,
    pub folder: PathBuf,
    pub network: Network,
    pub admin: Admin,
    pub limits: Limits,
    pub state: PathBuf,
    pub stores: Stores,
    /// False if `state` or `stores` is only a stand-in for what the file failed to say.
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
    /// How long the ledger keeps an entry. `None` for ever.
    pub retention: Option<Duration>,
    pub telemetry: Option<Telemetry>,
    pub approvals: Approvals,
    pub model: ModelSettings,
    pub principals: Principals,
    pub(crate) sandboxes: BTreeMap<String, Sandbox>,
    /// What no sandboxed child may open. It is known once all files are read.
    pub(crate) closed: Arc<OnceLock<Vec<PathBuf>>>,
}

impl Gateway {
    pub(crate) fn new(file: &Path) -> Self {
        let folder = folder_of(file);
        Self {
            file: folder.join(file.file_name().unwrap_or_default()),
            network: Network::default(),
            admin: Admin::default(),
            limits: Limits::default(),
            sandboxes: BTreeMap::new(),
            closed: Arc::default(),
            state: folder.join(".toolgate"),
            lock: folder.join("gateway.lock"),
            stores: Stores::default(),
            is_state_known: false,
            frozen: false,
            lazy: false,
            search: false,
            drain: Duration::from_secs(25),
            capture: Capture::default(),
            artifacts: ArtifactSettings::default(),
            retention: None,
            telemetry: None,
            approvals: Approvals::default(),
            model: ModelSettings::default(),
            principals: Principals::default(),
            folder,
        }
    }

    pub(crate) fn close_to_sandboxes(&self, mut secret_files: Vec<PathBuf>) {
        secret_files.extend([self.file.clone(), self.lock.clone(), self.state.clone()]);
        secret_files
            .extend(["namespaces", "policies", "agents"].map(|name| self.folder.join(name)));
        secret_files.sort();
        secret_files.dedup();
        let _ = self.closed.set(secret_files);
    }

    pub(crate) fn read(mut table: Table<'_>) -> Self {
        let default = Self::new(table.reader.path());
        let state = table.take("state").map(Field::path);
        let stores =
            table.take("store").and_then(Field::table).map(Stores::read).unwrap_or_default();
        let network = Network::read(&mut table);
        let auth = table.take("auth");
        let provider =
            auth.and_then(Field::table).and_then(|auth| crate::auth::read_provider(auth, &network));
        let profiles =
            table.take("sandboxes").and_then(Field::table).into_iter().flat_map(|all| all.fields());
        let gateway = Self {
            admin: table
                .take("admin")
                .and_then(Field::table)
                .map(|admin| Admin::read(admin, auth.is_some(), provider.as_ref()))
                .unwrap_or_default(),
            limits: table
                .take("limits")
                .and_then(Field::table)
                .map(Limits::read)
                .unwrap_or_default(),
            sandboxes: profiles
                .filter_map(|field| {
                    Some((field.key.to_owned(), Sandbox::read(field.key, field.table()?)))
                })
                .collect(),
            network,
            is_state_known: stores.is_known && state.as_ref().is_none_or(Option::is_some),
            stores,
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
            retention: table
                .take("ledger")
                .and_then(Field::table)
                .and_then(records::read_retention),
            telemetry: Telemetry::read(
                table.take("telemetry").and_then(Field::table),
                table.reader,
            ),
            drain: table.take("drain").and_then(Field::duration).unwrap_or(default.drain),
            approvals: table
                .take("approvals")
                .and_then(Field::table)
                .map(Approvals::read)
                .unwrap_or_default(),
            model: table
                .take("model")
                .and_then(Field::table)
                .map(ModelSettings::read)
                .unwrap_or_default(),
            principals: Principals::read(
                table.take("principals").and_then(Field::table),
                provider,
                auth.is_some(),
            ),
            ..default
        };

        table.misplaced(
            &["mcp", "trust", "tools"],
            "a server has a file of its own: namespaces/NAME.toml",
        );
        table.finish(&[]);
        gateway
    }
}
