//! What a run keeps in place of text: keyed hashes, each with the kind of place where it was seen.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;

use super::address::Address;

/// No UTF-8 has this byte, so two parts of a value cannot be mistaken for two others.
const END_OF_PART: u8 = 0xff;
const PLACE_BITS: u32 = 4;
const RECORD_BITS: u32 = 12;
/// A result's further records count as this one.
pub const LAST_RECORD: u16 = (1 << RECORD_BITS) - 1;

/// Holds the key. Without it, nobody can test a guess against a fingerprint or forge a match.
#[derive(Clone, Copy)]
pub struct Fingerprinter(SipHasher13);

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
        Self(SipHasher13::new_with_key(key))
    }

    /// For fingerprints that are never stored, whose key need be no secret.
    pub fn unkeyed() -> Self {
        Self::new(&[0; 16])
    }

    /// Letter case does not count.
    pub(super) fn word(&self, word: &str) -> Fingerprint {
        // Nearly every word is short and in ASCII, and is hashed in one piece, as `of` would have it.
        let mut buffer = [b'w'; 32];
        if word.is_ascii()
            && let Some(input) = buffer.get_mut(..word.len() + 2)
            && let [_, letters @ .., end] = input
        {
            letters.iter_mut().zip(word.bytes()).for_each(|(to, c)| *to = c.to_ascii_lowercase());
            *end = END_OF_PART;
            return Fingerprint::of(self.0.hash(input));
        }
        if word.contains(char::is_uppercase) {
            return self.of(b'w', &[word.to_lowercase().as_bytes()]);
        }
        self.of(b'w', &[word.as_bytes()])
    }

    /// Two words that follow each other. A chain of pairs stands for a passage.
    pub(super) fn pair(&self, first: Fingerprint, second: Fingerprint) -> Fingerprint {
        let mut input = [END_OF_PART; 19];
        input[0] = b'p';
        input[1..9].copy_from_slice(&first.0.to_le_bytes());
        input[10..18].copy_from_slice(&second.0.to_le_bytes());
        Fingerprint::of(self.0.hash(&input))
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
        let mut hasher = self.0;
        hasher.write(subject.as_bytes());
        format!("{:016x}", hasher.finish())
    }

    fn of(&self, kind: u8, parts: &[&[u8]]) -> Fingerprint {
        let mut hasher = self.0;
        hasher.write_u8(kind);
        for part in parts {
            hasher.write(part);
            hasher.write_u8(END_OF_PART);
        }
        Fingerprint::of(hasher.finish())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_and_pairs_are_hashed_like_every_other_value() {
        let fingerprinter = Fingerprinter::new(&[7; 16]);
        for length in 0..40 {
            let word = String::from_iter("Ab3".chars().cycle().take(length));
            let fingerprint = fingerprinter.word(&word);
            assert_eq!(fingerprint, fingerprinter.of(b'w', &[word.to_lowercase().as_bytes()]));
            let other = fingerprinter.word("Öl");
            let parts: [&[u8]; 2] = [&fingerprint.0.to_le_bytes(), &other.0.to_le_bytes()];
            assert_eq!(fingerprinter.pair(fingerprint, other), fingerprinter.of(b'p', &parts));
        }
    }
}
