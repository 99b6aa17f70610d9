//! Encrypts what must be useless to someone who has only the database.
//!
//! The first key encrypts, and every key decrypts, so a key is rotated by putting a new one before
//! it. Each ciphertext is stored with the id of its key. Without `encryption_key` in `[store]`, the
//! key is a file of the state folder. That file goes on decrypting once keys are configured.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use tokio::sync::OnceCell;
use toolgate_config::Stores;

use crate::error::{Result, StoreError};
use crate::folder::StateFolder;

const SALT: &[u8] = b"toolgate encryption 1";
const ID_BYTES: usize = 4;

pub struct Keyring {
    configured: Vec<Key>,
    /// Keys are configured, even if none could be read.
    is_configured: bool,
    folder: StateFolder,
    /// The state folder's key, once it has been needed.
    local: OnceCell<Key>,
}

pub struct Key {
    /// Names the key, and tells nothing of it.
    pub id: String,
    cipher: RandomizedNonceKey,
}

impl Keyring {
    pub fn new(stores: &Stores, folder: StateFolder) -> Result<Self> {
        let configured = stores.encryption_keys.iter().map(|secret| Key::derive(secret.as_bytes()));
        Ok(Self {
            configured: configured.collect::<Result<_>>()?,
            is_configured: stores.has_encryption_key,
            folder,
            local: OnceCell::new(),
        })
    }

    /// The key to encrypt with.
    pub async fn current(&self) -> Result<&Key> {
        match self.configured.first() {
            Some(key) => Ok(key),
            None if self.is_configured => {
                let why = "it could not be read; `toolgate check` says why".into();
                Err(StoreError::Setting { key: "encryption_key", why })
            }
            None => self.local().await,
        }
    }

    /// The key that a ciphertext names.
    pub async fn named(&self, id: &str) -> Result<&Key> {
        if let Some(key) = self.configured.iter().find(|key| key.id == id) {
            return Ok(key);
        }
        let has_local = self.local.initialized()
            || self.folder.in_background(StateFolder::has_encryption_key).await?;
        if has_local {
            let local = self.local().await?;
            if local.id == id {
                return Ok(local);
            }
        }
        Err(StoreError::UnknownKey(id.to_owned()))
    }

    async fn local(&self) -> Result<&Key> {
        let read = || self.folder.in_background(|folder| Key::derive(&folder.encryption_key()?));
        self.local.get_or_try_init(read).await
    }
}

impl Key {
    fn derive(secret: &[u8]) -> Result<Self> {
        let extracted = Salt::new(HKDF_SHA256, SALT).extract(secret);
        let expand = |purpose: &[u8]| -> Result<[u8; 32], Unspecified> {
            let mut bytes = [0; 32];
            extracted.expand(&[purpose], HKDF_SHA256)?.fill(&mut bytes)?;
            Ok(bytes)
        };
        let derive = || -> Result<Self, Unspecified> {
            let id = expand(b"id")?.into_iter().take(ID_BYTES);
            let cipher = RandomizedNonceKey::new(&AES_256_GCM, &expand(b"cipher")?)?;
            Ok(Self { id: hex::encode(Vec::from_iter(id)), cipher })
        };
        derive().map_err(|_| StoreError::Encryption)
    }

    /// The ciphertext decrypts only with the same `context`, so it cannot be moved to another use.
    pub fn encrypt(&self, context: &str, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let nonce = self.cipher.seal_in_place_append_tag(Aad::from(context), &mut bytes);
        let nonce = nonce.map_err(|_| StoreError::Encryption)?;
        Ok([nonce.as_ref().as_slice(), &bytes].concat())
    }

    /// `None` if the ciphertext was altered, or was made for another `context`.
    pub fn decrypt(&self, context: &str, ciphertext: &[u8]) -> Option<Vec<u8>> {
        let (nonce, rest) = ciphertext.split_first_chunk::<NONCE_LEN>()?;
        let mut rest = rest.to_vec();
        let plain = self.cipher.open_in_place(Nonce::from(nonce), Aad::from(context), &mut rest);
        plain.ok().map(|plain| plain.to_vec())
    }
}
