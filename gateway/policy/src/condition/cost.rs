//! A limit's `cost`: a CEL expression that gives an exact [`Amount`].

use cel::Context;
use cel::common::value::Val;
use serde::Serialize;

use super::evaluate::evaluate;
use super::functions::environment;
use super::{Condition, ConditionError, Unevaluable, arithmetic};
use crate::{Amount, AmountError};

#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct Cost(Condition);

/// Why a call has no cost. It quotes no value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CostError {
    #[error("its cost cannot be evaluated: {0}")]
    Unevaluable(#[from] Unevaluable),
    #[error("its cost {0}")]
    Unfit(#[from] AmountError),
}

impl Cost {
    pub fn compile(source: &str) -> Result<Self, ConditionError> {
        Condition::compile_with(source, arithmetic::rewrite).map(Self)
    }

    /// The expression, to ask what it reads.
    pub fn expression(&self) -> &Condition {
        &self.0
    }

    /// This cost, with its uses of arguments marked as tested where `when` has tested for them.
    /// `None` if the two are too long to compile as one.
    pub fn under(&self, when: &Condition) -> Option<Self> {
        let both = format!("({}\n) ? ({}\n) : 0", when.source, self.0.source);
        let mut arguments = Self::compile(&both).ok()?.0.arguments;
        // The condition's own uses come first.
        arguments.drain(..when.arguments.len().min(arguments.len()));
        Some(Self(Condition { arguments, ..self.0.clone() }))
    }

    /// The cost of every call, if it reads no variable.
    pub fn constant(&self) -> Option<Result<Amount, CostError>> {
        self.0.variables.is_empty().then(|| {
            let context = Context::with_env(environment().clone());
            Ok(evaluate(&self.0, &context, None, amount_of)??)
        })
    }
}

pub(super) fn amount_of(value: &dyn Val) -> Result<Amount, AmountError> {
    arithmetic::decimal_of(value)?.try_into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(source: &str) -> String {
        match Cost::compile(source).unwrap().constant().unwrap() {
            Ok(amount) => amount.to_string(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn arithmetic_is_decimal_whatever_the_types() {
        for (source, expected) in [
            ("0.1 + 0.2", "0.3"),
            ("0.1 + 0.2 == 0.3 ? 1 : 2", "1"),
            ("'19.99' * 3", "59.97"),
            ("'1' + '2'", "3"),
            ("1999 / 100", "19.99"),
            ("9007199254740993 * 1.0 + 0.01", "9007199254740993.01"),
            ("double(9007199254740993)", "9007199254740993"),
            ("18446744073709551615u", "18446744073709551615"),
            ("([0.1] + [0.2, '1']).map(x, x * 3).sum()", "3.9"),
            ("sum([])", "0"),
            ("-0.0", "0"),
            ("1e-40", "0.000000000000000001"),
            ("(duration('3h') - duration('1h')).getHours()", "2"),
        ] {
            assert_eq!(cost(source), expected, "{source}");
        }
    }

    #[test]
    fn what_is_no_amount_is_an_error() {
        for (source, expected) in [
            ("1 - 2", "is negative"),
            ("-1e-40", "is negative"),
            ("sum([5, -1])", "is negative"),
            ("1e20", "is too large"),
            ("1e300", "is too large"),
            ("1e19 * 1e19", "is too large"),
            ("double('NaN')", "is not a number"),
            ("'0.' + '9'", "is not a number"),
            ("'1e3'", "is not a number"),
            ("true", "is not a number"),
            ("null * 2", "is not a number"),
            ("1.0 / 0", "divides by zero"),
        ] {
            assert!(cost(source).ends_with(expected), "{source}: {}", cost(source));
        }
    }
}
