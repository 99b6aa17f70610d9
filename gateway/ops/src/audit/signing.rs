//! Signs a JSON object with Ed25519 (RFC 8032), and checks such a signature.
//!
//! The member `signature` is over the *canonical* text of all the others: with no white space, keys
//! in order, strings with only the escapes that JSON needs, and numbers as they are written. So a
//! tool may lay a line out anew, and a repeated key, which readers disagree on, never passes. Every
//! signed object has a `kind`, so that none can stand for another. Keys are in the PEM forms that
//! OpenSSL uses.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, ParsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivatePkcs8KeyDer, SubjectPublicKeyInfoDer};
use toolgate_config::{Gateway, read_text};
use toolgate_wire::digest::sha256_hex;
use toolgate_wire::json::{JsonError, ObjectWriter, Tree, as_str, quote, replace_strings};

const SIGNATURE: &str = "signature";
/// How many digits of a public key's SHA-256 are its id.
const ID_DIGITS: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum SigningError {
    #[error(
        "there is no key to sign with; name a file as `signing_key` in `[ledger]`, \
         and make it with `toolgate ledger key --new`"
    )]
    NoKey,
    #[error(
        "the signing key {} does not exist; make it with `toolgate ledger key --new`",
        .0.display()
    )]
    Absent(PathBuf),
    #[error("cannot use the key {}: {source}", file.display())]
    File { file: PathBuf, source: io::Error },
    #[error(
        "{} is not a private Ed25519 key in PEM form without a passphrase; \
         `toolgate ledger key --new` makes one",
        .0.display()
    )]
    NotPrivate(PathBuf),
    #[error(
        "{} is not a public Ed25519 key in PEM form; `toolgate ledger key` prints the gateway's",
        .0.display()
    )]
    NotPublic(PathBuf),
    #[error(
        "{} exists already; to change the key, name another file as `signing_key`",
        .0.display()
    )]
    Exists(PathBuf),
    #[error("the key cannot be made or used")]
    Library,
    #[error("what is to be signed is not plain JSON: {0}")]
    Json(#[from] JsonError),
}

pub struct SigningKey {
    pair: Ed25519KeyPair,
    /// The public key, as a `SubjectPublicKeyInfo`.
    public: Vec<u8>,
}

/// The keys whose signatures count. After a rotation there are several.
#[derive(Default)]
pub struct PublicKeys(Vec<ParsedPublicKey>);

impl SigningKey {
    /// Reads the key that `[ledger]` names. Blocks.
    pub fn of(gateway: &Gateway) -> Result<Self, SigningError> {
        let file = gateway.signing.key_file.as_ref().ok_or(SigningError::NoKey)?;
        let pem = read_pem(file).map_err(|error| match error {
            SigningError::File { file, source } if source.kind() == io::ErrorKind::NotFound => {
                SigningError::Absent(file)
            }
            other => other,
        })?;
        let der = PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).ok();
        let pair = der.and_then(|der| Ed25519KeyPair::from_pkcs8(der.secret_pkcs8_der()).ok());
        Self::new(pair.ok_or_else(|| SigningError::NotPrivate(file.clone()))?)
    }

    /// Makes the key that `[ledger]` names, in a file for its owner only. Blocks.
    pub fn create(gateway: &Gateway) -> Result<Self, SigningError> {
        let file = gateway.signing.key_file.as_ref().ok_or(SigningError::NoKey)?;
        let pair = Ed25519KeyPair::generate().map_err(|_| SigningError::Library)?;
        let der = pair.to_pkcs8v1().map_err(|_| SigningError::Library)?;
        let write = || {
            let mut new = OpenOptions::new().write(true).create_new(true).mode(0o600).open(file)?;
            new.write_all(pem("PRIVATE KEY", der.as_ref()).as_bytes())?;
            new.sync_all()
        };
        write().map_err(|source| match source.kind() {
            io::ErrorKind::AlreadyExists => SigningError::Exists(file.clone()),
            _ => SigningError::File { file: file.clone(), source },
        })?;
        Self::new(pair)
    }

    fn new(pair: Ed25519KeyPair) -> Result<Self, SigningError> {
        let public = pair.public_key().as_der().map_err(|_| SigningError::Library)?;
        Ok(Self { public: public.as_ref().to_vec(), pair })
    }

    pub fn id(&self) -> String {
        sha256_hex(&self.public).chars().take(ID_DIGITS).collect()
    }

    pub fn public_pem(&self) -> String {
        pem("PUBLIC KEY", &self.public)
    }

    /// The object as a line, with its signature last. It is all ASCII, which no change of encoding
    /// or of Unicode's normal form alters.
    pub fn sign(&self, mut members: ObjectWriter) -> Result<String, SigningError> {
        let message = canonical(Tree::parse(&members.clone().finish())?);
        let signature =
            self.pair.try_sign(message.as_bytes()).map_err(|_| SigningError::Library)?;
        Ok(in_ascii(members.string(SIGNATURE, &STANDARD.encode(signature)).finish()))
    }
}

impl PublicKeys {
    /// Each file has one key or more. Blocks.
    pub fn read(files: &[PathBuf]) -> Result<Self, SigningError> {
        let mut keys = Vec::new();
        for file in files {
            let pem = read_pem(file)?;
            let parsed = SubjectPublicKeyInfoDer::pem_slice_iter(pem.as_bytes())
                .map(|der| ParsedPublicKey::new(&ED25519, der.ok()?.as_ref()).ok());
            match parsed.collect::<Option<Vec<_>>>() {
                Some(found) if !found.is_empty() => keys.extend(found),
                _ => return Err(SigningError::NotPublic(file.clone())),
            }
        }
        Ok(Self(keys))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn have_signed(&self, object: &Tree) -> bool {
        let mut signed = object.clone();
        let Some(signature) = signed.remove(SIGNATURE) else { return false };
        let Some(Ok(signature)) = signature.as_str().map(|text| STANDARD.decode(&*text)) else {
            return false;
        };
        let message = canonical(signed);
        self.0.iter().any(|key| key.verify_sig(message.as_bytes(), &signature).is_ok())
    }
}

pub(super) fn canonical(mut object: Tree) -> String {
    object.sort_keys();
    let compact = object.compact();
    let requoted =
        |token: &str| token.contains('\\').then(|| as_str(token))?.map(|own| quote(&own));
    replace_strings(&compact, requoted).unwrap_or(compact)
}

/// Valid JSON has other characters only within strings, where they can be escaped.
fn in_ascii(json: String) -> String {
    if json.is_ascii() {
        return json;
    }
    let mut ascii = String::with_capacity(json.len());
    for char in json.chars() {
        if char.is_ascii() {
            ascii.push(char);
        } else {
            ascii
                .extend(char.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    ascii
}

/// Keys are pasted from mails and tickets, which indent them.
fn read_pem(file: &Path) -> Result<String, SigningError> {
    let text =
        read_text(file).map_err(|source| SigningError::File { file: file.to_owned(), source })?;
    Ok(Vec::from_iter(text.split(['\r', '\n']).map(str::trim)).join("\n"))
}

/// Either half of an Ed25519 key fits on one line.
fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", STANDARD.encode(der))
}
