//! Programs that copy, move, remove and overwrite.

use super::{Effects, Invocation, Options, is_among};
use crate::paths::is_disk;
use crate::value::{Stream, Value};
use crate::{Access, Hazard};

/// `cp`, `mv`, `ln` and `install`.
pub fn copy(call: &Invocation<'_>, effects: &mut Effects) {
    let options = Options::parse(call.args, "-t --target-directory -S --suffix -m --mode -o -g");
    effects.output = Some(Stream::default());
    if call.name == "install" && options.has("-d --directory") {
        return effects.touch_all(&options.operands, Access::Writes);
    }
    let here = Value::known(".");
    let named = options.value("-t --target-directory");
    let (target, sources) = match (named, options.operands.split_last()) {
        (Some(folder), _) => (folder, options.operands.as_slice()),
        (None, Some((_, []))) => (&here, options.operands.as_slice()),
        (None, Some(last_and_rest)) => last_and_rest,
        (None, None) => return,
    };
    let replaces =
        options.has("-T --no-target-directory") || (call.name == "ln" && options.has("-n"));
    let is_into = named.is_some() || sources.len() > 1 || (!replaces && is_folder(call, target));
    for source in sources {
        let is_recursive = match call.name {
            "mv" | "ditto" => call.disk.is_folder(source) != Some(false),
            _ => options.has("-r -R -a --recursive --archive"),
        };
        effects.touch_tree(source, Access::Reads, is_recursive);
        if call.name == "mv" {
            effects.remove_mildly(source, is_recursive);
        }
        let copy = if is_into { target.child(&source.file_name()) } else { target.clone() };
        // `cp -r a/. b` adds to `b`, and leaves the rest of it alone.
        effects.touch_tree(&copy, Access::Writes, is_recursive && source.file_name().text != ".");
        effects.saves.push((copy, call.disk.contents(source)));
    }
}

/// Whether what is copied to `target` lands within it.
pub fn is_folder(call: &Invocation<'_>, target: &Value) -> bool {
    target.text.ends_with('/')
        || is_among(&target.file_name().text, ". .. ~")
        || call.disk.is_folder(target) == Some(true)
}

pub fn remove(call: &Invocation<'_>, effects: &mut Effects) {
    let options = Options::parse(call.args, "");
    let is_recursive =
        call.name != "rm" || options.has("-r -R") || options.has_long("--recursive", 3);
    for path in &options.operands {
        match call.name {
            "trash" => effects.remove_mildly(path, is_recursive),
            _ => effects.touch_tree(path, Access::Removes, is_recursive),
        }
    }
    effects.output = Some(Stream::default());
}

pub fn dd(call: &Invocation<'_>, effects: &mut Effects) {
    for arg in call.args {
        effects.touch_all(&arg.strip_prefix("if="), Access::Reads);
        effects.touch_all(&arg.strip_prefix("of="), Access::Writes);
    }
}

/// Programs that format or partition. On an image file they are ordinary.
pub fn format(call: &Invocation<'_>, effects: &mut Effects) {
    let options = Options::parse(call.args, "-t -L");
    let has_operand = |test: fn(&str) -> bool| options.operands.iter().any(|it| test(&it.text));
    let only_looks = match call.name {
        "diskutil" => {
            let erases = |verb: &str| {
                let verb = verb.to_ascii_lowercase();
                ["erase", "zero", "partition", "reformat"].iter().any(|it| verb.contains(it))
            };
            if options.operands.iter().take(2).any(|verb| erases(&verb.text)) {
                effects.hazards.insert(Hazard::DiskOverwrite);
            }
            true
        }
        "wipefs" => !options.has("-a --all -o --offset") || options.has("-n --no-act"),
        "fdisk" | "sfdisk" | "sgdisk" | "parted" => {
            options.has("-l --list -p --print -d --dump") || has_operand(|word| word == "print")
        }
        _ => false,
    };
    let access = if only_looks { Access::Uses } else { Access::Writes };
    let is_target = |it: &&Value| is_disk(&it.text) || it.text.contains(['/', '.']);
    effects.touch_all(options.operands.iter().filter(is_target), access);
}
