//! The authorities that `ca_file` of `[store]` names.

use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::error::{Result, StoreError};

/// The contents of `file`, which holds at least one certificate in PEM form. Blocks.
pub fn read_authorities(file: &Path) -> Result<Vec<u8>> {
    let unusable = |why: &dyn std::fmt::Display| StoreError::Setting {
        key: "ca_file",
        why: format!("{}: {why}", file.display()),
    };
    let pem = toolgate_config::read_text(file).map_err(|error| unusable(&error))?.into_bytes();
    if !CertificateDer::pem_slice_iter(&pem).any(|certificate| certificate.is_ok()) {
        return Err(unusable(&"it holds no certificate in PEM form"));
    }
    Ok(pem)
}
