//! Writes a unified diff that is safe to show: its hidden characters are escapes, so no line of a
//! file can pass for a line of the diff, or drive a terminal.

use std::time::{Duration, Instant};

use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline, group_diff_ops};
use toolgate_wire::text::{excerpt, printable};

/// Past this, the diff is still correct, only coarser.
const TIMEOUT: Duration = Duration::from_millis(200);
const CONTEXT_LINES: usize = 3;
const MAX_BYTES: usize = 64 << 10;
const MAX_LINE_BYTES: usize = 2000;

pub struct Diff {
    pub text: String,
    pub added: usize,
    pub removed: usize,
    /// The lines that there was no room for.
    pub omitted: usize,
    deadline: Instant,
}

impl Diff {
    pub fn new(old_name: &str, new_name: &str) -> Self {
        let deadline = Instant::now() + TIMEOUT;
        let mut diff = Self { text: String::new(), added: 0, removed: 0, omitted: 0, deadline };
        diff.line("--- ", old_name);
        diff.line("+++ ", new_name);
        diff
    }

    /// Adds the hunks that make the file `new` of the file `old`.
    pub fn add_files(&mut self, old: &str, new: &str) {
        self.add(old, new, None);
    }

    /// The same for parts of a file whose place is not known. They are shown whole.
    pub fn add_parts(&mut self, label: &str, old: &str, new: &str) {
        let with_ending = |part: &str| match part {
            "" => String::new(),
            _ => format!("{}\n", part.strip_suffix('\n').unwrap_or(part)),
        };
        self.add(&with_ending(old), &with_ending(new), Some(label));
    }

    /// Adds a patch that the caller has written, less its own header.
    pub fn add_patch(&mut self, patch: &str) {
        let mut lines = patch.split_terminator('\n').peekable();
        if patch.starts_with("--- ") && patch.lines().nth(1).is_some_and(|l| l.starts_with("+++ "))
        {
            lines.nth(1);
        }
        for line in lines {
            self.added += usize::from(line.starts_with('+'));
            self.removed += usize::from(line.starts_with('-'));
            self.line("", line);
        }
    }

    fn add(&mut self, old: &str, new: &str, label: Option<&str>) {
        let old = Vec::from_iter(old.split_inclusive('\n'));
        let new = Vec::from_iter(new.split_inclusive('\n'));
        let changes =
            capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(self.deadline));
        let hunks = match label {
            Some(_) => vec![changes],
            None => group_diff_ops(changes, CONTEXT_LINES),
        };
        for hunk in hunks.into_iter().filter(|hunk| !hunk.is_empty()) {
            let header = match label {
                Some(label) => format!("@@ {label} @@"),
                None => UnifiedHunkHeader::new(&hunk).to_string(),
            };
            self.line("", &header);
            for change in hunk {
                let (tag, old_range, new_range) = change.as_tag_tuple();
                let old = old.get(old_range).unwrap_or_default();
                if tag == DiffTag::Equal {
                    self.lines(" ", old);
                    continue;
                }
                let new = new.get(new_range).unwrap_or_default();
                self.removed += old.len();
                self.added += new.len();
                self.lines("-", old);
                self.lines("+", new);
            }
        }
    }

    fn lines(&mut self, mark: &str, lines: &[&str]) {
        for line in lines {
            match line.strip_suffix('\n') {
                Some(line) => self.line(mark, line),
                None => {
                    self.line(mark, line);
                    self.line("", "\\ No newline at end of file");
                }
            }
        }
    }

    fn line(&mut self, mark: &str, line: &str) {
        if self.text.len() > MAX_BYTES {
            self.omitted += 1;
            return;
        }
        let line = excerpt(line, MAX_LINE_BYTES);
        let between_tabs = Vec::from_iter(line.split('\t').map(printable));
        self.text.extend([mark, &between_tabs.join("\t"), "\n"]);
    }
}
