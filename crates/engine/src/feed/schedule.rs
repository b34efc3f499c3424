//! When runs are due.

use std::str::FromStr;
use std::time::Duration;

use chrono::Local;
use croner::Cron;
use croner::parser::{CronParser, Year};
use segue_core::{Error, Result};

/// The clock may be set, or the machine suspended, during a longer sleep.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

/// A cron expression of five fields, or of six with the seconds first, in local time.
#[derive(Debug, Clone)]
pub struct Schedule(Box<Cron>);

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |cause: String| {
            Error::usage(format!("the schedule '{text}' {cause}"))
                .hint("write 5 fields, or 6 with the seconds first, as in '*/5 * * * *'")
        };
        let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true).build();
        let cron = parser
            .parse(text)
            .map_err(|error| refuse(format!("is no cron expression: {error}")))?;
        match cron.find_next_occurrence(&Local::now(), false) {
            Ok(_) => Ok(Self(cron.into())),
            Err(_) => Err(refuse("is never due".to_owned())),
        }
    }
}

impl Schedule {
    /// Waits for the next time that is due. Those that passed before the call are left out.
    pub async fn next(&self) -> Result<()> {
        let due = self.0.find_next_occurrence(&Local::now(), false);
        let due = due.map_err(|_| Error::failed("the schedule is never due again"))?;
        while let Ok(left) = (due - Local::now()).to_std() {
            tokio::time::sleep(left.min(LONGEST_SLEEP)).await;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_has_five_or_six_fields_and_comes_due() {
        for text in ["*/5 * * * *", "0/15 * * * * *", " 0 3 * * MON-FRI "] {
            assert!(text.parse::<Schedule>().is_ok(), "{text}");
        }
        for text in ["", "* * * *", "* * * * * * 2099", "61 * * * *", "*/0 * * * *", "0 0 30 2 *"] {
            assert!(text.parse::<Schedule>().is_err(), "{text}");
        }
    }
}
