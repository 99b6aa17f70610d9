//! `gateway.toml`: the gateway's own settings.

pub mod admin;
pub mod approvals;
pub mod auth;
pub mod checks;
pub mod clients;
pub mod guard;
pub mod limits;
pub mod network;
pub mod notifications;
pub mod principals;
pub mod records;
pub mod stores;
pub mod telemetry;
pub mod undo;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use self::admin::AdminKeys;
use self::approvals::ApprovalKeys;
use self::auth::{AuthKeys, SignOnSettings, read_provider};
use self::checks::{Check, CheckKeys, read_checks};
use self::guard::GuardKeys;
use self::limits::LimitKeys;
use self::network::NetworkKeys;
use self::notifications::{Destination, NotificationKeys};
use self::principals::PrincipalKeys;
use self::records::{ArtifactKeys, LedgerKeys, LedgerSigning, read_ledger};
use self::stores::StoreKeys;
use self::telemetry::TelemetryKeys;
use self::undo::UndoKeys;
use crate::agents::ModelKeys;
use crate::document::DOCUMENT_FOLDERS;
use crate::reader::types::{Deferred, OneOf, TableOf, Time};
use crate::reader::{Flatten, Keys, defaults_at, keys};
use crate::sandbox::{ClosedPaths, SandboxKeys};
use crate::{
    Admin, Approvals, ArtifactSettings, Capture, GuardSettings, Limits, ModelSettings, Network,
    Principals, Sandbox, Stores, Telemetry, UndoSettings,
};

/// The state folder of a gateway that names none, beside its `gateway.toml`.
pub const DEFAULT_STATE_FOLDER: &str = ".toolgate";

keys! {
    /// toolgate's gateway.toml.
    pub struct GatewayKeys<'a> {
        /// The folder for the ledger, approvals and keys.
        state: PathBuf = DEFAULT_STATE_FOLDER.into(),
        store: StoreKeys<'a>,
        network: Flatten<NetworkKeys<'a>>,
        auth: AuthKeys<'a>,
        /// Sandbox profiles, by name.
        sandboxes: TableOf<SandboxKeys<'a>>,
        admin: AdminKeys<'a>,
        limits: LimitKeys<'a>,
        /// Serving never pins, and withholds what the lock lacks.
        frozen: bool = false,
        /// Pinned upstreams start on first use, unless their own file says otherwise.
        lazy: bool = false,
        /// List three tools that search, describe and call, in place of all others.
        search: bool = false,
        /// What the ledger keeps of a call's data.
        capture: OneOf<Capture> = Capture::default(),
        artifacts: ArtifactKeys<'a>,
        undo: UndoKeys<'a>,
        ledger: LedgerKeys<'a>,
        telemetry: TelemetryKeys<'a>,
        /// How long running calls get to finish at shutdown.
        drain: Time = Duration::from_secs(25),
        approvals: ApprovalKeys<'a>,
        guard: GuardKeys<'a>,
        /// Services that are asked about calls and results, by name.
        checks: TableOf<CheckKeys<'a>>,
        model: ModelKeys<'a>,
        /// The places that notifications are posted to, by name.
        notifications: TableOf<NotificationKeys<'a>>,
        /// The callers, by name.
        principals: TableOf<PrincipalKeys<'a>>,
    }
}

#[derive(Debug)]
pub struct Gateway {
    /// The absolute path of `gateway.toml`.
    pub file: PathBuf,
    /// The folder that holds `file`.
    pub folder: PathBuf,
    pub network: Network,
    pub admin: Admin,
    pub limits: Limits,
    /// The folder for the ledger, approvals and keys.
    pub state: PathBuf,
    pub stores: Stores,
    /// False if `state` or `stores` is only a default, standing in for a value that was wrong.
    pub is_state_known: bool,
    /// The path of `gateway.lock`.
    pub lock: PathBuf,
    /// Serving never pins.
    pub frozen: bool,
    /// The default for namespaces' `lazy`.
    pub lazy: bool,
    /// Endpoints list the search tools in place of all others, unless they are asked otherwise.
    pub search: bool,
    /// How long running calls get to finish at shutdown.
    pub drain: Duration,
    pub capture: Capture,
    pub artifacts: ArtifactSettings,
    pub undo: UndoSettings,
    /// How long the ledger keeps an entry. `None` for ever.
    pub retention: Option<Duration>,
    pub signing: LedgerSigning,
    pub telemetry: Option<Telemetry>,
    pub approvals: Approvals,
    pub guard: GuardSettings,
    /// In the order in which they are asked.
    pub checks: Vec<Arc<Check>>,
    pub model: ModelSettings,
    /// See [`destinations`](Self::destinations).
    pub notifications: Vec<Destination>,
    pub principals: Principals,
    /// `None` unless `[auth]` has a `client_id`.
    pub sign_on: Option<Arc<SignOnSettings>>,
    pub(crate) sandboxes: BTreeMap<String, Sandbox>,
    pub(crate) closed_paths: ClosedPaths,
    /// Tells which of two readings of the files is the later.
    pub read_at: SystemTime,
    /// Every variable and file that `gateway.toml` refers to could be read.
    pub is_complete: bool,
}

