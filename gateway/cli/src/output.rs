//! Text for a person to read.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use toolgate_wire::text::printable;
pub use toolgate_wire::text::shell_word;

pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Columns that widen as rows come, so that a table of any length prints without being held.
#[derive(Default)]
pub struct Columns(Vec<usize>);

impl Columns {
    const MAX_WIDTH: usize = 60;

    pub fn fit(&mut self, row: &[impl AsRef<str>]) {
        self.0.resize(self.0.len().max(row.len()), 0);
        for (width, cell) in self.0.iter_mut().zip(row) {
            *width = printable(cell.as_ref()).chars().count().clamp(*width, Self::MAX_WIDTH);
        }
    }

    /// Cells hold other people's text, so their control characters are shown, not obeyed.
    pub fn print(&mut self, out: &mut impl Write, row: &[impl AsRef<str>]) -> io::Result<()> {
        self.fit(row);
        let pad =
            |(cell, width): (&_, &usize)| format!("{:width$}  ", printable(AsRef::as_ref(cell)));
        writeln!(out, "{}", row.iter().zip(&self.0).map(pad).collect::<String>().trim_end())
    }
}

pub fn table<const N: usize>(
    out: &mut impl Write,
    header: [&str; N],
    rows: &[[String; N]],
) -> io::Result<Columns> {
    let mut columns = Columns::default();
    rows.iter().for_each(|row| columns.fit(row));
    columns.print(out, &header)?;
    rows.iter().try_for_each(|row| columns.print(out, row))?;
    Ok(columns)
}

/// An RFC 3339 time as this machine's clock shows it, to the minute.
pub fn local_time(time: &str) -> String {
    match chrono::DateTime::parse_from_rfc3339(time) {
        Ok(time) => time.with_timezone(&chrono::Local).format("%Y-%m-%d %H:%M").to_string(),
        Err(_) => time.to_owned(),
    }
}

/// "1 tool", "2 tools".
pub fn counted<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    format!("{count} {noun}{}", if count == N::from(1) { "" } else { "s" })
}

/// Nothing, if there are no lines.
pub fn section(
    out: &mut impl Write,
    title: &str,
    lines: impl Iterator<Item = String>,
) -> io::Result<()> {
    for (index, line) in lines.enumerate() {
        if index == 0 {
            writeln!(out, "\n{title}:")?;
        }
        writeln!(out, "  {}", printable(&line))?;
    }
    Ok(())
}
