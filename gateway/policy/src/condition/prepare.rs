//! One pass over a parsed condition. It refuses unknown names, compiles regular expressions, and
//! wraps each read of a variable and each loop so that evaluation pays for it.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use regex::{Regex, RegexBuilder};

use super::functions::{CHARGE, MATCHES, NAMES};
use super::sql::DIALECTS;
use super::{ConditionError, Reads};
use crate::HistoryPattern;

/// The variables of a condition, each with its fields. The fields of `args` depend on the tool.
pub const VARIABLES: [(&str, &[&str]); 9] = [
    ("args", &[]),
    ("tool", &["name", "namespace", "effect", "risk", "trust", "labels", "traits"]),
    ("principal", &["name", "groups", "labels"]),
    ("client", &["name", "version", "cwd", "project", "home"]),
    ("run", &["id", "labels", "traits"]),
    ("guard", &["concerns", "origins"]),
    ("shell", &["commands", "hazards", "unknown"]),
    ("touched", &["paths", "reads", "writes", "removes", "outside", "hosts", "controls"]),
    ("now", &[]),
];
/// The variable that a call of `succeeded` is turned into a lookup in. No condition can name it.
pub const HISTORY: &str = "@history";
const TYPES: [&str; 8] = ["bool", "int", "uint", "double", "string", "list", "map", "null_type"];
const MAX_PATTERN_BYTES: usize = 1 << 20;

/// What a condition needs in order to be evaluated.
pub struct Prepared {
    pub reads: Reads,
    /// The patterns that `@matches` indexes.
    pub patterns: Vec<Regex>,
    pub history: Vec<HistoryPattern>,
}

/// Rewrites `program` in place.
pub fn prepare(program: &mut IdedExpr) -> Result<Prepared, ConditionError> {
    let mut rewriter = Rewriter::default();
    rewriter.visit(program)?;
    let Rewriter { reads, patterns, history, .. } = rewriter;
    Ok(Prepared { reads, patterns, history })
}

#[derive(Default)]
struct Rewriter {
    reads: Reads,
    patterns: Vec<Regex>,
    history: Vec<HistoryPattern>,
    /// The variables of the loops around the current node.
    locals: Vec<String>,
    /// The nodes visited so far. Each step of a loop costs as much as its body has nodes.
    nodes: i64,
}

