//! Knows the common programs that run one of their words, as a program or as a script.

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "zsh", "ksh", "fish"];
const INTERPRETERS: [&str; 7] = ["python", "node", "perl", "ruby", "php", "awk", "gawk"];
const LAUNCHERS: [&str; 10] =
    ["env", "sudo", "doas", "nice", "nohup", "setsid", "stdbuf", "time", "timeout", "xargs"];

/// Whether a word that follows `before` and begins with `lead` would be run.
pub fn runs_next_word(before: &[String], lead: &str) -> bool {
    // Such as `NAME=` for `env`, or an option with its value.
    let is_setting =
        lead.contains('=') && !lead.starts_with("--eval") && !lead.starts_with("--print");
    let (mut words, mut is_launched) = (before, false);
    while let [program, rest @ ..] = words
        && LAUNCHERS.contains(&name(program))
    {
        let is_own = |word: &&String| {
            word.is_empty()
                || word.contains('=')
                || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        };
        words = rest.get(rest.iter().take_while(is_own).count()..).unwrap_or_default();
        is_launched = true;
    }
    if words.is_empty() {
        return is_launched && !is_setting;
    }
    // Further on, as in `find -exec sh -c`, only an option for code shows that a word is a program.
    (0..words.len()).any(|start| match words.get(start..).and_then(awaited_script) {
        Some(Script::Code) => true,
        Some(Script::File) => start == 0 && !is_setting,
        None => false,
    })
}

enum Script {
    Code,
    File,
}

/// If `words` are a shell or an interpreter with nothing but options so far.
fn awaited_script(words: &[String]) -> Option<Script> {
    let (program, options) = words.split_first()?;
    let (code, valued) = match name(program) {
        shell if SHELLS.contains(&shell) => ("c", "oO"),
        "awk" | "gawk" => ("e", "vF"),
        other if INTERPRETERS.contains(&other) => ("ceEpr", "WXI"),
        _ => return None,
    };
    let (mut script, mut options) = (Script::File, options.iter());
    while let Some(option) = options.next() {
        // An empty word had an argument in it, and was let through as a setting.
        let letters = if option.is_empty() { "" } else { option.strip_prefix(['-', '+'])? };
        let is_short = !letters.starts_with('-');
        if (is_short && letters.contains(|c| code.contains(c)))
            || ["-eval", "-print", "-command"].contains(&letters)
        {
            script = Script::Code;
        }
        if (is_short && letters.ends_with(|c| valued.contains(c)))
            || ["-rcfile", "-init-file"].contains(&letters)
        {
            options.next()?;
        }
    }
    Some(script)
}

/// Without its folder or version.
fn name(program: &str) -> &str {
    program
        .rsplit('/')
        .next()
        .unwrap_or(program)
        .trim_end_matches(|c: char| c == '.' || c.is_ascii_digit())
}
