//! `docker` and `kubectl`, which run commands in containers.

use super::{Effects, Invocation, Options, Run, Scope, is_among, unknown};
use crate::Access;

const RUN_OPTIONS: &str = "-e --env --env-file^ -v --volume --mount -w --workdir -u --user -p \
    --publish --name --network --net --platform --entrypoint -l --label -h --hostname -m --memory \
    --cpus --add-host --cap-add --cap-drop --device --gpus --restart --security-opt --shm-size \
    --tmpfs --ulimit --pull --ipc --pid --link --volumes-from --health-cmd --log-driver";

pub fn describe(call: &Invocation<'_>, effects: &mut Effects) {
    let is_kubectl = call.name == "kubectl";
    let starts_command =
        |text: &str| if is_kubectl { text == "--" } else { is_among(text, "run exec") };
    let Some(at) = call.args.iter().position(|arg| starts_command(&arg.text)) else {
        return unknown::describe(call, effects);
    };
    let (own, rest) = call.args.split_at(at + 1);
    unknown::describe(&Invocation { args: own, ..*call }, effects);
    let options = Options::parse_leading(rest, RUN_OPTIONS);
    options.touch_files(effects);
    for volume in options.values("-v --volume") {
        let source = volume.slice(0..volume.text.find(':').unwrap_or(0));
        effects.touch_all(&unknown::path_in(call, &source), Access::Reads);
    }
    for mount in options.values("--mount") {
        let sources = mount.text.split(',').filter_map(|field| field.split_once('='));
        for (_, source) in sources.filter(|(key, _)| is_among(key, "source src")) {
            effects.touch(&crate::value::Value::known(source), Access::Reads);
        }
    }
    // Docker's first operand is the image or the container.
    let command = options.operands_from(usize::from(!is_kubectl));
    if command.first().is_some_and(|program| is_among(&program.text, "env printenv")) {
        effects.touch_all(options.values("--env-file"), Access::Reads);
    }
    match command.first() {
        Some(program) if !program.text.starts_with('-') => {
            effects.runs.push(Run::words(command.to_vec()).within(Scope::Container));
        }
        _ => unknown::describe(&Invocation { args: command, ..*call }, effects),
    }
}
