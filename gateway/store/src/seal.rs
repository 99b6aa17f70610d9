//! Signs the ids that the gateway hands out, so that they hold across restarts and for one
//! principal.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::error::{Result, StoreError};

pub type Key = [u8; 32];

pub fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(StoreError::Random)?;
    Ok(bytes)
}

#[derive(Clone)]
pub struct Seal(Hmac<Sha256>);

impl std::fmt::Debug for Seal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Seal(..)")
    }
}

impl Seal {
    pub fn new(key: [u8; 32]) -> Self {
        // HMAC pads a short key with zeros to its block size. Doing that here cannot fail.
        let block = std::array::from_fn::<u8, 64, _>(|index| key.get(index).copied().unwrap_or(0));
        Self(Hmac::new(&block.into()))
    }

    /// Signs `body`, which must begin with a prefix for its kind and format, so that no id can pass
    /// for one of another kind.
    pub fn close(&self, body: &str, principal: &str) -> String {
        let signature = self.mac(body, principal).finalize().into_bytes();
        format!("{body}.{}", URL_SAFE_NO_PAD.encode(signature))
    }

    /// The body of an id, if it was signed for `principal`.
    pub fn open<'a>(&self, sealed: &'a str, principal: &str) -> Option<&'a str> {
        let (body, signature) = sealed.rsplit_once('.')?;
        let signature = URL_SAFE_NO_PAD.decode(signature).ok()?;
        self.mac(body, principal).verify_slice(&signature).ok()?;
        Some(body)
    }

    /// A key for another `purpose`, from which this one cannot be worked out.
    pub(crate) fn derive_key(&self, purpose: &str) -> [u8; 16] {
        // What is signed for an id has a NUL in it, so no signature is such a key.
        let derived = self.0.clone().chain_update(purpose).finalize().into_bytes();
        std::array::from_fn(|index| derived.get(index).copied().unwrap_or(0))
    }

    fn mac(&self, body: &str, principal: &str) -> Hmac<Sha256> {
        self.0.clone().chain_update(body).chain_update([0]).chain_update(principal)
    }
}
