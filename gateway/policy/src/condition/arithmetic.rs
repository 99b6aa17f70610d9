//! Exact arithmetic, for a limit's `cost`.
//!
//! CEL adds doubles in binary, truncates a quotient of integers, and multiplies no integer by a
//! double, none of which suits money. So [`rewrite`] replaces its operators with functions that
//! work in decimal, on any mix of integers, doubles and strings such as `"19.99"`.
//!
//! A result is an ordinary CEL value, so that it can be compared: an integer if it is whole, a
//! double if that reads back as the same decimal, and otherwise a string of its digits.

use cel::common::ast::{CallExpr, EntryExpr, Expr, operators};
use cel::common::functions::Function;
use cel::common::types::{CelDouble, CelInt, CelList, CelString, CelUInt, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError, IdedExpr};
use rust_decimal::Decimal;

use crate::AmountError;
use crate::amount::split_numeral;

/// What is replaced, its number of operands, and the name and the code of its replacement.
const REPLACEMENTS: [(&str, usize, &str, Function); 6] = [
    (operators::ADD, 2, "@add", add),
    (operators::SUBSTRACT, 2, "@subtract", subtract),
    (operators::MULTIPLY, 2, "@multiply", multiply),
    (operators::DIVIDE, 2, "@divide", divide),
    ("double", 1, "@number", number),
    ("sum", 1, "@sum", sum),
];
/// Longer than any number that a [`Decimal`] holds.
const MAX_NUMERAL_BYTES: usize = 64;

type Args<'b, 'v> = Vec<CowVal<'b, 'v>>;
type CelResult<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub fn declare(env: &mut Env) {
    for (_, arity, name, function) in REPLACEMENTS {
        // Declaring fails only for a name that is taken, which the tests of costs would show.
        let _ = env.add_overload(name, name, (0..arity).map(|_| DYN_TYPE).collect(), function);
    }
}

pub fn rewrite(node: &mut IdedExpr) {
    match &mut node.expr {
        Expr::Call(call) => {
            call.target.as_deref_mut().into_iter().chain(&mut call.args).for_each(rewrite);
            replace(call);
        }
        Expr::Select(select) => rewrite(&mut select.operand),
        Expr::List(list) => list.elements.iter_mut().for_each(rewrite),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    rewrite(&mut entry.value);
                }
            }
        }
        Expr::Comprehension(each) => {
            rewrite(&mut each.iter_range);
            rewrite(&mut each.loop_step);
        }
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
}

fn replace(call: &mut CallExpr) {
    // A macro such as `map` builds its result with `+`, on a variable of its own.
    let first = call.args.first().map(|operand| &operand.expr);
    if matches!(first, Some(Expr::Ident(name)) if name.starts_with('@')) {
        return;
    }
    let operands = call.args.len() + usize::from(call.target.is_some());
    for (original, arity, name, _) in REPLACEMENTS {
        if call.func_name == original && operands == arity {
            call.args.splice(..0, call.target.take().map(|target| *target));
            call.func_name = name.to_owned();
        }
    }
}

/// A double stands for the shortest decimal that reads as it, which is what its sender wrote.
pub fn decimal_of(value: &dyn Val) -> Result<Decimal, AmountError> {
    if let Some(integer) = value.downcast_ref::<CelInt>() {
        Ok(Decimal::from(*integer.inner()))
    } else if let Some(integer) = value.downcast_ref::<CelUInt>() {
        Ok(Decimal::from(*integer.inner()))
    } else if let Some(double) = value.downcast_ref::<CelDouble>() {
        parse(&double.inner().to_string())
    } else if let Some(text) = value.downcast_ref::<CelString<'_>>()
        && text.inner().len() <= MAX_NUMERAL_BYTES
    {
        parse(text.inner())
    } else {
        Err(AmountError::NotANumber)
    }
}

