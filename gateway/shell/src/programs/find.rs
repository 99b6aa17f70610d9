//! Programs that find files, and those that run a command for each.

use super::{Effects, Invocation, Options, Run, is_among};
use crate::limits::{MAX_BYTES, MAX_WORDS};
use crate::value::{Stream, Value, size_of_values};
use crate::{Access, Unknown};

/// The commands that one `find` or `xargs` is followed into.
const MAX_RUNS: usize = 4 * MAX_WORDS;
/// With one of these, `find` finds only some of what is there.
const NARROWING_TESTS: &str = "-name -iname -path -ipath -wholename -regex -iregex -empty -size \
    -newer -mtime -mmin -atime -amin -ctime -cmin -perm -user -group -maxdepth -lname -xtype \
    -newermt -samefile -inum -executable";

/// What matches `pattern` at any depth below `folder`.
pub fn found_below(folder: &Value, pattern: &Value) -> Value {
    let mut path = folder.child(&Value::known("**")).child(pattern);
    path.marks.is_pattern = true;
    path.marks.is_found = true;
    path
}

pub fn find(call: &Invocation<'_>, effects: &mut Effects) {
    let start = call.args.iter().take_while(|arg| is_among(&arg.text, "-H -L -P -E -x -s")).count();
    let args = call.args.get(start..).unwrap_or_default();
    let is_folder = |arg: &&Value| !arg.text.starts_with(['-', '(', '!']);
    let (folders, mut expression) = args.split_at(args.iter().take_while(is_folder).count());
    let folders = if folders.is_empty() { &[Value::known(".")] } else { folders };
    effects.touch_all(folders, Access::Uses);

    let mut patterns = Vec::new();
    let mut commands = Vec::new();
    let mut is_narrowed = false;
    let mut is_negated = false;
    let mut is_in_negated_group = false;
    let mut deletes = false;
    while let Some(term) = expression.split_off_first() {
        let term = term.text.as_str();
        is_narrowed |= !is_negated && is_among(term, NARROWING_TESTS);
        match term {
            "-name" | "-iname" | "-path" | "-ipath" | "-wholename" => {
                let pattern = expression.split_off_first().filter(|_| !is_negated);
                patterns
                    .extend(pattern.map(|it| it.strip_prefix("./").unwrap_or_else(|| it.clone())));
            }
            "-type" => is_narrowed |= expression.first().is_some_and(|kind| kind.text == "l"),
            // The patterns so far have named what is left out.
            "-prune" if expression.first().is_some_and(|next| is_among(&next.text, "-o -or")) => {
                patterns.clear();
            }
            "-delete" => deletes = true,
            "-fprint" | "-fprint0" | "-fprintf" | "-fls" => {
                effects.touch_all(expression.split_off_first(), Access::Writes);
            }
            "-exec" | "-execdir" | "-ok" | "-okdir" => {
                let length = expression.iter().take_while(|it| !is_among(&it.text, "; +")).count();
                commands.extend(expression.split_off(..length));
            }
            _ => {}
        }
        // A `!` before a group holds for all of the group.
        is_in_negated_group = (is_in_negated_group || (is_negated && term == "(")) && term != ")";
        is_negated = is_among(term, "! -not") || is_in_negated_group;
    }
    if is_narrowed && patterns.is_empty() {
        patterns.push(Value::known("*"));
    }
    let found = found(folders, &patterns);
    if deletes {
        effects.touch_all(&found, Access::Removes);
    }
    for command in &commands {
        if !effects.unknown.contains(&Unknown::Limit) {
            run_for_each(command, "{}", &found, effects);
        }
    }
    if commands.is_empty() {
        effects.output = Some(Stream::names(found));
    }
}

