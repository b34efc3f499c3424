use std::time::{Duration, Instant};

use segue_core::{Error, Result};
use tokio::sync::{Mutex, Notify};

use super::{changed_objects, needs_copy};
use crate::pair::list_tables;
use crate::state::{self, Baseline, CleanStamp, Record, TableRecord};
use crate::term::Term;

const INTERVAL: Duration = Duration::from_secs(1);
/// A source whose catalog changes all the time is compared for at most a tenth of the time.
const REST_PER_COMPARISON: u32 = 9;

/// Notices changes on the writable side. Deciding what to do is left to the next term.
pub struct SchemaWatch {
    term: Term,
    records: Vec<TableRecord>,
    stamps: Mutex<Stamps>,
    changed: Notify,
}

#[derive(Default)]
struct Stamps {
    clean: Option<String>,
    /// Objects other than tables have changed, which does not disturb a first load.
    tolerated: Option<String>,
    strict: bool,
}

impl SchemaWatch {
    pub async fn new(term: &Term, records: Vec<TableRecord>, built: bool) -> Result<Self> {
        let clean = state::one::<CleanStamp>(&*term.to.database).await?.map(|stamp| stamp.0);
        let stamps = Mutex::new(Stamps { clean, tolerated: None, strict: built });
        Ok(Self { term: term.clone(), records, stamps, changed: Notify::new() })
    }

    pub async fn end_tolerance(&self) {
        let mut stamps = self.stamps.lock().await;
        (stamps.strict, stamps.tolerated) = (true, None);
    }

    /// Returns once there is a change, or an error.
    pub async fn run(&self) -> Error {
        let mut rest = INTERVAL;
        loop {
            tokio::select! {
                () = tokio::time::sleep(rest) => {}
                () = self.changed.notified() => return self.change_error(),
            }
            let began = Instant::now();
            if let Err(error) = self.check().await {
                return error;
            }
            rest = INTERVAL.max(began.elapsed() * REST_PER_COMPARISON);
        }
    }

    /// Returns the current stamp if nothing has changed. Otherwise also ends [`Self::run`].
    pub async fn check(&self) -> Result<String> {
        let mut stamps = self.stamps.lock().await;
        let stamp = self.term.from.database.stamp().await?;
        if [&stamps.clean, &stamps.tolerated].iter().any(|known| known.as_ref() == Some(&stamp)) {
            return Ok(stamp);
        }
        let (tables_hold, objects_hold) =
            tokio::try_join!(self.tables_hold(), self.objects_hold())?;
        if tables_hold && objects_hold {
            let mut writer = self.term.to.writer().await?;
            CleanStamp(stamp.clone()).put(&mut *writer);
            writer.commit().await?;
            stamps.clean = Some(stamp.clone());
        } else if tables_hold && !stamps.strict {
            stamps.tolerated = Some(stamp.clone());
        } else {
            self.changed.notify_one();
            return Err(self.change_error());
        }
        Ok(stamp)
    }

    fn change_error(&self) -> Error {
        Error::transient(format!("the schema on the {} has changed", self.term.from.role))
    }

    async fn tables_hold(&self) -> Result<bool> {
        let from = &self.term.from;
        let mut current = list_tables(from).await?;
        let unchanged = |record: &TableRecord| {
            current.remove(&record.name).filter(|table| !needs_copy(record, table))
        };
        let Some(tables) = self.records.iter().map(unchanged).collect::<Option<Vec<_>>>() else {
            return Ok(false);
        };
        // Enabling or disabling a table's triggers reaches the fence too.
        from.fence()?.enclose(from.epoch, &tables).await?;
        Ok(from.capture()?.unpublished(&tables).await?.is_empty())
    }

    async fn objects_hold(&self) -> Result<bool> {
        let (baseline, now) = tokio::try_join!(
            state::one::<Baseline>(&*self.term.to.database),
            self.term.from.database.definitions()
        )?;
        Ok(baseline.is_some_and(|baseline| changed_objects(&baseline.writable, &now).is_empty()))
    }
}
