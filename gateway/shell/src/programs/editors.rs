//! Programs that take a script of their own, and then files.

use super::{Effects, Invocation, Language, Options, Run};
use crate::Access;
use crate::value::{Stream, Value};

pub fn sed(call: &Invocation<'_>, effects: &mut Effects) {
    // BSD's `-i` takes the backup's suffix as an argument, which is usually empty.
    let args = call.args.iter().filter(|arg| !arg.text.is_empty()).map(|arg| {
        if arg.text.starts_with("-i") && arg.text.len() > 3 {
            Value::known("-i")
        } else {
            arg.clone()
        }
    });
    let options = Options::parse(&Vec::from_iter(args), "-e --expression -f< --file< -l");
    options.touch_files(effects);
    let has_empty_script = !options.has("-i") && call.args.iter().any(|arg| arg.text.is_empty());
    let has_script = has_empty_script || options.has("-e --expression -f --file");
    let files = options.operands_from(usize::from(!has_script));
    let first = options.operands.first().filter(|_| !has_script);
    let scripts = Vec::from_iter(options.values("-e --expression").chain(first));
    scripts.iter().for_each(|script| sed_files(script, effects));
    let edits_in_place = options.has("-i") || options.has_long("--in-place", 3);
    if edits_in_place {
        effects.touch_all(files, Access::Writes);
    }
    // With `w /dev/stdout`, even an edit in place shows the file.
    if !edits_in_place || scripts.iter().any(|script| script.text.contains("/dev/")) {
        effects.touch_all(files, Access::Reads);
    }
}

/// The files of the commands `r FILE` and `w FILE`.
fn sed_files(script: &Value, effects: &mut Effects) {
    for line in script.text.split(['\n', ';']) {
        let Some((command, file)) = line.trim().rsplit_once(' ') else { continue };
        let Some(address) = command.strip_suffix(['r', 'R', 'w', 'W']) else { continue };
        let is_address = address.chars().all(|c| c.is_ascii_digit() || ",$".contains(c))
            || (address.starts_with('/') && address.ends_with('/'));
        if is_address {
            let access = if command.ends_with(['r', 'R']) { Access::Reads } else { Access::Writes };
            effects.touch(&Value::known(file), access);
        }
    }
}

pub fn awk(call: &Invocation<'_>, effects: &mut Effects) {
    let options = Options::parse_leading(call.args, "-F -v -f< --file< -i -e");
    options.touch_files(effects);
    let has_program = options.has("-f --file -e");
    let program = options.value("-e").or(options.operands.first().filter(|_| !has_program));
    if let Some(program) =
        program.filter(|it| it.text.contains("getline") || it.text.contains("system"))
    {
        effects.runs.push(Run::code(Stream::text(program.clone()), Language::Other));
    }
    // `print > "FILE"`
    for redirected in program.iter().flat_map(|program| program.text.split('>').skip(1)) {
        let file = redirected.trim_start().strip_prefix('"').and_then(|rest| rest.split_once('"'));
        effects.touch_all(&file.map(|(file, _)| Value::known(file)), Access::Writes);
    }
    let files = options.operands_from(usize::from(!has_program)).iter();
    let files = files.filter(|file| file.split_once('=').is_none());
    effects.touch_all(files.clone(), Access::Reads);
    if options.values("-i").any(|library| library.text == "inplace") {
        effects.touch_all(files, Access::Writes);
    }
}

/// `jq` and `yq`.
pub fn jq(call: &Invocation<'_>, effects: &mut Effects) {
    // These options take a name and then a value, of which only the value matters here.
    let mut args = Vec::new();
    let mut rest = call.args;
    while let Some(arg) = rest.split_off_first() {
        args.push(arg.clone());
        if ["--arg", "--argjson", "--rawfile", "--slurpfile"].contains(&arg.text.as_str()) {
            rest.split_off_first();
        }
    }
    let specification =
        "--arg --argjson --rawfile< --slurpfile< -f< --from-file< --indent -o -p -I";
    let options = Options::parse(&args, specification);
    options.touch_files(effects);
    let first = options.operands.first().map_or("", |first| &first.text);
    let has_verb = call.name == "yq" && ["e", "eval", "ea", "eval-all"].contains(&first);
    let files =
        options.operands_from(usize::from(has_verb) + usize::from(!options.has("-f --from-file")));
    if !options.has("--args --jsonargs") {
        effects.touch_all(files, Access::Reads);
    }
    if options.has("-i --inplace --in-place") {
        effects.touch_all(files, Access::Writes);
    }
}
