//! Shows an address in the person's browser.

use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};

/// The address is printed too, so a failure here costs nothing.
pub fn open(url: &str) {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let usual = io::stderr().is_terminal().then(|| opener.into());
    if let Some(program) = std::env::var_os("BROWSER").or(usual) {
        let _ = Command::new(program)
            .arg(url)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
}
