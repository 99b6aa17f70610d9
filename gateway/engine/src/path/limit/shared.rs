//! Limits that are counted in Redis.
//!
//! Redis may evict a key or lose them all, and a lost counter looks like an unused one. So an
//! allowance is counted in the database as well, and a call must pass both.

use toolgate_policy::Meter;
use toolgate_store::SharedLimits;

use super::{Charge, refuse};
use crate::failure::{Code, Ends, Stage, Stop, sentence};
use crate::path::validate::Valid;
use crate::path::{Call, repeats};

/// Returns the charges that are left to be counted without Redis.
pub async fn take(
    call: &mut Call<'_>,
    limits: &SharedLimits,
    charges: Vec<Charge>,
    valid: &Valid,
) -> Result<Vec<Charge>, Stop> {
    match limits.take(charges.iter().map(Charge::counter)).await {
        Ok(Ok(mut loan)) => {
            call.spent.loan = Some(loan.split_off_allowances());
            call.loan = Some(loan);
            let (allowances, others): (Vec<_>, Vec<_>) =
                charges.into_iter().partition(|charge| charge.meter.is_allowance());
            call.watchers.extend(
                others.into_iter().filter(|charge| matches!(charge.meter, Meter::Repeats { .. })),
            );
            Ok(allowances)
        }
        Ok(Err((index, by))) => {
            repeats::check(call, valid).await?;
            Err(charges
                .get(index)
                .map_or_else(
                    || Stage::Limit.lacks_state("Redis named no limit"),
                    |charge| refuse(call, charge, by),
                )
                .into())
        }
        Err(_) if limits.fails_open() => {
            call.entry.detail.limits_failed_open = true;
            Ok(charges)
        }
        Err(cause) => {
            let message = format!(
                "The call's limits cannot be checked, so it was not sent: {}",
                sentence(cause)
            );
            Err(Stage::Limit.refuses(Code::LedgerUnavailable, message).into())
        }
    }
}

/// Before the caller is answered, so that its next call finds the place free.
pub async fn give_back(call: &mut Call<'_>) {
    if let Some(loan) = call.loan.take() {
        Box::pin(loan.give_back()).await;
    }
}