/// Only a plain numeral is taken. An upstream may read `1,000` or `1e3` otherwise than we would.
fn parse(text: &str) -> Result<Decimal, AmountError> {
    let unsigned = text.strip_prefix('-');
    let (whole, fraction) =
        split_numeral(unsigned.unwrap_or(text)).ok_or(AmountError::NotANumber)?;
    let max_places = Decimal::MAX_SCALE as usize;
    let (kept, rest) = fraction.split_at(fraction.len().min(max_places));
    let mut number: Decimal =
        format!("{whole}.{kept}").parse().map_err(|_| AmountError::TooLarge)?;
    // A number that is too small to hold is still not zero.
    if number.is_zero() && rest.contains(|digit| digit != '0') {
        number = Decimal::new(1, Decimal::MAX_SCALE);
    }
    Ok(if unsigned.is_some() { -number } else { number }.normalize())
}

fn value_of<'b, 'v>(result: Option<Decimal>) -> CelResult<'b, 'v> {
    let result = result.ok_or_else(|| bad_value(AmountError::TooLarge))?;
    let digits = result.normalize().to_string();
    Ok(match (digits.parse::<i64>(), digits.parse::<f64>()) {
        (Ok(integer), _) => CowVal::owned(CelInt::from(integer)),
        (_, Ok(double)) if double.to_string() == digits => CowVal::owned(CelDouble::from(double)),
        _ => CowVal::owned(CelString::from(digits)),
    })
}

fn operand(args: &Args<'_, '_>, index: usize) -> Result<Decimal, ExecutionError> {
    let value = args.get(index).ok_or(AmountError::NotANumber);
    value.and_then(|value| decimal_of(&**value)).map_err(bad_value)
}

/// Whether CEL's own operator is meant, as for lists and times. Strings are never joined, or two
/// arguments could be made to spell a smaller number than either.
fn is_no_arithmetic(value: &dyn Val) -> bool {
    value.downcast_ref::<CelString<'_>>().is_none()
        && decimal_of(value) == Err(AmountError::NotANumber)
}

fn add<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    if let [left, right] = args.as_slice()
        && is_no_arithmetic(&**left)
        && let Some(adder) = left.as_adder()
    {
        return Ok(CowVal::Owned(adder.add(&**right)?.into_owned()));
    }
    value_of(operand(&args, 0)?.checked_add(operand(&args, 1)?))
}

fn subtract<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    if let [left, right] = args.as_slice()
        && is_no_arithmetic(&**left)
        && let Some(subtractor) = left.as_subtractor()
    {
        return Ok(CowVal::Owned(subtractor.sub(&**right)?.into_owned()));
    }
    value_of(operand(&args, 0)?.checked_sub(operand(&args, 1)?))
}

fn multiply<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    value_of(operand(&args, 0)?.checked_mul(operand(&args, 1)?))
}

fn divide<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    let divisor = operand(&args, 1)?;
    if divisor.is_zero() {
        return Err(failure("it divides by zero"));
    }
    value_of(operand(&args, 0)?.checked_div(divisor))
}

fn number<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    value_of(Some(operand(&args, 0)?))
}

/// No element may be negative, or one item of an order could pay for another.
fn sum<'b, 'v>(args: Args<'b, 'v>) -> CelResult<'b, 'v> {
    let list = args.first().and_then(|list| list.downcast_ref::<CelList<'_>>());
    let mut total = Some(Decimal::ZERO);
    for element in list.ok_or_else(|| failure("`sum` takes a list"))?.inner() {
        let term = decimal_of(&**element).map_err(bad_value)?;
        if term < Decimal::ZERO {
            return Err(bad_value(AmountError::Negative));
        }
        total = total.and_then(|total| total.checked_add(term));
    }
    value_of(total)
}

fn bad_value(error: AmountError) -> ExecutionError {
    failure(&format!("a value in it {error}"))
}

/// An error with no function name, which tells the evaluator that `why` is safe to show.
fn failure(why: &str) -> ExecutionError {
    ExecutionError::function_error("", why)
}
