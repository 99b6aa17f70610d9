//! What the text of a command says that it will do.

use std::collections::BTreeSet;

use strum::IntoStaticStr;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Script {
    /// Every simple command, also those within substitutions, functions and `sh -c`.
    pub commands: Vec<Command>,
    /// All that is unknown, of the commands and of the text as a whole.
    pub unknown: BTreeSet<Unknown>,
    pub hazards: BTreeSet<Hazard>,
}

/// A simple command, after quoting, expansions and wrappers.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Command {
    /// The program without its folder. Empty if there is none, or it is unknown.
    pub name: String,
    /// A word that cannot be expanded stays as it is written.
    pub args: Vec<String>,
    /// The programs that it is run through, such as `sudo` and `xargs`, from the outermost on.
    pub wrappers: Vec<String>,
    pub redirections: Vec<Redirection>,
    /// Of its arguments and its redirections, and its program if that is named by a path.
    pub paths: Vec<PathUse>,
    pub connections: Vec<Connection>,
    pub unknown: BTreeSet<Unknown>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Redirection {
    /// Such as `>`, `2>>` or `<<`.
    pub operator: String,
    pub target: String,
}

/// A path that leads through a link is reported twice: as it is written, and as it really is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PathUse {
    /// Absolute and without `.` and `..`, as far as the surroundings are known.
    pub path: String,
    pub access: Access,
    /// All that is below the path is touched too.
    pub is_recursive: bool,
    /// False if the path still holds a pattern or a variable, or lies in an unknown folder.
    pub is_exact: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// The file is listed, tested for, run or loaded as settings, and its contents go nowhere.
    Uses,
    /// Its contents may be shown, copied or sent.
    Reads,
    Writes,
    /// It is deleted, or moved away.
    Removes,
}

/// A host that a command would contact.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Connection {
    /// In lower case, and without a user or a port.
    pub host: String,
    /// With a scheme, which is `ssh`, `tcp` or `mailto` where the command has no URL.
    pub url: String,
    /// The texts that it would send beside the URL, such as a body or a header.
    pub texts: Vec<String>,
    /// It would send a file, another command's output, or the value of a variable.
    pub uploads: bool,
}

/// What cannot be known from the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Unknown {
    /// The text cannot be parsed, or is past a limit.
    Syntax,
    /// Which program runs.
    Program,
    /// The value of an argument or of a redirection's target.
    Argument,
    /// The working folder.
    Folder,
    /// What code does that is handed to a shell or an interpreter.
    Code,
    /// What lies past a limit of size or nesting. It always comes with `Syntax`. Unlike a mistake,
    /// it does not stop the shell, so commands may run that are not reported.
    Limit,
}

/// Plain destruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Hazard {
    /// A push that overwrites or deletes what a remote has.
    ForcePush,
    /// A recursive removal outside the project, or of the project itself or its repository.
    RemovalOutsideProject,
    /// What is downloaded is run at once.
    DownloadToShell,
    /// A disk is formatted or written over.
    DiskOverwrite,
}
