//! The functions that conditions can call, and the two that [`super::prepare`] inserts.
//!
//! The cost of an evaluation is bounded by fuel. [`metered`] fills it up, and the inserted
//! [`CHARGE`] spends it at each read of a variable and at each loop.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, LazyLock};

use cel::common::functions::Function;
use cel::common::types::{
    CelBool, CelInt, CelList, CelMap, CelString, DYN_TYPE, INT_TYPE, STRING_TYPE,
};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError};
use regex::Regex;

use super::credential_files::CredentialFileSearch;
use super::variables::sql_summary;
use super::{paths_and_urls, sql};

/// Every function that a condition may call.
///
/// None of them can make a value much larger than its operands, which the cost bound relies on.
pub const NAMES: &[&str] = &[
    "pathWithin",
    "pathParts",
    "pathName",
    "urlHost",
    "hostWithin",
    "credentialFiles",
    "sql",
    "succeeded",
    "size",
    "contains",
    "startsWith",
    "endsWith",
    "matches",
    "lowerAscii",
    "upperAscii",
    "trim",
    "split",
    "substring",
    "charAt",
    "indexOf",
    "lastIndexOf",
    "bool",
    "int",
    "uint",
    "double",
    "string",
    "type",
    "dyn",
    "duration",
    "timestamp",
    "getFullYear",
    "getMonth",
    "getDate",
    "getDayOfMonth",
    "getDayOfWeek",
    "getDayOfYear",
    "getHours",
    "getMinutes",
    "getSeconds",
    "getMilliseconds",
];
/// `@charge(value, per_element)` spends fuel on `value`, and returns it.
pub const CHARGE: &str = "@charge";
/// `@matches(text, index)` replaces `matches`, and uses a pattern that was compiled at load.
pub const MATCHES: &str = "@matches";

/// The fuel for one evaluation. A unit is one value read, 16 bytes of a string, or one step of a
/// loop.
const BUDGET: i64 = 1_000_000;
/// The fuel for parsing SQL, beside a unit for each of its bytes.
const SQL_COST: i64 = 1000;

// CEL's functions are plain pointers, so the running evaluation's state reaches them this way.
thread_local! {
    static FUEL: Cell<i64> = const { Cell::new(0) };
    static PATTERNS: RefCell<Option<Arc<[Regex]>>> = const { RefCell::new(None) };
}

type Args<'b, 'v> = Vec<CowVal<'b, 'v>>;
type CelResult<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// Runs `evaluate` with a full budget. `None` if it went over, even if `&&` or `||` hid the error.
pub fn metered<T>(patterns: &Arc<[Regex]>, evaluate: impl FnOnce() -> T) -> Option<T> {
    FUEL.set(BUDGET);
    PATTERNS.set(Some(Arc::clone(patterns)));
    let result = evaluate();
    (FUEL.get() >= 0).then_some(result)
}

pub fn environment() -> &'static Arc<Env> {
    static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
        // Each takes only strings, and can be called as `f(a, b)` or as `a.f(b)`.
        let string_functions: [(&str, usize, Function); 5] = [
            ("pathWithin", 2, path_within),
            ("hostWithin", 2, host_within),
            ("urlHost", 1, url_host),
            ("pathName", 1, path_name),
            ("pathParts", 1, path_parts),
        ];
        // Declaring fails only for a name that is taken, which a test of each function would show.
        let mut env = Env::stdlib();
        let _ = env.add_extension(cel::extensions::strings);
        let _ = env.add_overload(CHARGE, CHARGE, vec![DYN_TYPE, INT_TYPE], charge);
        let _ = env.add_overload(MATCHES, MATCHES, vec![STRING_TYPE, INT_TYPE], matches);
        let _ = env.add_overload(
            "credentialFiles",
            "credentialFiles",
            vec![DYN_TYPE],
            credential_files,
        );
        let _ = env.add_overload("sql", "sql", vec![STRING_TYPE, STRING_TYPE], parse_sql);
        for (name, arity, function) in string_functions {
            let strings = |count| (0..count).map(|_| STRING_TYPE).collect();
            let _ = env.add_overload(name, name, strings(arity), function);
            let _ = env.add_member_overload(
                name,
                &format!(".{name}"),
                STRING_TYPE,
                strings(arity - 1),
                function,
            );
        }
        super::arithmetic::declare(&mut env);
        Arc::new(env)
    });
    &ENVIRONMENT
}