impl Rewriter {
    fn visit(&mut self, node: &mut IdedExpr) -> Result<(), ConditionError> {
        self.nodes += 1;
        let is_test = matches!(&node.expr, Expr::Select(select) if select.test);
        if is_lookup(node) {
            if self.visit_lookup(node)? && !is_test {
                charge(node, 0);
            }
            return Ok(());
        }
        match &mut node.expr {
            Expr::Select(select) => self.visit(&mut select.operand),
            Expr::Call(call) if call.func_name == "succeeded" => {
                self.look_up_history(call)?;
                charge(node, 0);
                Ok(())
            }
            Expr::Call(call) => self.visit_call(call),
            Expr::List(list) => {
                list.elements.iter_mut().try_for_each(|element| self.visit(element))
            }
            Expr::Map(map) => map.entries.iter_mut().try_for_each(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => {
                    self.visit(&mut entry.key).and(self.visit(&mut entry.value))
                }
                EntryExpr::StructField(_) => Ok(()),
            }),
            Expr::Comprehension(each) => {
                self.visit(&mut each.iter_range)?;
                let outer_locals = self.locals.len();
                let nodes_before = self.nodes;
                self.locals
                    .extend([each.iter_var.clone()].into_iter().chain(each.iter_var2.clone()));
                self.visit(&mut each.loop_step)?;
                self.locals.truncate(outer_locals);
                charge(&mut each.iter_range, self.nodes - nodes_before);
                Ok(())
            }
            Expr::Struct(value) => Err(unknown("type", &value.type_name, &TYPES)),
            Expr::Unspecified => Err(ConditionError::Syntax("it is incomplete".into())),
            Expr::Literal(_) | Expr::Ident(_) => Ok(()),
        }
    }

    /// Visits a variable, or a part of one. Only the part that is reached is read, so what holds it
    /// costs nothing. Returns whether the variable holds data.
    fn visit_lookup(&mut self, node: &mut IdedExpr) -> Result<bool, ConditionError> {
        if let Some((root, field)) = chain_start(node) {
            return self.resolve(root, field);
        }
        self.nodes += 1;
        match &mut node.expr {
            Expr::Select(select) => self.visit_lookup(&mut select.operand),
            Expr::Call(CallExpr { args, .. }) => {
                let [holder, key] = args.as_mut_slice() else { return Ok(true) };
                self.visit(key)?;
                self.visit_lookup(holder)
            }
            _ => Ok(true),
        }
    }

    fn visit_call(&mut self, call: &mut CallExpr) -> Result<(), ConditionError> {
        let is_operator = !call.func_name.starts_with(char::is_alphabetic);
        if !is_operator && !NAMES.contains(&call.func_name.as_str()) {
            return Err(unknown("function", &call.func_name, NAMES));
        }
        // `args` is a map, whose keys are found and counted without reading its values.
        let asks_about_keys = matches!(call.func_name.as_str(), operators::IN | "size");
        if asks_about_keys
            && (call.target.is_none() || call.args.is_empty())
            && let Some(last) = call.args.last().or(call.target.as_deref())
            && matches!(&last.expr, Expr::Ident(name) if name == "args")
            && !self.locals.iter().any(|local| local == "args")
        {
            self.resolve("args", None)?;
            return call.args.iter_mut().rev().skip(1).try_for_each(|operand| self.visit(operand));
        }
        for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args) {
            self.visit(operand)?;
        }
        if call.func_name == "sql" {
            check_dialect(call)?;
        }
        if call.func_name == "matches" {
            let Some(Expr::Literal(LiteralValue::String(pattern))) =
                call.args.pop().map(|last| last.expr)
            else {
                return Err(ConditionError::DynamicPattern);
            };
            let compiled = RegexBuilder::new(pattern.inner()).size_limit(MAX_PATTERN_BYTES).build();
            let last_line = |error: regex::Error| {
                error.to_string().lines().last().unwrap_or_default().to_owned()
            };
            call.args.extend(call.target.take().map(|text| *text));
            call.args.push(integer(self.patterns.len() as i64));
            call.func_name = MATCHES.into();
            self.patterns.push(compiled.map_err(last_line).map_err(ConditionError::Pattern)?);
        }
        Ok(())
    }

    /// Turns `succeeded("GLOB")` into `@history["GLOB"]`. The glob is known at load, so that only
    /// those calls need be read from the ledger.
    fn look_up_history(&mut self, call: &mut CallExpr) -> Result<(), ConditionError> {
        let pattern = match (&call.target, call.args.as_slice()) {
            (None, [glob]) => string_literal(glob).and_then(HistoryPattern::new),
            _ => None,
        };
        self.history.push(pattern.ok_or(ConditionError::HistoryPattern)?);
        self.reads.arguments = true;
        self.reads.details = true;
        call.func_name = operators::INDEX.into();
        call.args.insert(0, IdedExpr { id: 0, expr: Expr::Ident(HISTORY.into()) });
        Ok(())
    }

    /// Checks that a name exists, and notes what it reads. Returns whether `root` holds data, as
    /// opposed to a type or a loop's own accumulator.
    fn resolve(&mut self, root: &str, field: Option<&str>) -> Result<bool, ConditionError> {
        if self.locals.iter().any(|local| local == root) {
            return Ok(true);
        } else if root.starts_with('@') || TYPES.contains(&root) {
            return Ok(false);
        }
        let Some((_, fields)) = VARIABLES.iter().find(|(name, _)| *name == root) else {
            return Err(unknown("variable", root, &VARIABLES.map(|(name, _)| name)));
        };
        if let Some(field) = field.filter(|field| root != "args" && !fields.contains(field)) {
            return Err(unknown("field", field, fields));
        }
        self.reads.arguments |= matches!(root, "args" | "shell" | "touched");
        let is_hazards = (root, field) == ("shell", Some("hazards"));
        self.reads.hazards |= is_hazards;
        self.reads.details |= !is_hazards && matches!(root, "args" | "shell" | "touched" | "guard");
        self.reads.labels |= matches!((root, field), ("run" | "principal", None | Some("labels")));
        self.reads.guard |= matches!((root, field), ("guard", _) | ("run", None | Some("traits")));
        self.reads.call_context |= matches!(root, "client" | "run" | "now");
        Ok(true)
    }
}

fn check_dialect(call: &CallExpr) -> Result<(), ConditionError> {
    let (None, [_, dialect]) = (&call.target, call.args.as_slice()) else {
        return Err(ConditionError::SqlDialect);
    };
    let dialect = string_literal(dialect).ok_or(ConditionError::SqlDialect)?;
    if DIALECTS.contains(&dialect) { Ok(()) } else { Err(unknown("dialect", dialect, DIALECTS)) }
}

pub fn string_literal(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

/// Whether `node` is a variable, or is reached from one by fields and indexes, as `a.b["c"][0]` is.
fn is_lookup(node: &IdedExpr) -> bool {
    match &node.expr {
        Expr::Ident(_) => true,
        Expr::Select(select) => is_lookup(&select.operand),
        Expr::Call(call) if call.func_name == operators::INDEX && call.args.len() == 2 => {
            call.args.first().is_some_and(is_lookup)
        }
        _ => false,
    }
}

/// For `a.b.c`, the names `a` and `b`.
fn chain_start(node: &IdedExpr) -> Option<(&str, Option<&str>)> {
    match &node.expr {
        Expr::Ident(name) => Some((name, None)),
        Expr::Select(select) => {
            chain_start(&select.operand).map(|(root, field)| (root, field.or(Some(&select.field))))
        }
        _ => None,
    }
}

/// Makes `node` pay for its value's size, and `per_element` for each of its elements besides.
fn charge(node: &mut IdedExpr, per_element: i64) {
    let args = vec![std::mem::take(node), integer(per_element)];
    node.expr = Expr::Call(CallExpr { func_name: CHARGE.into(), target: None, args });
}

fn integer(value: i64) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Int(value.into())) }
}

fn unknown(kind: &'static str, name: &str, known: &[&'static str]) -> ConditionError {
    ConditionError::Unknown { kind, name: name.to_owned(), known: known.to_vec() }
}
