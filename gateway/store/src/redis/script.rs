//! Calls `meters.lua`, which does the arithmetic of [`Meter`] in one step for all replicas.

use std::sync::LazyLock;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{RedisError, Script};
use toolgate_core::span_micros;
use toolgate_policy::{BUDGET_RETENTION, Counter, Exceeded, Meter, Repeats};

use crate::Charge;

/// What every key begins with. The number is the version of the counters' format.
const PREFIX: &str = "toolgate:1:";

static METERS: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("meters.lua")));

/// The index of a counter that has no room, and how long to wait.
pub type Refusal = (usize, Exceeded);

/// What the script does to each of its operands.
#[derive(Debug, Clone, Copy)]
pub enum Command {
    Take,
    Refund,
    Renew,
    Observe,
    Adopt,
}

/// A counter, and what the script needs to know of it.
#[derive(Clone)]
pub struct Operand {
    key: String,
    /// For repeats, the key of the run's progress.
    progress_key: Option<String>,
    /// `None` for a counter that is no limit's.
    meter: Option<Meter>,
    kind: &'static str,
    max: i64,
    /// Microseconds: a rate's interval, a slot's lease, or how long a count is remembered.
    span: i64,
    /// The holder of a slot, or the digest of an outcome.
    subject: String,
}

impl Command {
    fn as_str(self) -> &'static str {
        match self {
            Self::Take => "take",
            Self::Refund => "refund",
            Self::Renew => "renew",
            Self::Observe => "observe",
            Self::Adopt => "adopt",
        }
    }
}

impl Operand {
    pub fn new(charge: &Charge, subject: &str, lease: Duration) -> Self {
        let (kind, max, span) = match charge.meter {
            Meter::Rate { rate, burst } => ("rate", burst.into(), rate.interval()),
            Meter::Concurrency(max) => ("running", max.into(), span_micros(lease)),
            Meter::Calls(max) => ("calls", max.into(), span_micros(BUDGET_RETENTION)),
            Meter::Duration(max) => ("duration", span_micros(max), span_micros(BUDGET_RETENTION)),
            Meter::Repeats(Repeats { max, window, .. }) => {
                ("repeats", max.into(), span_micros(window.min(BUDGET_RETENTION)))
            }
        };
        Self {
            key: format!("{PREFIX}{}", charge.key),
            progress_key: charge.progress_key.as_ref().map(|key| format!("{PREFIX}{key}")),
            meter: Some(charge.meter),
            kind,
            max,
            span,
            subject: subject.to_owned(),
        }
    }

    /// For [`Command::Adopt`], which takes a counter's own fields in place of a meter's.
    pub fn adopting(key: &str, counter: Counter) -> Self {
        Self {
            key: format!("{PREFIX}{key}"),
            progress_key: None,
            meter: None,
            kind: "",
            max: counter.count,
            span: counter.expires_at,
            subject: counter.mark.to_string(),
        }
    }

    /// A rate that always has room.
    pub fn probe() -> Self {
        Self {
            key: format!("{PREFIX}probe"),
            progress_key: None,
            meter: None,
            kind: "rate",
            max: i32::MAX.into(),
            span: 1,
            subject: String::new(),
        }
    }

    fn max_of_writes(&self) -> i64 {
        match self.meter {
            Some(Meter::Repeats(repeats)) => repeats.max_of_writes.into(),
            _ => self.max,
        }
    }

    pub fn is_slot(&self) -> bool {
        matches!(self.meter, Some(Meter::Concurrency(_)))
    }

    pub fn is_allowance(&self) -> bool {
        self.meter.is_some_and(|meter| meter.is_allowance())
    }
}

/// Only [`Command::Take`] can be refused.
pub async fn invoke(
    connection: &mut MultiplexedConnection,
    command: Command,
    operands: &[Operand],
) -> Result<Option<Refusal>, RedisError> {
    let mut call = METERS.arg(command.as_str());
    for operand @ Operand { key, progress_key, kind, max, span, subject, .. } in operands {
        call.key(key).key(progress_key.as_ref().unwrap_or(key));
        call.arg(kind).arg(max).arg(span).arg(subject).arg(operand.max_of_writes());
    }
    let refusal: Option<(usize, i64)> = call.invoke_async(connection).await?;
    Ok(refusal.map(|(index, micros)| {
        // The script says -1 where waiting will not help.
        let wait = u64::try_from(micros).ok().map(Duration::from_micros);
        (index, Exceeded { wait })
    }))
}
