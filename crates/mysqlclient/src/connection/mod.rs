//! A session, and the commands that it answers packet by packet.

mod load;
mod query;

use std::{io, time::Duration};

use bytes::Bytes;
use segue_net::TcpOptions;
use segue_wire::mysql::{Greeting, command, status, tag};
use tokio::time::timeout;

use crate::{Config, Dialogue, Error, Packets, Result, login};

/// How long to look for the server's reason after it has hung up on a write.
const LAST_WORDS_WAIT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Ready,
    /// In the middle of an exchange. A call that is cancelled, or loses the socket, leaves this.
    Busy,
    Rows {
        columns: usize,
    },
    Loading,
}

pub struct Connection {
    packets: Packets,
    greeting: Greeting,
    phase: Phase,
    status: u16,
    /// The statements of the current request that have ended well.
    succeeded: usize,
}

impl Connection {
    /// Logs in with utf8mb4, multiple statements and LOAD DATA LOCAL.
    pub async fn connect(config: &Config) -> Result<Self> {
        Self::connect_with(config, &Dialogue::default()).await
    }

    pub async fn connect_with(config: &Config, dialogue: &Dialogue) -> Result<Self> {
        let (packets, greeting) = in_time(config, login::log_in(config, dialogue)).await?;
        Ok(Self { packets, status: greeting.status, greeting, phase: Phase::Ready, succeeded: 0 })
    }

    /// What the server says to any client, without logging in.
    pub async fn greeting_of(config: &Config) -> Result<Greeting> {
        Ok(in_time(config, login::greet(config)).await?.1)
    }

    /// What `CONNECTION_ID()` returns.
    pub fn id(&self) -> u32 {
        self.greeting.connection_id
    }

    pub fn is_mariadb(&self) -> bool {
        self.greeting.version.contains("MariaDB")
    }

    pub fn version(&self) -> (u32, u32, u32) {
        // MariaDB puts a false version first, for old replicas.
        let text = &self.greeting.version;
        let text = text.strip_prefix("5.5.5-").unwrap_or(text);
        let mut numbers = text.split(|it: char| !it.is_ascii_digit()).map(str::parse);
        let mut next = || numbers.next().and_then(|number| number.ok()).unwrap_or(0);
        (next(), next(), next())
    }

    pub fn greeting(&self) -> &Greeting {
        &self.greeting
    }

    /// Whether another user could take over: no transaction, and no exchange under way.
    pub fn is_idle(&self) -> bool {
        self.is_ready() && self.status & status::IN_TRANSACTION == 0
    }

    /// Whether a statement can be sent, if only a ROLLBACK.
    pub fn is_ready(&self) -> bool {
        self.phase == Phase::Ready
    }

    /// The status flags of the last reply.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// For speaking the protocol directly. The caller must finish each exchange that it starts.
    pub fn packets(&mut self) -> &mut Packets {
        &mut self.packets
    }

    /// Sends a command byte and its arguments. From then on the session only yields packets.
    pub async fn send_command(&mut self, command: &[u8]) -> Result<()> {
        self.request(&[command]).await
    }

    /// The next packet, with its first byte; an ERR packet is an error. Cancel safe.
    pub async fn read_packet(&mut self) -> Result<Bytes> {
        let packet = self.packets.read().await?;
        unless_error(packet)
    }

    /// Like [`Connection::read_packet`], if the packet has already arrived.
    pub fn buffered_packet(&mut self) -> Result<Option<Bytes>> {
        self.packets.buffered().map(unless_error).transpose()
    }

    /// Says goodbye, so that the server logs no aborted connection.
    pub async fn close(mut self) {
        let _ = self.request(&[&[command::QUIT]]).await;
    }

    async fn request(&mut self, parts: &[&[u8]]) -> Result<()> {
        self.leave(Phase::Ready)?;
        self.succeeded = 0;
        self.packets.queue_command(parts);
        self.flush().await
    }

    fn leave(&mut self, expected: Phase) -> Result<()> {
        if self.phase != expected {
            return Err(io::Error::other("the connection was left in mid-statement").into());
        }
        self.phase = Phase::Busy;
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        let Err(error) = self.packets.flush().await else { return Ok(()) };
        match timeout(LAST_WORDS_WAIT, self.read_packet()).await {
            Ok(Err(reason @ Error::Server { .. })) => Err(reason),
            _ => Err(error.into()),
        }
    }

    /// Takes in an ERR packet, which ends the exchange.
    fn fail(&mut self, packet: &[u8]) -> Error {
        let error = Error::server(packet, self.succeeded);
        if !error.ends_session() {
            self.phase = Phase::Ready;
        }
        // The packet has no status, and the statement may have opened a transaction.
        if self.status & status::AUTOCOMMIT == 0 {
            self.status |= status::IN_TRANSACTION;
        }
        error
    }
}

fn unless_error(packet: Bytes) -> Result<Bytes> {
    if packet.first() == Some(&tag::ERROR) { Err(Error::server(&packet, 0)) } else { Ok(packet) }
}

async fn in_time<T>(config: &Config, login: impl Future<Output = Result<T>>) -> Result<T> {
    let limit = TcpOptions::default().connect_timeout.unwrap_or(Duration::MAX);
    timeout(limit, login).await.map_err(|_| {
        let reason = format!("{} did not answer in time", config.address());
        io::Error::new(io::ErrorKind::TimedOut, reason)
    })?
}
