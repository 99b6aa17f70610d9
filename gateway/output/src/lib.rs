//! Measures what is handed to a model. No I/O.

pub mod tokens;
