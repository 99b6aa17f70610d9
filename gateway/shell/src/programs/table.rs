//! The programs whose operands are all of one kind.

use super::find::found_below;
use super::{Effects, Invocation, Options, is_among};
use crate::Access::{self, Reads, Removes, Uses, Writes};
use crate::value::{Content, Marks, Stream, Value};

pub struct Row {
    names: &'static str,
    operands: Operands,
    /// The options that take a value, as [`Options`] reads them.
    options: &'static str,
}

enum Operands {
    Text,
    Files(&'static [Access]),
    /// A pattern comes first, unless an option gives it.
    Search,
    /// A mode or an owner comes first.
    Attributes,
    /// An input, and then an output.
    InputAndOutput,
}

const fn row_of(names: &'static str, operands: Operands, options: &'static str) -> Row {
    Row { names, operands, options }
}

const READS: Operands = Operands::Files(&[Reads]);
const USES: Operands = Operands::Files(&[Uses]);
const WRITES: Operands = Operands::Files(&[Writes]);

const ROWS: &[Row] = &[
    row_of(
        "alias unalias false sleep seq expr let tr yes kill pkill pgrep killall ps wait return \
         break continue umask ulimit hash whereis whoami id uname hostname man help info tldr \
         apropos logger say notify-send figlet cowsay write-host write-output getopts shopt tput",
        Operands::Text,
        "",
    ),
    row_of("date", Operands::Text, "-d --date -f< --file< -r^"),
    row_of("ls dir exa eza lsd", USES, "-I --ignore --hide --ignore-glob -w"),
    row_of("tree", USES, "-I -P -L -o>"),
    row_of("stat", USES, "-c --format --printf"),
    row_of("du df", USES, "-d --max-depth --exclude -t -B"),
    row_of("file lsattr getfacl namei lsof test-path get-childitem direnv ssh-add", USES, ""),
    row_of("virtualenv", WRITES, "-p --python"),
    row_of("head tail", READS, "-n -c --lines --bytes"),
    row_of("cut", READS, "-d -f -c -b --delimiter --fields"),
    row_of("sort shuf", READS, "-k -t -S -o> --output> -T^ --files0-from<"),
    row_of("base64 base32 iconv", READS, "-w -f -t -o> --output>"),
    row_of("diff cmp comm sdiff colordiff", READS, "-x --exclude -I -U --label -L -X<"),
    row_of("paste", READS, "-d"),
    row_of("join", READS, "-t -o"),
    row_of("column", READS, "-s"),
    row_of(
        "less more bat batcat nl tac rev od hexdump hd strings wc fold fmt expand pr zcat bzcat \
         xzcat md5sum sha1sum sha256sum sha512sum shasum cksum b2sum get-content gc",
        READS,
        "",
    ),
    row_of("uniq xxd", Operands::InputAndOutput, "-f -s -w -l"),
    row_of(
        "grep egrep fgrep zgrep ggrep",
        Operands::Search,
        "-e --regexp -f< --file< -m -A -B -C -d -D --max-count --context --include --exclude \
         --exclude-dir --exclude-from^ --label",
    ),
    row_of(
        "rg ag ack",
        Operands::Search,
        "-e --regexp -f< --file< -m -A -B -C -g --glob --iglob -t --type -T --type-not -r -j -M \
         --replace --max-count --context --max-depth --ignore --ignore-dir --ignore-file^ --sort \
         --color --type-add",
    ),
    row_of("touch", WRITES, "-d -t --date -r^ --reference^"),
    row_of("mkdir mkfifo", WRITES, "-m --mode"),
    row_of("truncate fallocate", WRITES, "-s --size -l -r^ --reference^"),
    row_of("sponge set-content add-content out-file", WRITES, ""),
    row_of("chmod chown chgrp chattr chflags", Operands::Attributes, "--reference^"),
    row_of("setfacl", WRITES, "-m -x"),
    row_of("rmdir unlink del remove-item", Operands::Files(&[Removes]), ""),
    row_of("shred", Operands::Files(&[Writes, Removes]), "-n -s"),
    row_of("vi vim nvim ex ed nano emacs dos2unix", Operands::Files(&[Reads, Writes]), "-c --cmd"),
    row_of("patch", WRITES, "-p -i< --input< -o> --output> -d^"),
    row_of("ssh-keygen", Operands::Text, "-f^ -t -b -C -N -P -R -F -E"),
];

/// What these print is some of the lines that they are given.
const LINE_FILTERS: &str = "grep egrep fgrep rg sort shuf uniq head tail tac tr";

pub fn row(name: &str) -> Option<&'static Row> {
    ROWS.iter().find(|row| is_among(name, row.names))
}

