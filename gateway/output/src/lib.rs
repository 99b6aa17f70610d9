//! Makes results fit to hand to a model: redacts them, measures them, and shortens those that are
//! over their budget. No I/O.

mod detectors;
mod document;
mod fit;
mod notice;
mod preview;
#[cfg(test)]
mod properties;
mod reading;
mod redact;
mod scrub;
pub mod tokens;
mod words;

pub use detectors::find as detect;
pub use document::Document;
pub use fit::{fit_text, shorten, shorten_json, wrap_structured};
pub use notice::with_alteration_notice;
pub use reading::{Part, Reading, ReadingError};
pub use redact::{Counts, Redactor};
pub use scrub::{scrub_json, scrub_text};