fn charge<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    if FUEL.get() < 0 {
        return Err(failure("too costly"));
    }
    let per_element = integer(&args, 1);
    let value = args.into_iter().next().ok_or_else(|| failure("too costly"))?;
    let elements = value.as_sizer().map_or(0, |sized| *sized.size().inner());
    FUEL.set(FUEL.get() - weight(&*value) - elements.saturating_mul(per_element));
    if FUEL.get() < 0 { Err(failure("too costly")) } else { Ok(value) }
}

/// The fuel that it takes to read `value`.
fn weight(value: &dyn Val) -> i64 {
    if let Some(text) = value.downcast_ref::<CelString<'_>>() {
        1 + text.inner().len() as i64 / 16
    } else if let Some(list) = value.downcast_ref::<CelList<'_>>() {
        1 + list.inner().iter().map(|element| weight(&**element)).sum::<i64>()
    } else if let Some(map) = value.downcast_ref::<CelMap<'_>>() {
        1 + map
            .inner()
            .iter()
            .map(|(key, value)| weight(key.inner()) + weight(&**value))
            .sum::<i64>()
    } else {
        1
    }
}

fn matches<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    let index = usize::try_from(integer(&args, 1)).unwrap_or(usize::MAX);
    let found =
        PATTERNS.with_borrow(|all| Some(all.as_ref()?.get(index)?.is_match(text(&args, 0))));
    boolean(found.ok_or("the pattern is missing"))
}

fn path_within<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    boolean(paths_and_urls::path_within(text(&args, 0), text(&args, 1)))
}

fn host_within<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    boolean(Ok(paths_and_urls::host_within(text(&args, 0), text(&args, 1))))
}

fn url_host<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    string(paths_and_urls::url_host(text(&args, 0)))
}

fn path_name<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    let parts = paths_and_urls::path_parts(text(&args, 0));
    string(parts.map(|parts| parts.last().copied().unwrap_or_default().into()))
}

fn path_parts<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    let parts = paths_and_urls::path_parts(text(&args, 0)).map_err(failure)?.into_iter();
    let parts: Vec<_> =
        parts.map(|part| Box::new(CelString::from(part.to_owned())) as Box<dyn Val>).collect();
    Ok(CowVal::owned(CelList::from(parts)))
}

fn parse_sql<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    let source = text(&args, 0);
    FUEL.set(FUEL.get() - SQL_COST - source.len().min(sql::MAX_BYTES) as i64);
    if FUEL.get() < 0 {
        return Err(failure("too costly"));
    }
    let summary = sql::summarize(source, text(&args, 1));
    let summary = summary.map_err(|error| failure(&error.to_string()))?;
    Ok(CowVal::Owned(sql_summary(summary)))
}

fn credential_files<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    let mut search = CredentialFileSearch::default();
    args.iter().for_each(|value| search_strings(&mut search, "", &**value));
    let names =
        search.found.into_iter().map(|name| Box::new(CelString::from(name)) as Box<dyn Val>);
    Ok(CowVal::owned(CelList::from(Vec::from_iter(names))))
}

/// Keys are searched too, as some tools take a map from paths to contents.
fn search_strings(search: &mut CredentialFileSearch, key: &str, value: &dyn Val) {
    if let Some(text) = value.downcast_ref::<CelString<'_>>() {
        search.string(key, text.inner());
    } else if let Some(list) = value.downcast_ref::<CelList<'_>>() {
        list.inner().iter().for_each(|element| search_strings(search, key, &**element));
    } else if let Some(map) = value.downcast_ref::<CelMap<'_>>() {
        for (own_key, member) in map.inner() {
            let own_key =
                own_key.inner().downcast_ref::<CelString<'_>>().map_or("", CelString::inner);
            search.string(key, own_key);
            search_strings(search, own_key, &**member);
        }
    }
}

/// The string argument at `index`. CEL has checked the types against the declaration by now.
fn text<'a>(args: &'a Args<'_, '_>, index: usize) -> &'a str {
    args.get(index).and_then(|arg| arg.downcast_ref::<CelString<'_>>()).map_or("", CelString::inner)
}

fn integer(args: &Args<'_, '_>, index: usize) -> i64 {
    args.get(index).and_then(|arg| arg.downcast_ref::<CelInt>()).map_or(0, |number| *number.inner())
}

fn boolean<'b, 'v>(result: Result<bool, &str>) -> CelResult<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(result.map_err(failure)?)))
}

fn string<'b, 'v>(result: Result<String, &str>) -> CelResult<'b, 'v> {
    Ok(CowVal::owned(CelString::from(result.map_err(failure)?)))
}

/// An error with no function name, which tells the evaluator that `why` quotes no argument and is
/// safe to show.
fn failure(why: &str) -> ExecutionError {
    ExecutionError::function_error("", why)
}