impl Gateway {
    /// Where the namespace `name` has its file, or would have.
    pub fn namespace_file(&self, name: &str) -> PathBuf {
        self.folder.join(crate::document::NAMESPACES_FOLDER).join(format!("{name}.toml"))
    }

    /// Whether every caller is `local` on a listener, which other machines can reach if it
    /// `is_exposed`.
    pub fn is_open_on(&self, is_exposed: bool) -> bool {
        self.principals.is_open() && !is_exposed && self.network.public_url.is_none()
    }

    /// Whether the gateway issues tokens of its own to MCP clients.
    pub fn is_authorization_server(&self) -> bool {
        self.sign_on.as_ref().is_some_and(|sign_on| sign_on.is_authorization_server)
    }

    pub(crate) fn read(keys: GatewayKeys<'_>) -> Self {
        let reader = keys.table.reader;
        let folder = &reader.folder;
        let state = keys.state.key.read();
        let is_state_wrong = keys.state.key.is_given() && state.is_none();
        let store = keys.store.read();
        let has_encryption_key = store.as_ref().is_some_and(|keys| keys.encryption_key.is_given());
        let stores = store.map(Stores::read).unwrap_or_default();
        let network = Network::read(&keys.network);
        let has_auth = keys.auth.is_given();
        let auth = keys.auth.read();
        let provider = auth.as_ref().and_then(|auth| read_provider(auth, &network));
        let sign_on = auth.and_then(|auth| SignOnSettings::read(&auth, has_encryption_key));
        let admin = keys.admin.read().map(|admin| Admin::read(admin, has_auth, provider.as_ref()));
        let (retention, signing) = keys.ledger.read().map(read_ledger).unwrap_or_default();
        let gateway = Self {
            file: folder.join(reader.path().file_name().unwrap_or_default()),
            folder: folder.clone(),
            lock: folder.join("gateway.lock"),
            state: state.unwrap_or_else(|| folder.join(keys.state.default())),
            is_state_known: stores.is_known && !is_state_wrong,
            stores,
            network,
            admin: admin.unwrap_or_default(),
            limits: keys.limits.read().map(Limits::read).unwrap_or_default(),
            sandboxes: keys.sandboxes.read().iter().flatten().filter_map(read_profile).collect(),
            frozen: keys.frozen.read(),
            lazy: keys.lazy.read(),
            search: keys.search.read(),
            capture: keys.capture.read(),
            artifacts: keys.artifacts.read().map(ArtifactSettings::read).unwrap_or_default(),
            undo: keys.undo.read().map(UndoSettings::read).unwrap_or_default(),
            retention,
            signing,
            telemetry: Telemetry::read(keys.telemetry.read(), reader),
            drain: keys.drain.read(),
            approvals: keys.approvals.read().map(Approvals::read).unwrap_or_default(),
            guard: keys.guard.read().map(GuardSettings::read).unwrap_or_default(),
            checks: read_checks(keys.checks.read()),
            model: keys.model.read().map(ModelSettings::read).unwrap_or_default(),
            principals: Principals::read(keys.principals.read(), provider, has_auth),
            sign_on: sign_on.map(Arc::new),
            notifications: Destination::read_all(keys.notifications.read()),
            closed_paths: ClosedPaths::default(),
            read_at: SystemTime::now(),
            // It comes last, when all has been read.
            is_complete: reader.missing().is_none(),
        };
        let help = "a server has a file of its own: namespaces/NAME.toml";
        keys.key_check().misplaced(&["mcp", "trust", "tools"], help).run();
        gateway
    }

    /// Stands in for a `gateway.toml` that could not be parsed, so that the rest can be checked.
    pub(crate) fn placeholder(absolute_path: &Path) -> Self {
        Self {
            is_state_known: false,
            ..defaults_at(absolute_path, |table| Self::read(table.keys()))
        }
    }

    /// The folders of namespaces, policies and agents.
    pub fn document_folders(&self) -> [PathBuf; 3] {
        DOCUMENT_FOLDERS.map(|name| self.folder.join(name))
    }

    /// The state folder, and the files that the configuration takes secrets from.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let documents = self.document_folders();
        let is_public =
            |path: &PathBuf| *path == self.file || *path == self.lock || documents.contains(path);
        let closed = self.closed_paths.get().into_iter().flatten();
        closed.filter(|path| !is_public(path)).cloned().collect()
    }

    /// Closes the gateway's own files, and `secret_files`, to every sandbox of this configuration.
    pub(crate) fn close_to_sandboxes(&self, secret_files: Vec<PathBuf>) {
        let mut paths = secret_files;
        paths.extend([self.file.clone(), self.lock.clone(), self.state.clone()]);
        paths.extend(self.document_folders());
        paths.sort();
        paths.dedup();
        self.closed_paths.get_or_init(|| paths);
    }
}

fn read_profile<'a>(entry: &Deferred<'a, SandboxKeys<'a>>) -> Option<(String, Sandbox)> {
    let name = entry.field.key;
    Some((name.to_owned(), Sandbox::read(name, entry.read()?)))
}
