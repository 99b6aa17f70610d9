//! Recognises the common programs that run one of their arguments, as a program or as a script.
//!
//! This catches mistakes such as `["sh", "-c", "{text}"]`. It knows only the programs listed here,
//! so it is no sandbox. A word with a placeholder in it is passed in as the empty string.

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "zsh", "ksh", "fish"];
const INTERPRETERS: [&str; 7] = ["python", "node", "perl", "ruby", "php", "awk", "gawk"];
/// Programs that start another, which is named after their own options.
const LAUNCHERS: [&str; 10] =
    ["env", "sudo", "doas", "nice", "nohup", "setsid", "stdbuf", "time", "timeout", "xargs"];

/// Whether a word that follows `earlier_words` and begins with `leading_text` would be run.
pub fn runs_next_word(earlier_words: &[String], leading_text: &str) -> bool {
    // Such as `NAME=` for `env`, or an option with its value.
    let is_assignment = leading_text.contains('=')
        && !leading_text.starts_with("--eval")
        && !leading_text.starts_with("--print");
    let words = skip_launchers(earlier_words);
    if words.is_empty() {
        let follows_launcher = !earlier_words.is_empty();
        return follows_launcher && !is_assignment;
    }
    // Further on, as in `find -exec sh -c`, only an option for code shows that a word is a program.
    (0..words.len()).any(|start| match words.get(start..).and_then(awaited_script) {
        Some(Script::Code) => true,
        Some(Script::File) => start == 0 && !is_assignment,
        None => false,
    })
}

/// What is left of `words` after any launchers, with their options, numbers and assignments.
fn skip_launchers(mut words: &[String]) -> &[String] {
    let is_for_launcher = |word: &&String| {
        word.is_empty()
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    while let [program, rest @ ..] = words
        && LAUNCHERS.contains(&base_name(program))
    {
        words = rest.get(rest.iter().take_while(is_for_launcher).count()..).unwrap_or_default();
    }
    words
}

/// How a shell or an interpreter takes its script.
enum Script {
    Code,
    File,
}

/// The one-letter options of a shell or an interpreter.
struct ShortOptions {
    /// After one of these, the script is given as code.
    for_code: &'static str,
    /// These take the next word as their value.
    with_value: &'static str,
}

/// The script that comes next, if `words` are a shell or an interpreter with only options so far.
fn awaited_script(words: &[String]) -> Option<Script> {
    let (program, options) = words.split_first()?;
    let short = match base_name(program) {
        shell if SHELLS.contains(&shell) => ShortOptions { for_code: "c", with_value: "oO" },
        "awk" | "gawk" => ShortOptions { for_code: "e", with_value: "vF" },
        other if INTERPRETERS.contains(&other) => {
            ShortOptions { for_code: "ceEpr", with_value: "WXI" }
        }
        _ => return None,
    };
    let mut script = Script::File;
    let mut options = options.iter();
    while let Some(option) = options.next() {
        // An empty word had a placeholder in it, and was let through as an assignment.
        let letters = if option.is_empty() { "" } else { option.strip_prefix(['-', '+'])? };
        let is_short = !letters.starts_with('-');
        if (is_short && letters.contains(|c| short.for_code.contains(c)))
            || ["-eval", "-print", "-command"].contains(&letters)
        {
            script = Script::Code;
        }
        if (is_short && letters.ends_with(|c| short.with_value.contains(c)))
            || ["-rcfile", "-init-file"].contains(&letters)
        {
            options.next()?;
        }
    }
    Some(script)
}

/// A program's name without its folder or version.
fn base_name(program: &str) -> &str {
    let file_name = program.rsplit('/').next().unwrap_or(program);
    file_name.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit())
}