/// Without patterns, all that is in the folders is found.
fn found(folders: &[Value], patterns: &[Value]) -> Vec<Value> {
    if patterns.is_empty() {
        let mut trees = Vec::from_iter(folders.iter().cloned().map(Value::guessed));
        trees.iter_mut().for_each(|tree| tree.marks.is_found = true);
        return trees;
    }
    let size = size_of_values(folders) * patterns.len() + size_of_values(patterns) * folders.len();
    let fits = folders.len() * patterns.len() <= MAX_WORDS && size <= MAX_BYTES;
    let patterns = if fits { patterns } else { &[Value::known("*")] };
    let pairs = folders.iter().flat_map(|folder| patterns.iter().map(move |it| (folder, it)));
    pairs.map(|(folder, pattern)| found_below(folder, pattern)).collect()
}

pub fn fd(call: &Invocation<'_>, effects: &mut Effects) {
    let is_exec = |arg: &Value| is_among(&arg.text, "-x -X --exec --exec-batch");
    let mut halves = call.args.splitn(2, is_exec);
    let specification = "-e --extension -t --type -E --exclude -d --max-depth";
    let options = Options::parse(halves.next().unwrap_or_default(), specification);
    let here = [Value::known(".")];
    let folders = Some(options.operands_from(1)).filter(|it| !it.is_empty()).unwrap_or(&here);
    effects.touch_all(folders, Access::Uses);
    // Its pattern is a regular expression, of which only a plain name is followed.
    let name = options.operands.first().map(|it| it.text.replace(['\\', '^', '$'], ""));
    let name = name.filter(|name| name.len() > 2 && !name.contains(".*"));
    let found = found(folders, &[Value::known(name.as_deref().unwrap_or("*"))]);
    match halves.next() {
        Some(command) if command.iter().any(|arg| arg.text.contains("{}")) => {
            run_for_each(command, "{}", &found, effects);
        }
        Some(command) => effects.runs.push(Run::words([command, &found].concat())),
        None => effects.output = Some(Stream::names(found)),
    }
}

pub fn xargs(call: &Invocation<'_>, effects: &mut Effects) {
    const OPTIONS: &str = "-I -J -n -P -L -d -s -E -j -a< --arg-file< --max-args --max-procs \
        --delimiter --jobs";
    let options = Options::parse_leading(call.args, OPTIONS);
    options.touch_files(effects);
    let mut halves = options.operands.splitn(2, |arg| arg.text == ":::");
    let command = halves.next().unwrap_or_default();
    if command.is_empty() {
        return;
    }
    let has_braces = call.name == "parallel" && command.iter().any(|it| it.text.contains("{}"));
    let placeholder = options.value("-I -J --replace").map(|it| it.text.as_str());
    let placeholder = placeholder.or((has_braces || options.has("-i --replace")).then_some("{}"));
    let items = match halves.next() {
        Some(listed) => Some(listed.to_vec()),
        None if options.has("-a --arg-file") => None,
        None if placeholder.is_some() => call.input.items(|c| c == '\n' || c == '\0'),
        None => call.input.items(|c| c.is_whitespace() || c == '\0'),
    };
    let items = items.filter(|items| !items.is_empty()).unwrap_or_else(|| {
        let mut item = Value::unknown("$(cat)");
        item.marks.is_download = call.input.is_download;
        item.marks.is_never_empty = true;
        vec![item]
    });
    effects.is_wrapper = true;
    match placeholder.filter(|placeholder| !placeholder.is_empty()) {
        Some(placeholder) => run_for_each(command, placeholder, &items, effects),
        None => effects.runs.push(Run::words([command, &items].concat()).without_input()),
    }
}

fn run_for_each(command: &[Value], placeholder: &str, items: &[Value], effects: &mut Effects) {
    let mut size = effects.size();
    for item in items {
        let uses: usize = command.iter().map(|word| word.text.matches(placeholder).count()).sum();
        size += size_of_values(command) + uses * item.text.len();
        if size > MAX_BYTES || effects.runs.len() > MAX_RUNS {
            return effects.unknown.extend([Unknown::Syntax, Unknown::Limit]);
        }
        let words = command.iter().map(|word| word.replace(placeholder, item));
        effects.runs.push(Run::words(words.collect()).without_input());
    }
}
