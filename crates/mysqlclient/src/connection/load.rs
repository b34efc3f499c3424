//! LOAD DATA LOCAL from memory. The file that the statement or the server names is never opened.

use super::{Connection, Phase, query::Head};
use crate::{Error, Outcome, Result};

/// Below any `max_allowed_packet` in use.
const PACKET_BYTES: usize = 256 << 10;

impl Connection {
    /// Runs `sql` up to its LOAD DATA LOCAL statement.
    pub async fn load_begin(&mut self, sql: impl AsRef<[u8]>) -> Result<()> {
        self.send_query(sql.as_ref()).await?;
        while !self.is_ready() {
            match self.read_head().await? {
                Head::Done(_) => {}
                Head::Rows(_) => break,
                Head::FileWanted => {
                    self.phase = Phase::Loading;
                    return Ok(());
                }
            }
        }
        Err(Error::Protocol("the server did not ask for the data to load".into()))
    }

    /// The bytes may end anywhere in a row.
    pub async fn load_write(&mut self, bytes: &[u8]) -> Result<()> {
        self.leave(Phase::Loading)?;
        for packet in bytes.chunks(PACKET_BYTES) {
            self.packets.queue(&[packet]);
            self.flush().await?;
        }
        self.phase = Phase::Loading;
        Ok(())
    }

    /// The outcome of the LOAD DATA. With LOCAL, bad values and duplicate keys are only warnings.
    pub async fn load_finish(&mut self) -> Result<Outcome> {
        self.leave(Phase::Loading)?;
        self.packets.queue(&[]);
        self.flush().await?;
        Ok(self.remaining_outcomes().await?.into_iter().next().unwrap_or_default())
    }
}
