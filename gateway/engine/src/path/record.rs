//! No call goes out unless the ledger is working, and none that can change something goes out
//! before it is on disk. A read gets its one entry when it settles.

use toolgate_policy::Effect;

use super::Call;
use super::limit::Admitted;
use super::validate::Valid;
use crate::failure::{Failure, Stage};

pub(super) struct Recorded<'a>(Admitted<'a>);

impl Recorded<'_> {
    pub fn valid(&self) -> &Valid {
        self.0.authorized().valid()
    }
}

pub(super) async fn record<'a>(
    call: &mut Call<'a>,
    admitted: Admitted<'a>,
) -> Result<Recorded<'a>, Failure> {
    let ledger = &call.engine.store.ledger;
    let unrecordable = |cause| Stage::Record.lacks_state(cause);
    ledger.admit().await.map_err(unrecordable)?;
    if admitted.authorized().valid().resolved().tool().behaviour.effect != Effect::Read {
        call.entry.step = Some(ledger.commit(call.entry.clone()).await.map_err(unrecordable)?);
        // The `started` entry has them.
        call.entry.arguments = None;
    }
    Ok(Recorded(admitted))
}
