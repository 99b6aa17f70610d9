//! What a tool does with data, and so what a run has done by calling it.

use std::collections::BTreeSet;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trait {
    /// Reads the user's own data.
    Private,
    /// Brings in text that other people have written.
    UntrustedContent,
    SendsOutside,
    Destroys,
}

pub type Traits = BTreeSet<Trait>;

impl Trait {
    pub const ALL: [Self; 4] =
        [Self::Private, Self::UntrustedContent, Self::SendsOutside, Self::Destroys];

    /// The word in rules, which is also the label with which an operator states the trait.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Private => "private",
            Self::UntrustedContent => "untrusted-content",
            Self::SendsOutside => "sends-outside",
            Self::Destroys => "destroys",
        }
    }

    pub fn words(traits: &Traits) -> Vec<&'static str> {
        traits.iter().copied().map(Self::as_str).collect()
    }

    pub fn parse(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.as_str() == word)
    }
}
