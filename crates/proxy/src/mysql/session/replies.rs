//! Relays a server's answer, reading just enough of it to know where it ends.

use bytes::Bytes;
use segue_core::FENCED;
use segue_mysqlclient::Packets;
use segue_wire::mysql::{Done, Failure, command, is_eof, status, tag};

use super::Session;
use crate::mysql::Stop;

/// How much is gathered before it is sent on.
const BATCH_BYTES: usize = 64 << 10;

pub struct Relayed {
    /// The results that ended well.
    pub succeeded: usize,
    pub opened_cursor: bool,
}

/// The server's next packet. What is queued for the client is sent before any wait.
pub(super) async fn receive(server: &mut Packets, client: &mut Packets) -> Result<Bytes, Stop> {
    loop {
        if client.queued_bytes() < BATCH_BYTES
            && let Some(packet) = server.buffered()
        {
            return Ok(packet);
        } else if client.queued_bytes() > 0 {
            client.flush().await?;
        } else {
            server.fill().await?;
        }
    }
}

pub(super) async fn pass(server: &mut Packets, client: &mut Packets) -> Result<Bytes, Stop> {
    let packet = receive(server, client).await?;
    client.queue(&[&packet]);
    Ok(packet)
}

/// Passes rows or column definitions, and returns the EOF or ERR packet that ends them.
pub(super) async fn pass_list(server: &mut Packets, client: &mut Packets) -> Result<Bytes, Stop> {
    loop {
        let packet = pass(server, client).await?;
        if is_eof(&packet) || is_error(&packet) {
            return Ok(packet);
        }
    }
}

pub(super) fn is_error(packet: &[u8]) -> bool {
    packet.first() == Some(&tag::ERROR)
}

/// Passes the client's file for LOAD DATA LOCAL, up to the empty packet that ends it.
async fn pass_file(client: &mut Packets, server: &mut Packets) -> Result<(), Stop> {
    client.flush().await?;
    while !pass(client, server).await?.is_empty() {}
    Ok(server.flush().await?)
}

impl Session {
    /// Sends what is queued for the active link, and returns both sockets.
    pub(super) async fn sockets(&mut self) -> Result<(&mut Packets, &mut Packets), Stop> {
        let server = self.link.as_mut().ok_or(Stop::Gone)?.packets();
        server.flush().await?;
        Ok((server, &mut self.client))
    }

    /// Relays an answer of one packet, and tells whether it is good.
    pub(super) async fn relay_packet(&mut self) -> Result<bool, Stop> {
        let (server, client) = self.sockets().await?;
        let packet = pass(server, client).await?;
        client.flush().await?;
        Ok(!is_error(&packet))
    }

    pub(super) async fn relay_list(&mut self) -> Result<(), Stop> {
        let (server, client) = self.sockets().await?;
        pass_list(server, client).await?;
        Ok(client.flush().await?)
    }

    pub(super) async fn relay_results(&mut self) -> Result<Relayed, Stop> {
        let (server, client) = self.sockets().await?;
        let mut relayed = Relayed { succeeded: 0, opened_cursor: false };
        let last = loop {
            let mut packet = pass(server, client).await?;
            match packet.first() {
                Some(&(tag::OK | tag::ERROR)) => {}
                Some(&tag::LOCAL_FILE) => {
                    pass_file(client, server).await?;
                    continue;
                }
                _ => {
                    packet = pass_list(server, client).await?;
                    let flags = Done::decode(&packet).map(|done| done.status);
                    relayed.opened_cursor = flags.is_ok_and(|it| it & status::CURSOR_EXISTS != 0);
                    if flags.is_ok() && !relayed.opened_cursor {
                        packet = pass_list(server, client).await?;
                    }
                }
            }
            if is_error(&packet) {
                break Err(Failure::decode(&packet)?);
            }
            relayed.succeeded += 1;
            match Done::decode(&packet)?.status {
                flags if flags & status::MORE_RESULTS == 0 => break Ok(flags),
                _ => {}
            }
        };
        client.flush().await?;
        match last {
            Ok(flags) => self.active()?.status = flags,
            Err(failure) => {
                if failure.state == FENCED {
                    self.pass.board.freshness.doubt();
                }
                // An error does not say whether it began or ended a transaction.
                self.active()?.command(&[&[command::PING]]).await.map_err(|_| Stop::Gone)?;
            }
        }
        Ok(relayed)
    }
}
