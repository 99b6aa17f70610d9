//! The changes to definitions that a reviewer has been shown and has yet to approve.

use std::collections::BTreeMap;

use super::{Outcome, Tables};

/// For one namespace: the hash that each changed item had.
pub type ShownChanges = BTreeMap<String, String>;

impl Tables<'_> {
    pub fn shown(&self, namespace: &str) -> Outcome<ShownChanges> {
        let sql = "SELECT item, hash FROM shown WHERE namespace = ?1";
        Ok(ShownChanges::from_iter(
            self.db.rows(sql, &[&namespace], |row| Ok((row.get(0)?, row.get(1)?)))?,
        ))
    }

    pub fn set_shown(&self, namespace: &str, shown: &ShownChanges) -> Outcome<()> {
        self.hold("shown", "")?;
        self.db.run("DELETE FROM shown WHERE namespace = ?1", &[&namespace])?;
        shown.iter().try_for_each(|(item, hash)| {
            self.db
                .run("INSERT INTO shown VALUES (?1, ?2, ?3)", &[&namespace, item, hash])
                .map(drop)
        })
    }
}
