//! Which arguments a condition names, so that they can be held against a tool's schema.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};

type Path = Vec<String>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ArgumentUse {
    /// `args.a.b` is `["a", "b"]`.
    pub path: Path,
    /// How many leading steps need not be required: they are tested with `has` first.
    pub guarded: usize,
    /// The use is itself such a test, so its last step may be absent.
    pub is_test: bool,
}

pub fn uses(program: &IdedExpr) -> Vec<ArgumentUse> {
    let mut found = Vec::new();
    visit(program, &[], &mut found);
    found
}

/// `present` are the paths known to exist wherever `node`'s value matters.
fn visit(node: &IdedExpr, present: &[Path], found: &mut Vec<ArgumentUse>) {
    let (tested, read) = (tested_path(node), path_of(node));
    if let Some(path) = tested.clone().or(read).filter(|path| !path.is_empty()) {
        let shared = |known: &Path| known.iter().zip(&path).take_while(|(a, b)| a == b).count();
        let guarded = present.iter().map(shared).max().unwrap_or(0);
        return found.push(ArgumentUse { path, guarded, is_test: tested.is_some() });
    }
    let mut given = |node, more: Vec<Path>| visit(node, &[present, &more].concat(), found);
    match &node.expr {
        Expr::Call(CallExpr { func_name, target, args }) => match (func_name.as_str(), &args[..]) {
            // In CEL either side of `&&` and `||` can make up for an error on the other.
            (operator @ (operators::LOGICAL_AND | operators::LOGICAL_OR), [left, right]) => {
                let goes_on_if = operator == operators::LOGICAL_AND;
                given(left, proves(right, goes_on_if));
                given(right, proves(left, goes_on_if));
            }
            (operators::CONDITIONAL, [test, then, otherwise]) => {
                given(test, Vec::new());
                given(then, proves(test, true));
                given(otherwise, proves(test, false));
            }
            _ => target.as_deref().into_iter().chain(args).for_each(|node| given(node, Vec::new())),
        },
        Expr::Select(select) => given(&select.operand, Vec::new()),
        Expr::List(list) => list.elements.iter().for_each(|node| given(node, Vec::new())),
        Expr::Comprehension(each) => {
            given(&each.iter_range, Vec::new());
            given(&each.loop_step, Vec::new());
        }
        _ => {}
    }
}

/// The paths that must exist if `node` comes to `value`.
fn proves(node: &IdedExpr, value: bool) -> Vec<Path> {
    if let Some(path) = tested_path(node) {
        return value.then_some(path).into_iter().collect();
    }
    let Expr::Call(call) = &node.expr else { return Vec::new() };
    let operands = |value| call.args.iter().flat_map(|operand| proves(operand, value)).collect();
    match (call.func_name.as_str(), value) {
        (operators::LOGICAL_NOT, _) => operands(!value),
        (operators::LOGICAL_AND, true) | (operators::LOGICAL_OR, false) => operands(value),
        _ => Vec::new(),
    }
}

/// For `has(args.a.b)` and `"b" in args.a`.
fn tested_path(node: &IdedExpr) -> Option<Path> {
    match &node.expr {
        Expr::Select(select) if select.test => step(&select.operand, &select.field),
        // `"x" in args.list` is a search and no test, and only `args` itself is sure to be a map.
        Expr::Call(call) if call.func_name == operators::IN => {
            step(call.args.get(1)?, literal(call.args.first()?)?).filter(|path| path.len() == 1)
        }
        _ => None,
    }
}

/// For `args.a.b` and `args["a"].b`.
fn path_of(node: &IdedExpr) -> Option<Path> {
    match &node.expr {
        Expr::Ident(name) if name == "args" => Some(Path::new()),
        Expr::Select(select) if !select.test => step(&select.operand, &select.field),
        Expr::Call(call) if call.func_name == operators::INDEX => {
            step(call.args.first()?, literal(call.args.get(1)?)?)
        }
        _ => None,
    }
}

fn step(parent: &IdedExpr, key: &str) -> Option<Path> {
    Some([path_of(parent)?, vec![key.to_owned()]].concat())
}

fn literal(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}
