//! The exact numbers that quotas and costs are stated in.

use std::fmt;
use std::str::FromStr;

use rust_decimal::Decimal;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const PLACES: u32 = 18;
const UNITS_IN_ONE: u128 = 10_u128.pow(PLACES);
/// 10^20, in units. That is above every 64-bit integer, and three such amounts still fit the type.
const TOO_LARGE: u128 = 10_u128.pow(20 + PLACES);

/// A decimal number from 0 to below 10^20, with 18 places.
///
/// It has a fixed point, so a sum never rounds, however unlike its terms are in size.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount(u128);

/// Why a value is no [`Amount`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum AmountError {
    #[error("is not a number")]
    NotANumber,
    #[error("is negative")]
    Negative,
    #[error("is too large")]
    TooLarge,
}

impl Amount {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(UNITS_IN_ONE);

    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0).min(TOO_LARGE - 1))
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    fn from_units(units: Option<u128>) -> Result<Self, AmountError> {
        units.filter(|units| *units < TOO_LARGE).map(Self).ok_or(AmountError::TooLarge)
    }
}

/// Places past the 18th round up, so that no cost is counted as less than it is.
impl TryFrom<Decimal> for Amount {
    type Error = AmountError;

    fn try_from(number: Decimal) -> Result<Self, AmountError> {
        let digits = u128::try_from(number.mantissa()).map_err(|_| AmountError::Negative)?;
        Self::from_units(match PLACES.checked_sub(number.scale()) {
            Some(missing) => digits.checked_mul(10_u128.pow(missing)),
            None => Some(digits.div_ceil(10_u128.pow(number.scale() - PLACES))),
        })
    }
}

/// The digits before and after the point of a plain numeral, such as `12` or `19.99`.
pub(crate) fn split_numeral(text: &str) -> Option<(&str, &str)> {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    (is_digits(whole) && is_digits(fraction)).then_some((whole, fraction))
}

impl FromStr for Amount {
    type Err = AmountError;

    fn from_str(text: &str) -> Result<Self, AmountError> {
        const WIDTH: usize = PLACES as usize;
        match split_numeral(text) {
            Some((whole, fraction)) if fraction.len() <= WIDTH => {
                Self::from_units(format!("{whole}{fraction:0<WIDTH$}").parse().ok())
            }
            _ => Err(AmountError::NotANumber),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = self.0 / UNITS_IN_ONE;
        match self.0 % UNITS_IN_ONE {
            0 => write!(f, "{whole}"),
            fraction => {
                let places = format!("{fraction:0width$}", width = PLACES as usize);
                write!(f, "{whole}.{}", places.trim_end_matches('0'))
            }
        }
    }
}

/// As a string, which no reader of JSON rounds.
impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_keeps_every_digit() {
        let largest = "99999999999999999999.999999999999999999";
        for text in ["0", "0.3", "2000.5", "0.000000000000000001", "9007199254740993", largest] {
            assert_eq!(text.parse::<Amount>().unwrap().to_string(), text);
        }
        for text in ["", ".5", "5.", "-1", "+1", "1e3", "1,000", "0.0000000000000000001"] {
            assert_eq!(text.parse::<Amount>(), Err(AmountError::NotANumber), "{text}");
        }
        assert_eq!("100000000000000000000".parse::<Amount>(), Err(AmountError::TooLarge));
    }

    #[test]
    fn what_is_finer_than_an_amount_rounds_up() {
        let amount = Amount::try_from(Decimal::new(1, 25)).unwrap();
        assert_eq!(amount.to_string(), "0.000000000000000001");
    }
}