impl Row {
    pub fn describe(&self, call: &Invocation<'_>, effects: &mut Effects) {
        let options = Options::parse(call.args, self.options);
        options.touch_files(effects);
        match self.operands {
            Operands::Text => {}
            Operands::Files(accesses) => {
                let is_recursive = call.name == "diff" && options.has("-r --recursive");
                for (file, access) in options
                    .operands
                    .iter()
                    .flat_map(|file| accesses.iter().map(move |access| (file, *access)))
                {
                    effects.touch_tree(file, access, is_recursive);
                }
            }
            Operands::Search => search(call, &options, effects),
            Operands::Attributes => {
                // In `chmod -x file`, the mode has been taken for an option.
                let has_mode = options.has("--reference -x -w -r -i");
                for file in options.operands_from(usize::from(!has_mode)) {
                    effects.touch_tree(file, Writes, options.has("-R --recursive"));
                }
            }
            Operands::InputAndOutput => {
                effects.touch_all(options.operands.first(), Reads);
                effects.touch_all(options.operands.get(1), Writes);
            }
        }
        if call.name == "mkdir" {
            effects.made_folders = options.operands;
            effects.output = Some(Stream::default());
        } else if call.name == "ls" {
            effects.output = Some(listing(call, &options));
        } else if is_among(call.name, LINE_FILTERS)
            && effects.touches.is_empty()
            && let Content::Names(names) = &call.input.content
        {
            effects.output = Some(filtered(call, &options, names));
        }
    }
}

fn search(call: &Invocation<'_>, options: &Options, effects: &mut Effects) {
    let lists_only = options.has("--files");
    let has_pattern = lists_only || options.has("-e --regexp -f --file");
    let mut files = options.operands_from(usize::from(!has_pattern)).to_vec();
    let is_grep = call.name.ends_with("grep");
    let is_recursive = !is_grep || options.has("-r -R --recursive --dereference-recursive");
    if files.is_empty() && is_recursive && (is_grep || call.input.is_empty()) {
        files.push(Value::known("."));
    }
    let access = if lists_only { Uses } else { Reads };
    for file in &files {
        effects.touch_tree(file, access, is_recursive);
    }
    let included = options.values("--include -g --glob --iglob");
    for pattern in included.filter(|pattern| !pattern.text.starts_with('!')) {
        effects.touch_all(&files.first().map(|folder| found_below(folder, pattern)), access);
    }
}

/// `ls` prints the files that it is given, and unknown names for a folder.
fn listing(call: &Invocation<'_>, options: &Options) -> Stream {
    let is_file = |path: &Value| {
        call.disk.is_folder(path) != Some(true) && path.file_name().text.contains('.')
    };
    let prints_operands = options.has("-d") || options.operands.iter().all(is_file);
    if options.operands.is_empty() || options.has("-l") || !prints_operands {
        return Stream::UNKNOWN;
    }
    Stream::names(options.operands.iter().cloned().map(Value::guessed).collect())
}

/// The names that may pass a filter. `grep -v WORD` holds back those with the word in them.
fn filtered(call: &Invocation<'_>, options: &Options, names: &[Value]) -> Stream {
    let is_search = call.name.ends_with("grep") || call.name == "rg";
    let unwanted = options.operands.first().filter(|_| is_search && options.has("-v"));
    let kept = names.iter().filter(|name| unwanted.is_none_or(|it| !name.text.contains(&it.text)));
    let narrowed =
        kept.map(|name| match is_search && name.marks.is_found && !name.marks.is_pattern {
            true => found_below(name, &Value::known("*")),
            false => {
                let marks = Marks { is_guess: true, is_whole_folder: false, ..name.marks };
                Value { marks, ..name.clone() }
            }
        });
    Stream::names(narrowed.collect())
}
