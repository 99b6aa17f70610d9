//! The changes to definitions that a reviewer has been shown and has yet to approve.

use std::collections::BTreeMap;

use super::{Outcome, Tables};

/// For one namespace: the hash that each changed item had.
pub type Shown = BTreeMap<String, String>;

impl Tables<'_> {
    pub fn shown(&self, namespace: &str) -> Outcome<Shown> {
        let mut query = self.db.prepare("SELECT item, hash FROM shown WHERE namespace = ?1")?;
        Ok(query
            .query_map([namespace], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect::<Result<_, _>>()?)
    }

    pub fn set_shown(&self, namespace: &str, shown: &Shown) -> Outcome<()> {
        self.db.execute("DELETE FROM shown WHERE namespace = ?1", [namespace])?;
        let mut insert = self.db.prepare("INSERT INTO shown VALUES (?1, ?2, ?3)")?;
        Ok(shown
            .iter()
            .try_for_each(|(item, hash)| insert.execute((namespace, item, hash)).map(drop))?)
    }
}
