//! The caps on one call.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub rows: u32,
    pub bytes: usize,
    pub timeout: Duration,
    pub write_rows: u64,
    /// Whether `write_rows` has the value of `bulk_rows`, which a refusal then has to name.
    pub write_rows_from_bulk: bool,
    /// Unless it is set, it follows `write_rows`: see [`Limits::drop_rows`].
    pub drop_rows: Option<u64>,
    /// How long a change of structure may keep another session waiting.
    pub blocking: Duration,
    /// The rows that one bulk change may touch. With none, there is no such tool.
    pub bulk_rows: u64,
    /// Takes the place of `timeout` for the big jobs.
    pub job_timeout: Duration,
    /// A job that takes longer answers with a handle, and goes on.
    pub answer_within: Option<Duration>,
    /// How long the search for a mistake in a read may take. With none, there are no warnings.
    pub warn_within: Option<Duration>,
    /// The most that the planner may estimate a statement to cost.
    pub cost: Option<u64>,
}

/// Postgres is asked for one row more than the cap, in a signed 32-bit field.
const MAX_ROWS: u32 = i32::MAX as u32 - 1;
const LEAST_SCRATCH_ROWS: u64 = 10_000;
const MAX_BYTES: usize = 1 << 30;
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

impl Limits {
    /// The least of each that has to be given, and the default of the others. Two bytes hold an empty `rows`.
    pub const LEAST: Self = Self {
        rows: 1,
        bytes: 2,
        timeout: Duration::from_millis(1),
        write_rows: 0,
        write_rows_from_bulk: false,
        drop_rows: None,
        blocking: Duration::from_secs(5),
        bulk_rows: 0,
        job_timeout: Duration::from_secs(600),
        answer_within: None,
        warn_within: Some(Duration::from_millis(100)),
        cost: None,
    };
    /// Many clients give up after a minute.
    pub const ANSWER_WITHIN_ON_STDIO: Option<Duration> = Some(Duration::from_secs(45));

    /// The most rows whose data a change of structure may destroy.
    pub fn drop_rows(&self) -> u64 {
        self.drop_rows.unwrap_or(self.write_rows)
    }

    /// The most rows that a write may insert into tables which its caller has lately made.
    pub fn scratch_rows(&self) -> u64 {
        LEAST_SCRATCH_ROWS.max(self.bulk_rows).max(self.write_rows)
    }

    /// Lets a write change as many rows as a bulk change may. It may destroy no more than before.
    pub fn raised_to_bulk_rows(self) -> Self {
        Self {
            write_rows: self.write_rows.max(self.bulk_rows),
            write_rows_from_bulk: self.bulk_rows >= self.write_rows,
            drop_rows: Some(self.drop_rows()),
            ..self
        }
    }

    /// Lowers each cap to that of `own`, where that differs from the `usual` one.
    pub fn lowered(self, own: Self, usual: Self) -> Self {
        fn lower<T: Ord>([cap, own, usual]: [T; 3]) -> T {
            if own == usual { cap } else { cap.min(own) }
        }
        let all = [self, own, usual];
        let cost = lower(all.map(|it| it.cost.unwrap_or(u64::MAX)));
        Self {
            rows: lower(all.map(|it| it.rows)),
            bytes: lower(all.map(|it| it.bytes)),
            timeout: lower(all.map(|it| it.timeout)),
            write_rows: lower(all.map(|it| it.write_rows)),
            drop_rows: Some(lower(all.map(|it| it.drop_rows()))),
            cost: (cost != u64::MAX).then_some(cost),
            ..self
        }
    }

    /// The error is the first key that is out of range, and what it must be.
    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        let least = Self::LEAST;
        if !(least.rows..=MAX_ROWS).contains(&self.rows) {
            Err(("rows", format!("must be from {} to {MAX_ROWS}", least.rows)))
        } else if !(least.bytes..=MAX_BYTES).contains(&self.bytes) {
            Err(("bytes", format!("must be from {} to {MAX_BYTES} (1 GiB)", least.bytes)))
        } else if self.bulk_rows > MAX_ROWS.into() {
            Err(("bulk_rows", format!("must be from 0 to {MAX_ROWS}")))
        } else {
            let times = [
                ("timeout", self.timeout),
                ("blocking", self.blocking),
                ("job_timeout", self.job_timeout),
                ("answer_within", self.answer_within.unwrap_or(MAX_TIMEOUT)),
                ("warn_within", self.warn_within.unwrap_or(MAX_TIMEOUT)),
            ];
            match times.into_iter().find(|(_, time)| !(least.timeout..=MAX_TIMEOUT).contains(time))
            {
                Some((key, _)) => Err((key, "must be from 1ms to 24h".into())),
                None => Ok(()),
            }
        }
    }
}
