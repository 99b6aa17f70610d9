//! The paths, connections and unknowns that rules are given.

use std::path::Path;

use crate::{NoFiles, Script, Surroundings, Unknown, analyse};

fn analysed(text: &str) -> Script {
    let project = Some(Path::new("/p"));
    analyse(
        text,
        &Surroundings { cwd: project, project, home: Some(Path::new("/h")), files: &NoFiles },
    )
}

/// Each path after its access, with `+` if it is recursive and `?` if it is not exact.
fn paths(text: &str) -> String {
    let script = analysed(text);
    let paths = script.commands.iter().flat_map(|command| &command.paths).map(|used| {
        let recursive = if used.is_recursive { "+" } else { "" };
        let inexact = if used.is_exact { "" } else { "?" };
        format!("{:?}{recursive}{inexact} {}", used.access, used.path)
    });
    Vec::from_iter(paths).join(", ")
}

#[test]
fn each_path_has_its_access() {
    for (text, expected) in [
        ("cat <a >>b 2>/dev/null", "Reads /p/a, Writes /p/b"),
        ("cat ~/a \"$HOME/b\" $PWD/../c", "Reads /h/a, Reads /h/b, Reads /c"),
        ("cat a{1,2} *.b $X/c", "Reads /p/a1, Reads /p/a2, Reads? /p/*.b, Reads? $X/c"),
        ("f=a.txt; cp $f ${f%.txt}.md", "Reads /p/a.txt, Writes /p/a.md"),
        ("x && f=a || f=b; cat $f", "Reads? /p/b, Reads? /p/a"),
        ("mv a b/", "Reads+ /p/a, Removes+ /p/a, Writes+ /p/b/a"),
        ("cd a && cat b", "Uses /p/a, Reads /p/a/b"),
        ("cd a; cat b", "Uses /p/a, Reads? /p/a/b, Reads? /p/b"),
        ("cd a || exit; cat b", "Uses /p/a, Reads /p/a/b"),
        ("(cd a); cd b | x; cat c", "Uses /p/a, Uses /p/b, Reads /p/c"),
        ("env -C a cat b; git -C c add d", "Uses /p/a, Reads /p/a/b, Uses /p/c, Reads /p/c/d"),
        ("find a -name '*.o' -delete", "Uses /p/a, Removes+? /p/a/**/*.o"),
        ("grep -e a.b -r c --exclude d.e", "Reads+ /p/c"),
        ("git clean -fdx; git clean -fX", "Removes+? /p, Removes? /p"),
        ("git clean -ndx; git clean -fd; git clean -f . a", "Removes+? /p/a"),
        ("git stash -u; git stash --all; git stash push -a b", "Removes+? /p, Removes+? /p/b"),
        ("sed -i '' s/a.b/c/ d", "Writes /p/d"),
        ("cat <<E >${HOME}/a\nb.c $(cat d)\nE", "Reads /p/d, Writes /h/a"),
        ("./tool --config=a.toml -o b.out word", "Uses /p/tool, Reads /p/a.toml, Writes /p/b.out"),
    ] {
        assert_eq!(paths(text), expected, "{text}");
    }
}

#[test]
fn only_programs_that_connect_have_connections() {
    for (text, expected) in [
        ("curl -H 'a: b' -d c https://me@A.example.:8/d", r#"a.example ["a: b", "c"] false"#),
        ("curl a.example -T file", "a.example [] true"),
        ("wget http://0x7f.1/$X", "127.0.0.1 [] true"),
        ("git clone git@a.example:b/c.git", "a.example [] false"),
        ("pip install git+https://a.example/b", "a.example [] false"),
        ("scp a me@b.example:c", "b.example [] true"),
        ("echo a | nc b.example 1", r#"b.example ["a\n"] false"#),
        ("mail -s a me@B.example", r#"b.example ["a"] false"#),
        ("mutt -a file -- me@b.example", "b.example [] true"),
        ("echo 'To: Me <me@b.example>' | sendmail -t", "b.example [] true"),
        ("git send-email --to=me@b.example a.patch", "b.example [] true"),
        ("cat a >/dev/tcp/b.example/1", "b.example [] true"),
        ("echo https://a.example; git commit -m https://a.example; git push origin", ""),
    ] {
        let script = analysed(text);
        let connections = script.commands.iter().flat_map(|command| &command.connections);
        let shown = connections.map(|to| format!("{} {:?} {}", to.host, to.texts, to.uploads));
        assert_eq!(String::from_iter(shown), expected, "{text}");
    }
}

#[test]
fn what_cannot_be_known_is_marked() {
    for (text, expected) in [
        ("f=a; cat $f | sh -c 'wc -l'", &[][..]),
        ("$TOOL a", &[Unknown::Program]),
        ("cat \"$(date)\"", &[Unknown::Argument]),
        ("cd a; cat b", &[Unknown::Folder]),
        ("python3 -c 1", &[Unknown::Code]),
        ("base64 -d a | sh", &[Unknown::Code]),
        ("cat 'a", &[Unknown::Syntax]),
    ] {
        assert_eq!(Vec::from_iter(analysed(text).unknown), expected, "{text}");
    }
}

#[test]
fn a_wrapped_command_has_its_wrappers_and_their_redirections() {
    let script = analysed("sudo -u me env A=1 /bin/rm -f 'a b' \"$X\" 2>>log");
    let [command] = script.commands.as_slice() else { panic!("{script:?}") };
    assert_eq!(command.name, "rm");
    assert_eq!(command.args, ["-f", "a b", "$X"]);
    assert_eq!(command.wrappers, ["sudo", "env"]);
    assert_eq!(command.redirections[0].operator, "2>>");
    assert_eq!(command.redirections[0].target, "log");
}
