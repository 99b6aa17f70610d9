//! Programs whose output can be told from their arguments.

use super::{Effects, Invocation, Options, is_among};
use crate::Access;
use crate::limits::MAX_BYTES;
use crate::syntax::unescape;
use crate::value::{Stream, Value};

/// A variable with one of these in its name is taken for a secret.
const SECRET_WORDS: &str = "KEY TOKEN SECRET PASS CREDENTIAL AUTH DSN DATABASE_URL";
/// What `mktemp` names its file. Its random part is not known.
const TEMPORARY_NAME: &str = "tmp.XXXXXXXXXX";

fn is_secret_name(text: &str) -> bool {
    SECRET_WORDS.split(' ').any(|word| text.contains(word))
}

fn has_secret_variable(args: &[Value]) -> bool {
    let mut gaps = args.iter().filter_map(|arg| arg.text.get(arg.gap.clone()?));
    // `${#KEY}` is only its length, and `$(…)` is a command's output.
    gaps.any(|gap| is_secret_name(gap) && !gap.starts_with("${#") && !gap.starts_with("$("))
}

fn unescaped(value: &Value) -> Value {
    match value.gap {
        Some(_) => value.clone(),
        None => Value { text: unescape(&value.text), ..value.clone() },
    }
}

pub fn echo(call: &Invocation<'_>, effects: &mut Effects) {
    let is_option = |arg: &&Value| is_among(&arg.text, "-n -e -E -ne -en");
    let (options, words) = call.args.split_at(call.args.iter().take_while(is_option).count());
    let has = |letter| options.iter().any(|option| option.text.contains(letter));
    let mut text = Value::joined(words, " ");
    if has('e') {
        text = unescaped(&text);
    }
    if !has('n') {
        text.text.push('\n');
    }
    effects.shows_variables = has_secret_variable(words);
    effects.output = Some(Stream::text(text));
}

pub fn printf(call: &Invocation<'_>, effects: &mut Effects) {
    effects.shows_variables = has_secret_variable(call.args);
    let options = Options::parse_leading(call.args, "-v");
    let Some((format, mut args)) = options.operands.split_first() else { return };
    let format = unescaped(format);
    let mut text = Value::default();
    // The format is used again for as long as there are arguments.
    for _ in 0..=MAX_BYTES / (format.text.len() + 1) {
        let left = args.len();
        let mut at = 0;
        while let Some(percent) = format.text.get(at..).and_then(|rest| rest.find('%')) {
            text.push(&format.slice(at..at + percent));
            let directive = format.text.get(at + percent + 1..).unwrap_or_default();
            let Some(end) = directive.find(|c: char| c.is_ascii_alphabetic() || c == '%') else {
                return;
            };
            if directive.starts_with('%') {
                text.text.push('%');
            } else if let Some(arg) = args.split_off_first() {
                text.push(arg);
            }
            at += percent + end + 2;
        }
        text.push(&format.after(at));
        if args.is_empty() || args.len() == left {
            effects.output = Some(Stream::text(text));
            return;
        }
    }
}

pub fn printenv(call: &Invocation<'_>, effects: &mut Effects) {
    effects.shows_variables =
        call.args.is_empty() || call.args.iter().any(|name| is_secret_name(&name.text));
}

pub fn cat(call: &Invocation<'_>, effects: &mut Effects) {
    let files = Options::parse(call.args, "").operands;
    effects.touch_all(&files, Access::Reads);
    let mut output = Stream::default();
    for file in files.iter().filter(|file| file.text != "-") {
        output.append(call.disk.contents(file));
    }
    if files.is_empty() || files.iter().any(|file| file.text == "-") {
        output.append(call.input.clone());
    }
    effects.output = Some(output);
}

pub fn tee(call: &Invocation<'_>, effects: &mut Effects) {
    /// The files of one `tee` whose contents are remembered.
    const MAX_SAVED: usize = 8;
    let files = Options::parse(call.args, "").operands;
    effects.touch_all(&files, Access::Writes);
    effects.saves.extend(files.into_iter().take(MAX_SAVED).map(|file| (file, call.input.clone())));
    effects.output = Some(call.input.clone());
}

pub fn mktemp(call: &Invocation<'_>, effects: &mut Effects) {
    let options = Options::parse(call.args, "-p --suffix");
    let template = options.operands.first();
    let folder = match options.value("-p --tmpdir") {
        Some(folder) => folder.clone(),
        None if template.is_some() && !options.has("-t --tmpdir") => Value::default(),
        None => Value::known("/tmp"),
    };
    let mut path = folder.child(template.unwrap_or(&Value::known(TEMPORARY_NAME))).guessed();
    path.marks.is_never_empty = true;
    if options.has("-d --directory") {
        effects.made_folders.push(path.clone());
    }
    effects.output = Some(Stream::text(path));
}

/// `basename`, `dirname`, `realpath`, `readlink` and `which`.
pub fn path(call: &Invocation<'_>, effects: &mut Effects) {
    let operands = Options::parse(call.args, "").operands;
    let [path] = operands.as_slice() else { return };
    let name = path.file_name();
    let printed = match call.name {
        _ if name.gap.is_some() => None,
        "basename" => Some(name),
        "dirname" => Some(match path.text.trim_end_matches('/').rfind('/') {
            Some(slash) => path.slice(0..slash.max(1)),
            None => Value::known("."),
        }),
        "which" => Some(path.clone().guessed()),
        _ => {
            effects.touch(path, Access::Uses);
            call.disk.absolute(path).map(Value::guessed)
        }
    };
    effects.output = printed.map(Stream::text);
}

pub fn test(call: &Invocation<'_>, effects: &mut Effects) {
    for pair in call.args.windows(2) {
        if let [test, file] = pair
            && is_among(&test.text, "-e -f -d -r -w -x -s -L -h -p -S -b -c")
        {
            effects.touch(file, Access::Uses);
        }
    }
    effects.output = Some(Stream::default());
}
