//! Which namespaces this deployment has had pins for.
//!
//! Serving pins a namespace on first sight. If the lock or a part of it is lost, the next sight
//! must not pass for the first, or whatever had been withheld would be pinned. Everything here
//! blocks.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use toolgate_config::{Config, memory};

use crate::{Lock, LockError};

pub struct PinMemory<'a> {
    config: &'a Config,
    file: PathBuf,
}

impl<'a> PinMemory<'a> {
    pub fn of(config: &'a Config) -> Self {
        Self { config, file: memory::in_state(&config.gateway, "pinned") }
    }

    /// The configured namespaces that have had pins, and have none in `lock`.
    pub fn lost(&self, lock: &Lock) -> Result<BTreeSet<String>, LockError> {
        let mut lost = self.read()?;
        lost.retain(|name| {
            self.config.namespace(name).is_some() && !lock.namespaces.contains_key(name)
        });
        Ok(lost)
    }

    /// Fails if the whole file is gone, and some namespace needs it.
    pub fn check_present(&self, lock: &Lock) -> Result<(), LockError> {
        let path = &self.config.gateway.lock;
        if !path.exists() && !self.lost(lock)?.is_empty() {
            return Err(LockError::Missing { path: path.clone() });
        }
        Ok(())
    }

    /// Records `lock`'s namespaces, and forgets those that are neither pinned nor configured.
    /// Returns the [lost](Self::lost) ones.
    pub fn remember(&self, lock: &Lock) -> Result<BTreeSet<String>, LockError> {
        let lost = self.lost(lock)?;
        let all = BTreeSet::from_iter(lost.iter().chain(lock.namespaces.keys()));
        if !all.is_empty() || self.file.exists() {
            memory::write(&self.file, &all)
                .map_err(|source| LockError::Write { path: self.file.clone(), source })?;
        }
        Ok(lost)
    }

    fn read(&self) -> Result<BTreeSet<String>, LockError> {
        match memory::read(&self.file) {
            Ok(names) => Ok(names.unwrap_or_default()),
            // A damaged file may have named any namespace.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof
                ) =>
            {
                Ok(self.config.namespaces.iter().map(|namespace| namespace.name.clone()).collect())
            }
            Err(source) => Err(LockError::Read { path: self.file.clone(), source }),
        }
    }
}
