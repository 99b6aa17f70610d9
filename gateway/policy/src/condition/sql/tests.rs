use super::*;

/// The kinds, the tables and the functions, each joined by spaces.
fn read(text: &str, dialect: &str) -> [String; 3] {
    let Summary { kinds, tables, functions, .. } = summarize(text, dialect).unwrap();
    [kinds, tables, functions].map(|names| Vec::from_iter(names).join(" "))
}

#[test]
fn kinds_are_found_at_any_depth_and_never_in_text() {
    let cases = [
        ("select * from log where action = 'delete' -- ; drop table log", "select"),
        ("select $$; delete from a$$, \"update\" /* /* */ ; drop table a */", "select"),
        ("values (1)", "select"),
        ("select 1; drop table a", "drop select"),
        ("with gone as (delete from a returning *) select * from gone", "delete select"),
        ("with b as (select 1) update a set x = 1", "select update"),
        ("explain analyze delete from a", "delete explain"),
        ("insert into a values (1)", "insert"),
        ("insert into a select * from b", "insert select"),
        ("select * into b from a", "into select"),
        ("select * from (select * from a for update) b", "lock select"),
        ("copy a to program 'sh'", "copy"),
        ("set role admin", "set"),
        ("", ""),
    ];
    for (text, kinds) in cases {
        assert_eq!(read(text, "postgres")[0], kinds, "{text}");
    }
}

#[test]
fn a_subquery_hides_a_table_only_where_its_name_is_in_scope() {
    let cases = [
        ("select * from a join Public.\"B\" using (id)", "a b public.b"),
        ("select (select max(x) from a) from b where x in (select x from c)", "a b c"),
        ("with r as (select * from a), s as (select * from r) select * from s", "a"),
        ("with recursive r as (select 1 union select * from r) select * from r", ""),
        ("with a as (select * from a) select * from a", "a"),
        ("with r as (select * from a), a as (select 1) select * from r", "a"),
        ("select * from (with a as (select 1) select * from a) b, a", "a"),
        ("with \"A\" as (select 1) select * from a", "a"),
        ("with a as (select 1) delete from a", "a"),
        ("select 1 union table a", "a"),
        ("insert into a values (1); update b set x = 1; truncate c; drop table d", "a b c d"),
        ("copy a to stdout", "a"),
        ("select * from generate_series(1, 2), a", "a"),
    ];
    for (text, tables) in cases {
        assert_eq!(read(text, "postgres")[1], tables, "{text}");
    }
}

#[test]
fn functions_are_found_however_they_are_called() {
    let cases = [
        ("select o.total, count(*) from orders o order by lower(name)", "count lower"),
        ("select PG_CATALOG.\"kill\"(1)", "kill pg_catalog.kill"),
        ("select * from kill(1)", "kill"),
        ("select * from a, lateral kill(a.x)", "kill"),
        ("select 1 limit kill(1)", "kill"),
        ("select (1).kill", "kill"),
        ("select (a.x).kill from a", "kill"),
        ("select n.kill from unnest(array[1]) n", "kill unnest"),
        ("select series.kill from series(1, 2)", "kill series"),
        ("select p.kill from current_user p", "kill"),
        ("select u.name from \"user\" u", ""),
        ("call kill(1)", "kill"),
    ];
    for (text, functions) in cases {
        assert_eq!(read(text, "postgres")[2], functions, "{text}");
    }
}

#[test]
fn each_dialect_has_its_own_strings_and_comments() {
    let text = r"select 'a\'; drop table a; -- '";
    assert_eq!(read(text, "mysql")[0], "select");
    assert_eq!(read(text, "postgres")[0], "drop select");
    assert_eq!(read("select 1 # ; drop table a", "mysql")[0], "select");
    assert_eq!(read("select 1 --1; drop table a", "mysql")[0], "drop select");
    for dialect in DIALECTS {
        assert_eq!(read("select f(x) from a", dialect), ["select", "a", "f"]);
    }
}

#[test]
fn text_with_another_reading_is_an_error() {
    let cases = [
        ("select 1 end; drop table a", "postgres"),
        (r#"select U&"k\0069ll"(1)"#, "postgres"),
        (r#"select U&"k!0069ll" uescape '!' (1)"#, "postgres"),
        ("select 1 -- \r; drop table a", "duckdb"),
        ("select 1 \0; drop table a", "sqlite"),
        ("select 1 /*M! , sleep(9) */", "mysql"),
        ("select 1 into outfile '/tmp/a'", "mysql"),
        ("do $$ begin delete from a; end $$", "postgres"),
    ];
    for (text, dialect) in cases {
        let kinds = summarize(text, dialect).map(|summary| Vec::from_iter(summary.kinds));
        assert_ne!(kinds, Ok(vec!["select".to_owned()]), "{text}");
    }
}

#[test]
fn long_and_deep_text_neither_overflows_the_stack_nor_hangs() {
    for link in ["+1", " union select 1", "::int", "[1]", ".a"] {
        let text = format!("select a{}", link.repeat((MAX_BYTES - 20) / link.len()));
        assert_eq!(read(&text, "postgres")[0], "select", "{link}");
    }
    for opening in ["(", "cast(", "array[", "not ", "case ", "(select * from ", "position("] {
        for depth in [MAX_NESTING, 1000] {
            let text = format!("select {} ,,", opening.repeat(depth));
            assert!(summarize(&text, "postgres").is_err(), "{opening}");
        }
    }
    assert_eq!(summarize(&" ".repeat(MAX_BYTES + 1), "mysql"), Err(SqlError::TooLong));
}
