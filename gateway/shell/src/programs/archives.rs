//! Programs that pack and unpack. Which files an archive holds is not known.

use super::{Effects, Invocation, Options};
use crate::Access;
use crate::value::Value;

pub fn tar(call: &Invocation<'_>, effects: &mut Effects) {
    const OPTIONS: &str = "-f --file -C --directory -T< --files-from< -X^ --exclude-from^ \
        --exclude --transform --strip-components -I --owner --group --mtime";
    // The first argument is a group of options even without a dash.
    let mut args = call.args.to_vec();
    if let Some(first) = args.first_mut().filter(|it| it.is_exact() && !it.text.starts_with('-')) {
        let (valued, flags): (String, String) = first.text.chars().partition(|c| *c == 'f');
        first.text = format!("-{flags}{valued}");
    }
    let options = Options::parse(&args, OPTIONS);
    options.touch_files(effects);
    let packs = options.has("-c --create -r --append -u --update");
    let folder = options.value("-C --directory");
    effects
        .touch_all(options.value("-f --file"), if packs { Access::Writes } else { Access::Reads });
    let unpacks = options.has("-x --extract --get") && !options.has("-O --to-stdout");
    if unpacks {
        effects.touch_all(folder, Access::Writes);
    }
    for member in &options.operands {
        let path = match folder {
            Some(folder) if !member.text.starts_with(['/', '~']) => folder.child(member),
            _ => member.clone(),
        };
        if packs {
            effects.touch_tree(&path, Access::Reads, true);
        } else if unpacks {
            effects.touch(&path, Access::Writes);
        }
        if options.has("--remove-files") {
            effects.remove_mildly(&path, true);
        }
    }
}

pub fn zip(call: &Invocation<'_>, effects: &mut Effects) {
    // All that follows `-x` is left out.
    let is_exclusion = |arg: &Value| arg.text == "-x" || arg.text == "--exclude";
    let args = call.args.split(is_exclusion).next().unwrap_or_default();
    if call.name == "unzip" {
        let options = Options::parse(args, "-d> -P");
        options.touch_files(effects);
        return effects.touch_all(options.operands.first(), Access::Reads);
    }
    let options = Options::parse(args, "-P");
    effects.touch_all(options.operands.first(), Access::Writes);
    for file in options.operands_from(1) {
        effects.touch_tree(file, Access::Reads, options.has("-r --recurse-paths"));
    }
}

/// `gzip` and its like replace each file, unless told otherwise.
pub fn compress(call: &Invocation<'_>, effects: &mut Effects) {
    let options = Options::parse(call.args, "-S -T");
    let keeps = options.has("-c --stdout -k --keep -t --test -l --list");
    for file in &options.operands {
        effects.touch_tree(file, Access::Reads, options.has("-r"));
        if !keeps {
            effects.remove_mildly(file, options.has("-r"));
        }
    }
}
