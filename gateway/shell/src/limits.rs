//! The bounds on the time and memory that one text may take.

use std::cell::Cell;

/// Only this much of a text is read.
pub const MAX_BYTES: usize = 2 << 20;
/// Of compound commands, substitutions, quotes, calls and wrappers within each other.
pub const MAX_NESTING: usize = 48;
/// The words that one word may expand to.
pub const MAX_WORDS: usize = 1024;
pub const MAX_VARIABLES: usize = 256;
/// The working folders that a command is considered in, when it may be any of several.
pub const MAX_FOLDERS: usize = 8;

/// No system opens a longer path.
pub const MAX_PATH_BYTES: usize = 4096;

const MAX_STEPS: usize = 100_000;
const MAX_HANDLED_BYTES: usize = 8 * MAX_BYTES;

/// What is left for one phase. Parsing and walking each have their own, so that the commands parsed
/// before a limit was reached are still walked.
pub struct Budget {
    /// A step is one token, command, word or path.
    steps: Cell<usize>,
    bytes: Cell<usize>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { steps: Cell::new(MAX_STEPS), bytes: Cell::new(MAX_HANDLED_BYTES) }
    }
}

impl Budget {
    /// Pays for one step that handles `bytes`. False once nothing is left.
    pub fn step(&self, bytes: usize) -> bool {
        self.reserve(1);
        self.spend(bytes);
        !self.is_spent()
    }

    /// Pays for steps in advance.
    pub fn reserve(&self, steps: usize) {
        self.steps.set(self.steps.get().saturating_sub(steps));
    }

    pub fn spend(&self, bytes: usize) {
        self.bytes.set(self.bytes.get().saturating_sub(bytes));
    }

    pub fn is_spent(&self) -> bool {
        self.steps.get() == 0 || self.bytes.get() == 0
    }

    /// Below half, a variable with several values is only given its first.
    pub fn has_half(&self) -> bool {
        self.steps.get() > MAX_STEPS / 2 && self.bytes.get() > MAX_HANDLED_BYTES / 3
    }

    /// Repeated calls and brace expansions stop here, and leave the rest for what follows them.
    pub fn is_nearly_spent(&self) -> bool {
        self.steps.get() < MAX_STEPS / 4 || self.bytes.get() < MAX_HANDLED_BYTES / 4
    }

    /// Whether there is room for work that only adds detail, such as another round of a loop. It
    /// stops early, so that it cannot crowd out the commands that follow.
    pub fn has_room(&self) -> bool {
        self.steps.get() > MAX_STEPS / 4 * 3 && self.bytes.get() > MAX_HANDLED_BYTES / 2
    }
}
