//! Programs that reach another machine without HTTP.

use super::copies::is_folder;
use super::hosts::{connect, remote_of, remote_url_of, url_of, with_scheme};
use super::{Effects, Invocation, Options, Run, Scope};
use crate::Access;
use crate::value::{Content, Stream, Value};

/// Connects to `url`, and sends it `texts` and the command's input.
fn send_input(call: &Invocation<'_>, url: &Value, mut texts: Vec<Value>, effects: &mut Effects) {
    if let Content::Text(text) = &call.input.content {
        texts.push(text.clone());
    }
    let uploads = matches!(call.input.content, Content::Unknown | Content::Names(_));
    connect(effects, url, &texts, uploads);
}

pub fn ssh(call: &Invocation<'_>, effects: &mut Effects) {
    const OPTIONS: &str = "-i^ -F^ -E> -o -p -P -l -L -R -D -J -W -b -c -m -e -S -O";
    let before = Options::parse_leading(call.args, OPTIONS);
    before.touch_files(effects);
    let Some((host, rest)) = before.operands.split_first() else { return };
    let after = Options::parse_leading(rest, OPTIONS);
    after.touch_files(effects);
    let command = (!after.operands.is_empty()).then(|| Value::joined(&after.operands, " "));
    let url = remote_url_of(host).unwrap_or_else(|| with_scheme("ssh", host));
    send_input(call, &url, Vec::from_iter(command.clone()), effects);
    let command = command.or_else(|| (!call.input.is_empty()).then(|| Value::known("sh")));
    if let Some(command) = command.filter(|_| call.name == "ssh") {
        effects.runs.push(Run::shell(command).within(Scope::Remote));
    }
}

/// `scp` and `rsync`.
pub fn copy(call: &Invocation<'_>, effects: &mut Effects) {
    const RSYNC: &str = "-e --rsh -f --filter --exclude --include --exclude-from^ --include-from^ \
        --files-from< --password-file^ --port --chmod --chown --timeout --log-file>";
    let specification = if call.name == "scp" { "-i^ -F^ -o -P -l -J -c -S" } else { RSYNC };
    let options = Options::parse(call.args, specification);
    options.touch_files(effects);
    let Some((target, sources)) = options.operands.split_last() else { return };
    let is_recursive = options.has("-r -a --recursive --archive");
    let is_trial = call.name == "rsync" && options.has("-n --dry-run");
    let target_host = remote_url_of(target);
    let is_into = sources.len() > 1 || is_folder(call, target);
    let deletes = options.given.iter().any(|given| given.name.starts_with("--del"));
    let moves = options.has("--remove-source-files");
    for source in sources {
        match remote_url_of(source) {
            Some(url) => connect(effects, &url, &[], false),
            None if moves && !is_trial => {
                effects.touch_tree(source, Access::Reads, is_recursive);
                effects.remove_mildly(source, is_recursive);
            }
            None => effects.touch_tree(source, Access::Reads, is_recursive),
        }
        if target_host.is_some() || is_trial {
            continue;
        }
        let name = remote_of(source).map_or_else(|| source.clone(), |(_, path)| path).file_name();
        let is_contents = source.text.ends_with('/') || name.text == ".";
        let copy = if is_into && !is_contents { target.child(&name) } else { target.clone() };
        effects.touch_tree(&copy, Access::Writes, is_recursive && !is_contents);
        if deletes {
            let surplus = super::find::found_below(&copy, &Value::known("*"));
            effects.touch(&surplus, Access::Removes);
        }
    }
    if let Some(url) = target_host {
        connect(effects, &url, &[], true);
    }
}

/// `nc` and its like.
pub fn socket(call: &Invocation<'_>, effects: &mut Effects) {
    let options = Options::parse(call.args, "-p -s -w -i -q -x -X -e -c");
    effects.output = Some(Stream { is_download: true, ..Stream::UNKNOWN });
    if call.name == "socat" {
        for address in &options.operands {
            let Some((kind, rest)) = address.split_once(':') else { continue };
            let rest = rest.slice(0..rest.text.find(',').unwrap_or(rest.text.len()));
            match kind.to_ascii_lowercase().trim_end_matches(['4', '6']) {
                "tcp" | "udp" | "openssl" => {
                    send_input(call, &with_scheme("tcp", &rest), Vec::new(), effects)
                }
                "file" | "open" | "gopen" => effects.touch(&rest, Access::Reads),
                _ => {}
            }
        }
    } else if !options.has("-l --listen -U") && !options.operands.is_empty() {
        let address = Value::joined(options.operands.get(..2).unwrap_or(&options.operands), ":");
        let url = url_of(&address).unwrap_or_else(|| with_scheme("tcp", &address));
        send_input(call, &url, Vec::new(), effects);
    }
}

/// Programs that look a name up, which tells that name to its domain's servers.
pub fn lookup(call: &Invocation<'_>, effects: &mut Effects) {
    let options = Options::parse(call.args, "-c -t -p -i -w -W -s -f<");
    options.touch_files(effects);
    for name in options.operands.iter().filter(|it| it.text.contains('.') || it.text == "localhost")
    {
        let name = name.strip_prefix("@").unwrap_or_else(|| name.clone());
        connect(effects, &with_scheme("tcp", &name), &[], false);
    }
}
