//! Finds the arguments that a condition reads, so that they can be checked against a tool's schema.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, operators};

use super::prepare::string_literal;

type Path = Vec<String>;

/// One place where a condition reads an argument or tests for it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ArgumentUse {
    /// `args.a.b` is `["a", "b"]`.
    pub path: Path,
    /// How many leading steps of `path` are tested with `has` first, and so need not be required.
    pub guarded: usize,
    /// The use is itself a `has` test, so its last step may be absent.
    pub is_test: bool,
}

pub fn uses(program: &IdedExpr) -> Vec<ArgumentUse> {
    let mut found = Vec::new();
    visit(program, &[], &mut found);
    found
}

/// `present` are the paths known to exist wherever `node`'s value matters.
fn visit(node: &IdedExpr, present: &[Path], found: &mut Vec<ArgumentUse>) {
    let tested = tested_path(node);
    let is_test = tested.is_some();
    if let Some(path) = tested.or_else(|| path_of(node)).filter(|path| !path.is_empty()) {
        let shared = |known: &Path| known.iter().zip(&path).take_while(|(a, b)| a == b).count();
        let guarded = present.iter().map(shared).max().unwrap_or(0);
        return found.push(ArgumentUse { path, guarded, is_test });
    }
    let mut visit_child =
        |child, also_present: Vec<Path>| visit(child, &[present, &also_present].concat(), found);
    match &node.expr {
        Expr::Call(CallExpr { func_name, target, args }) => match (func_name.as_str(), &args[..]) {
            // In CEL either side of `&&` and `||` can make up for an error on the other.
            (operator @ (operators::LOGICAL_AND | operators::LOGICAL_OR), [left, right]) => {
                // One side matters only if the other is true (`&&`) or false (`||`).
                let other_side = operator == operators::LOGICAL_AND;
                visit_child(left, present_if(right, other_side));
                visit_child(right, present_if(left, other_side));
            }
            (operators::CONDITIONAL, [test, then, otherwise]) => {
                visit_child(test, Vec::new());
                visit_child(then, present_if(test, true));
                visit_child(otherwise, present_if(test, false));
            }
            _ => {
                for operand in target.as_deref().into_iter().chain(args) {
                    visit_child(operand, Vec::new());
                }
            }
        },
        Expr::Select(select) => visit_child(&select.operand, Vec::new()),
        Expr::List(list) => list.elements.iter().for_each(|node| visit_child(node, Vec::new())),
        Expr::Comprehension(each) => {
            visit_child(&each.iter_range, Vec::new());
            visit_child(&each.loop_step, Vec::new());
        }
        _ => {}
    }
}

/// The paths that must exist if `node` evaluates to `value`.
fn present_if(node: &IdedExpr, value: bool) -> Vec<Path> {
    if let Some(path) = tested_path(node) {
        return value.then_some(path).into_iter().collect();
    }
    let Expr::Call(call) = &node.expr else { return Vec::new() };
    let operands =
        |value| call.args.iter().flat_map(|operand| present_if(operand, value)).collect();
    match (call.func_name.as_str(), value) {
        (operators::LOGICAL_NOT, _) => operands(!value),
        (operators::LOGICAL_AND, true) | (operators::LOGICAL_OR, false) => operands(value),
        _ => Vec::new(),
    }
}

/// The path that `node` tests for, as in `has(args.a.b)` and `"b" in args`.
fn tested_path(node: &IdedExpr) -> Option<Path> {
    match &node.expr {
        Expr::Select(select) if select.test => step(&select.operand, &select.field),
        // `"x" in args.list` is a search and no test, and only `args` itself is sure to be a map.
        Expr::Call(call) if call.func_name == operators::IN => {
            step(call.args.get(1)?, string_literal(call.args.first()?)?)
                .filter(|path| path.len() == 1)
        }
        _ => None,
    }
}

/// The path that `node` reads, as in `args.a.b` and `args["a"].b`.
fn path_of(node: &IdedExpr) -> Option<Path> {
    match &node.expr {
        Expr::Ident(name) if name == "args" => Some(Path::new()),
        Expr::Select(select) if !select.test => step(&select.operand, &select.field),
        Expr::Call(call) if call.func_name == operators::INDEX => {
            step(call.args.first()?, string_literal(call.args.get(1)?)?)
        }
        _ => None,
    }
}

fn step(parent: &IdedExpr, key: &str) -> Option<Path> {
    Some([path_of(parent)?, vec![key.to_owned()]].concat())
}
