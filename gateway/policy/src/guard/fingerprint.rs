//! What a run keeps in place of text: keyed hashes, each with the kind of place where it was seen.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;

use super::address::Address;

const PLACE_BITS: u32 = 4;
const RECORD_BITS: u32 = 12;
/// A result's further records count as this one.
pub const LAST_RECORD: u16 = (1 << RECORD_BITS) - 1;

/// Holds the key. Without it, nobody can test a guess against a fingerprint or forge a match.
#[derive(Clone, Copy)]
pub struct Fingerprinter {
    key: (u64, u64),
}

/// 48 bits of a keyed hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(u64);

/// Where a value was seen. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// In the user's own words, or in a call that nobody else can have steered.
    User = 0,
    /// As a field of a structured result.
    Field = 1,
    /// As a field that an outsider could have chosen, such as the sender of a message.
    LooseField = 2,
    /// In a file, or in a message by someone who has been let in.
    InsideProse = 3,
    /// In text that anyone could have written, such as a web page or an e-mail.
    OutsideProse = 4,
    /// In the arguments of a call that may have been steered.
    Argument = 5,
    /// As the site that a result came from.
    Visit = 6,
    /// As the site of a link whose words the model has chosen.
    Guess = 7,
    /// As what a read was about, such as its repository or its ticket.
    Scope = 8,
}

/// A fingerprint, its place and the record of the result that it was in. They sort by fingerprint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mark(pub u64);

impl Fingerprinter {
    pub fn new(key: &[u8; 16]) -> Self {
        Self { key: SipHasher13::new_with_key(key).keys() }
    }

    /// For fingerprints that are never stored, whose key need be no secret.
    pub fn unkeyed() -> Self {
        Self::new(&[0; 16])
    }

    /// Letter case does not count.
    pub(super) fn word(&self, word: &str) -> Fingerprint {
        let hasher = self.hasher(b'w');
        if word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit()) {
            return Fingerprint::of(hasher.hash(word.as_bytes()));
        }
        Fingerprint::of(hasher.hash(word.to_lowercase().as_bytes()))
    }

    /// Two words that follow each other. A chain of pairs stands for a passage.
    pub(super) fn pair(&self, first: Fingerprint, second: Fingerprint) -> Fingerprint {
        let both = u128::from(first.0) << u64::BITS | u128::from(second.0);
        Fingerprint::of(self.hasher(b'p').hash(&both.to_le_bytes()))
    }

    /// A whole address.
    pub(super) fn address(&self, address: &Address) -> Fingerprint {
        match address {
            Address::Link(link) => self.of(b'l', &[link.site.as_bytes(), link.target().as_bytes()]),
            _ => self.of(b'a', &[address.key().as_bytes()]),
        }
    }

    pub(super) fn site(&self, site: &str) -> Fingerprint {
        self.of(b's', &[site.as_bytes()])
    }

    /// A link that leaves out its site.
    pub(super) fn relative_link(&self, target: &str) -> Fingerprint {
        self.of(b'r', &[target.as_bytes()])
    }

    /// Names `subject` in a grant without giving it away.
    pub(crate) fn grant(&self, subject: &str) -> String {
        format!("{:016x}", self.hasher(0).hash(subject.as_bytes()))
    }

    fn of(&self, kind: u8, parts: &[&[u8]]) -> Fingerprint {
        let mut hasher = self.hasher(kind);
        for part in parts {
            hasher.write(part);
            // No UTF-8 has this byte, so two parts cannot be mistaken for two others.
            hasher.write_u8(0xff);
        }
        Fingerprint::of(hasher.finish())
    }

    /// Each kind of value has a key of its own, so that one kind never passes for another.
    fn hasher(&self, kind: u8) -> SipHasher13 {
        SipHasher13::new_with_keys(self.key.0 ^ u64::from(kind), self.key.1)
    }
}

impl Fingerprint {
    fn of(hash: u64) -> Self {
        Self(hash >> (PLACE_BITS + RECORD_BITS))
    }
}

impl Place {
    const ALL: [Self; 9] = [
        Self::User,
        Self::Field,
        Self::LooseField,
        Self::InsideProse,
        Self::OutsideProse,
        Self::Argument,
        Self::Visit,
        Self::Guess,
        Self::Scope,
    ];

    pub fn is_field(self) -> bool {
        matches!(self, Self::Field | Self::LooseField)
    }

    pub fn is_prose(self) -> bool {
        matches!(self, Self::InsideProse | Self::OutsideProse)
    }
}

impl Mark {
    pub fn new(fingerprint: Fingerprint, place: Place, record: u16) -> Self {
        let placed = fingerprint.0 << PLACE_BITS | place as u64;
        Self(placed << RECORD_BITS | u64::from(record.min(LAST_RECORD)))
    }

    pub fn fingerprint(self) -> Fingerprint {
        Fingerprint(self.0 >> (PLACE_BITS + RECORD_BITS))
    }

    /// A place that a later release has added counts as the one that vouches least.
    pub fn place(self) -> Place {
        let number = (self.0 >> RECORD_BITS) % (1 << PLACE_BITS);
        Place::ALL.get(number as usize).copied().unwrap_or(Place::OutsideProse)
    }

    pub fn record(self) -> u16 {
        self.0 as u16 & LAST_RECORD
    }
}
