//! Hostile text ends at a limit, and large ordinary text does not.

use crate::{Script, Surroundings, Unknown, analyse};

/// Half of what a thread of the runtime has.
const STACK_BYTES: usize = 1 << 20;

fn analysed(text: String) -> Script {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    thread.spawn(move || analyse(&text, &Surroundings::UNKNOWN)).unwrap().join().unwrap()
}

fn reads(script: &Script, path: &str) -> bool {
    script.commands.iter().flat_map(|command| &command.paths).any(|used| used.path == path)
}

#[test]
fn deep_nesting_is_marked_and_the_lines_before_it_are_reported() {
    for (open, close) in [
        ("( ", " )"),
        ("{ ", "; }"),
        ("a \"$(", ")\""),
        ("${a:-", "}"),
        ("$((", "))"),
        ("a[$(", ")]"),
        ("f() { ", "; }; f"),
        ("case a in a) ", "\nesac"),
        ("cat <<E\n$(", ")"),
        ("coproc ", ""),
        ("sudo ", ""),
        ("eval ", ""),
        ("xargs -I{} ", ""),
    ] {
        let script = analysed(format!("cat /first\n{}a{}", open.repeat(300), close.repeat(300)));
        assert!(script.unknown.contains(&Unknown::Limit), "{open}");
        assert!(reads(&script, "/first"), "{open}");
    }
}

#[test]
fn exponential_growth_is_marked() {
    let calls = String::from_iter((1..40).map(|n| format!("f{n}() {{ f{0}; f{0}; }}; ", n - 1)));
    for text in [
        format!("a=b; {}", "a=$a$a; ".repeat(64)),
        format!("a=(b); {}", "a+=(${a[@]}); ".repeat(64)),
        format!("echo {}", "{a,b}".repeat(64)),
        format!("{calls}f39"),
        format!("echo a >f; {}", "cat f f >f; ".repeat(64)),
        "a;".repeat(200_000),
    ] {
        let start = String::from_iter(text.chars().take(40));
        assert!(analysed(text).unknown.contains(&Unknown::Limit), "{start}");
    }
}

#[test]
fn large_ordinary_scripts_are_read_to_their_end() {
    for text in [
        format!("cat >f <<'E'\n{}E", "it's `$(a line\n".repeat(60_000)),
        format!("cat >f <<E\n{}E", "a $line of (text)\n".repeat(12_000)),
        format!("echo '{}' >f", "{\"a\": [1]}\n".repeat(20_000)),
        "for n in {1..100000}; do curl localhost/$n; done".into(),
        format!("{}touch $n; {}", "for n in {1..99}; do ".repeat(3), "done; ".repeat(3)),
        "f() { echo $1; }; for a in {1..99}; do for b in {1..99}; do f $a$b; done; done".into(),
        "touch {a..z}{a..z}{a..z} f{1..99}_{1..99}".into(),
        "find d{1..99} -name '*.a' -o -name '*.b' -exec wc {} +".into(),
        String::from_iter((0..1000).map(|n| format!("v{n}=a\n"))),
        "cp -r a b && make -C b\n".repeat(2_000),
    ] {
        let start = String::from_iter(text.chars().take(40));
        let script = analysed(format!("{text}\ncat /last"));
        assert!(!script.unknown.contains(&Unknown::Syntax), "{start}");
        assert!(reads(&script, "/last"), "{start}");
    }
}
