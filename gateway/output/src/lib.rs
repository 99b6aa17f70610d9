//! Prepares results for a model: redacts them, measures them, and shortens those that are over
//! their budget. No I/O.

mod artifact;
mod copy;
mod detectors;
mod document;
mod fit;
mod notice;
mod preview;
#[cfg(test)]
mod properties;
mod redact;
mod scrub;
pub mod tokens;

pub use artifact::{ArtifactPart, ArtifactQuery, ReadArtifactError};
pub use detectors::find as detect;
pub use document::Document;
pub use fit::{fit_text, shorten, shorten_json, wrap_structured};
pub use notice::{
    alteration_notice, as_error_without_structure, with_alteration_notice, with_notice_inlined,
};
pub use redact::{Counts, Redactor};
pub use scrub::{scrub_json, scrub_text};
