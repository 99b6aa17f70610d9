//! Every connection takes a file descriptor, and so does each pipe to a child. The usual soft
//! limits, 256 on macOS and 1,024 on Linux, are there for programs that call `select`.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The limits to try, in order. Children inherit the limit, and some close every descriptor up to
/// it, so it stays finite. macOS reports no hard limit, and may still refuse more than the second.
const WANTED: [u64; 2] = [1 << 20, 10_240];

/// Raises the soft limit toward the hard one. Where the system refuses, the limit stays as it is.
pub fn raise_descriptor_limit() {
    let Rlimit { current: Some(soft), maximum } = getrlimit(Resource::Nofile) else { return };
    for wanted in WANTED {
        let raised = maximum.map_or(wanted, |hard| hard.min(wanted));
        let limit = Rlimit { current: Some(raised), maximum };
        if raised <= soft || setrlimit(Resource::Nofile, limit).is_ok() {
            return;
        }
    }
}
