//! Compares the parser with `bash -n`, which parses a script and runs none of it.

use std::io::Write;
use std::process::{Command, Stdio};

use fastrand::Rng;

use crate::{Surroundings, Unknown, analyse};

/// In these, `L` stands for a list, `C` for a command and `W` for a word.
const LISTS: &[&str] = &[
    "C",
    "C",
    "C",
    "C; L",
    "C\nL",
    "C && L",
    "C ||\nL",
    "C | C",
    "C |& C",
    "C & L",
    "C # it's\nL",
];
const COMMANDS: &[&str] = &[
    "a",
    "a W",
    "a W W",
    "x=W a",
    "x=(W W)",
    "x[1]+=W",
    "export x=W y=(W)",
    "a >W 2>&1",
    "<W a &>>W",
    "a <<<W",
    "{ a <<e W\n$x it's `a`\ne\n}",
    "( a <<-'e' <<f | a\n\t$(\n\te\n)\nf\n)",
    "( L )",
    "{ L; }",
    "{ ! L; }",
    "{ time L; } >W",
    "if L; then L; fi",
    "if L\nthen L; elif L; then L; else L\nfi",
    "while L; do L; done <W",
    "until L; do L; done",
    "for x in W W; do L; done",
    "for x do L; done",
    "for ((x=0; x<2; x++)); do L; done",
    "select x in W; do L; done",
    "case W in W|W) L;; (W) L;& *) ;; esac",
    "case W in\nW) L\nesac",
    "[[ W == W && ( -f W || ! W ) ]]",
    "[[ W =~ ^(a|b c)$ ]]",
    "((x = (1 + 2) << 3))",
    "f() { L; }",
    "function f { L; }",
];
const WORDS: &[&str] = &[
    "b",
    "-c",
    "d/*.é",
    "WW",
    "'a \" $('",
    "\"a ' \\\" $x\"",
    "\\;",
    "$'\\''",
    "$x",
    "${x}",
    "${#x[@]}",
    "${x:-W}",
    "\"${x%W}\"",
    "$( L )",
    "\"$( L )\"",
    "`a b`",
    "$((1 + $x))",
    "<( L )",
    "{a,b}",
    "~/b",
    "@(a|b)",
    "a#b",
    "b\\\nc",
];
const INSERTIONS: &[&str] = &[
    " ", "\n", ";", ";;", "&", "|", "(", ")", "{", "}", " { ", " } ", "'", "\"", "`", "\\", "$",
    "#", "<", ">", "=", "[", "]", " ! ", " fi ", " do ", " in ", "$(", "${", "<<",
];

fn generate(template: &str, depth: usize, rng: &mut Rng, script: &mut String) {
    for c in template.chars() {
        let choices = match c {
            'L' => LISTS,
            'C' => COMMANDS,
            'W' => WORDS,
            _ => {
                script.push(c);
                continue;
            }
        };
        let choice = if depth == 0 { 0 } else { rng.usize(..choices.len()) };
        generate(choices[choice], depth.saturating_sub(1), rng, script);
    }
}

fn mutate(script: &str, rng: &mut Rng) -> String {
    let mut chars = Vec::from_iter(script.chars());
    for _ in 0..rng.usize(1..3) {
        let at = rng.usize(..=chars.len());
        let end = chars.len().min(at + rng.usize(..3));
        let inserted = if rng.bool() { INSERTIONS[rng.usize(..INSERTIONS.len())] } else { "" };
        chars.splice(at..end, inserted.chars());
    }
    String::from_iter(chars)
}

/// Ends each script.
const LAST_LINE: &str = "# The end\n";

fn bash_accepts(script: &str) -> bool {
    let mut bash = Command::new("bash");
    bash.args(["-n", "-v", "-O", "extglob"]).env_remove("BASH_ENV").env("LC_ALL", "C");
    let mut bash = bash.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    bash.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    let output = bash.wait_with_output().unwrap();
    // After an error in `[[ … ]]` or `for ((`, bash stops and still exits with 0. So `-v` has it
    // repeat each line that it reads.
    let errors = String::from_utf8_lossy(&output.stderr);
    let is_error = |line: &str| line.starts_with("bash: ") && !line.contains("warning: ");
    output.status.success() && errors.contains(LAST_LINE) && !errors.lines().any(is_error)
}

/// How many scripts to try. Set `SHELL_SCRIPTS` for a longer run.
fn count() -> usize {
    std::env::var("SHELL_SCRIPTS").map_or(500, |count| count.parse().unwrap())
}

/// The scripts that only bash accepts, and those that only we accept.
fn disagreements(seed: u64, change: fn(&str, &mut Rng) -> String) -> [Vec<String>; 2] {
    let mut rng = Rng::with_seed(seed);
    let mut found = [Vec::new(), Vec::new()];
    for _ in 0..count() {
        let mut script = String::new();
        generate("L\n", rng.usize(2..6), &mut rng, &mut script);
        let script = format!("{}\n\n{LAST_LINE}", change(&script, &mut rng));
        let we_accept =
            !analyse(&script, &Surroundings::UNKNOWN).unknown.contains(&Unknown::Syntax);
        if we_accept != bash_accepts(&script) {
            found[usize::from(we_accept)].push(script);
        }
    }
    found
}

#[test]
fn generated_scripts_parse_as_in_bash() {
    let [refused, accepted] = disagreements(1, |script, _| script.to_owned());
    assert!(refused.is_empty() && accepted.is_empty(), "{refused:#?} {accepted:#?}");
}

/// docs/shell.md has the measured rates. The margin is for other versions of bash.
#[test]
fn damaged_scripts_nearly_always_fail_as_in_bash() {
    let [refused, accepted] = disagreements(2, mutate);
    assert!(refused.len() <= count() / 200, "only bash accepts {refused:#?}");
    assert!(accepted.len() <= count() / 100, "only we accept {accepted:#?}");
}
