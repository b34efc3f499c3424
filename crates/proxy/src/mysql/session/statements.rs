//! Prepared statements. Clients know them by the proxy's ids, and each server prepares one when it
//! first has to run it.

use std::mem;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use segue_mysqlclient::Packets;
use segue_wire::Malformed;
use segue_wire::mysql::{Done, Execute, Failure, Prepared, command, status};

use super::Session;
use super::replies::{is_error, pass, pass_list, receive};
use crate::mysql::Stop;
use crate::sql::mysql::Effects;

/// The command and the statement's id.
const PREFIX_BYTES: usize = 5;

pub struct Statement {
    source: Arc<(Vec<u8>, Effects)>,
    parameters: usize,
    /// As the client last sent them. A new server has not heard them.
    types: Vec<u8>,
    /// The parameter's number and the data of each piece. They wait, since the server is not
    /// chosen yet.
    long_data: Vec<Bytes>,
    long_data_bytes: usize,
}

impl Session {
    pub(super) async fn prepare(&mut self, text: &[u8]) -> Result<(), Stop> {
        let sql = self.sql(text);
        let effects = Effects::of(sql);
        // Preparing binds no transaction.
        let used = self.used;
        self.place(sql, &effects).await?;
        if self.pass.layout.has_scopes() {
            self.used = used;
        }
        let (first, prepared) = self.send_prepare(text).await?;
        self.last_statement_id = self.last_statement_id.wrapping_add(1);
        let id = self.last_statement_id;
        self.active()?.prepared.insert(id, prepared.id);
        let (server, client) = self.sockets().await?;
        client.queue(&[&first[..1], &id.to_le_bytes(), &first[PREFIX_BYTES..]]);
        for _ in 0..prepared.remaining_packets() {
            pass(server, client).await?;
        }
        let (source, parameters) = (Arc::new((text.to_vec(), effects)), prepared.parameters.into());
        let (types, long_data) = Default::default();
        self.statements
            .insert(id, Statement { source, parameters, types, long_data, long_data_bytes: 0 });
        Ok(self.client.flush().await?)
    }

    pub(super) async fn execute(&mut self, mut body: &[u8]) -> Result<(), Stop> {
        let id = take_id(&mut body)?;
        let statement = self.statements.get_mut(&id).ok_or_else(|| unknown(id))?;
        let execute = Execute::decode(body, statement.parameters)?;
        if let Some(types) = execute.types {
            types.clone_into(&mut statement.types);
        }
        let long_data = mem::take(&mut statement.long_data);
        if mem::take(&mut statement.long_data_bytes) > Packets::MAX_BYTES {
            return Err(Stop::Refused(Failure::new(1105, "HY000", "the long data exceeds 1 GiB")));
        }
        let source = statement.source.clone();
        let (text, effects) = &*source;
        self.place(self.sql(text), effects).await?;
        if effects.recalls && self.portable.recalled.is_some() {
            return Err(Stop::unsupported(
                "a switch has come between this statement and the one that it asks about",
            ));
        }
        let own = match self.active()?.prepared.get(&id) {
            Some(&own) => own,
            None => Box::pin(self.prepare_again(id, text)).await?,
        };
        self.forget_cursor(id);

        let (own, statement) = (own.to_le_bytes(), &self.statements[&id]);
        let server = self.link.as_mut().ok_or(Stop::Gone)?.packets();
        for piece in long_data {
            server.queue_command(&[&[command::SEND_LONG_DATA], &own, &piece]);
            server.flush().await?;
        }
        let has_types = [u8::from(!statement.types.is_empty())];
        let has_types = &has_types[..statement.parameters.min(1)];
        let Execute { head, values, .. } = execute;
        server.queue_command(&[
            &[command::EXECUTE],
            &own,
            head,
            has_types,
            &statement.types,
            values,
        ]);
        if self.relay_statement(text, effects).await?.opened_cursor {
            self.active()?.cursors.insert(id);
        }
        Ok(())
    }

    pub(super) fn keep_long_data(&mut self, request: &Bytes) -> Result<(), Stop> {
        if let Some(statement) = self.statements.get_mut(&take_id(&mut &request[1..])?) {
            statement.long_data_bytes += request.len() + size_of::<Bytes>();
            if statement.long_data_bytes <= Packets::MAX_BYTES {
                statement.long_data.push(request.slice(PREFIX_BYTES..));
            }
        }
        Ok(())
    }

    pub(super) async fn fetch(&mut self, mut body: &[u8]) -> Result<(), Stop> {
        let id = take_id(&mut body)?;
        let link = self.link.iter_mut().chain(&mut self.parked).find(|it| it.cursors.contains(&id));
        let message = || format!("The statement ({id}) has no open cursor.");
        let link = link.ok_or_else(|| Stop::Refused(Failure::new(1421, "HY000", message())))?;
        let own = link.prepared[&id].to_le_bytes();
        link.packets().queue_command(&[&[command::FETCH], &own, body]);
        link.packets().flush().await?;
        let last = pass_list(link.packets(), &mut self.client).await?;
        if !Done::decode(&last).is_ok_and(|done| done.status & status::LAST_ROW_SENT == 0) {
            self.forget_cursor(id);
        }
        Ok(self.client.flush().await?)
    }

    pub(super) async fn reset_statement(&mut self, mut body: &[u8]) -> Result<(), Stop> {
        let id = take_id(&mut body)?;
        let statement = self.statements.get_mut(&id).ok_or_else(|| unknown(id))?;
        (statement.long_data, statement.long_data_bytes) = Default::default();
        for link in self.link.iter_mut().chain(&mut self.parked) {
            if link.cursors.contains(&id) {
                let own = link.prepared[&id].to_le_bytes();
                link.command(&[&[command::RESET], &own]).await?;
            }
        }
        self.forget_cursor(id);
        self.send_done().await
    }

    pub(super) async fn close_statement(&mut self, mut body: &[u8]) -> Result<(), Stop> {
        let id = take_id(&mut body)?;
        self.statements.remove(&id);
        for link in self.link.iter_mut().chain(&mut self.parked) {
            link.close_statement(id).await;
        }
        self.drop_old_links();
        Ok(())
    }

    fn forget_cursor(&mut self, id: u32) {
        self.link.iter_mut().chain(&mut self.parked).for_each(|link| _ = link.cursors.remove(&id));
        self.drop_old_links();
    }

    /// Returns the answer's first packet.
    async fn send_prepare(&mut self, text: &[u8]) -> Result<(Bytes, Prepared), Stop> {
        let text = self.localised(self.sql(text));
        self.active()?.packets().queue_command(&[&[command::PREPARE], &text]);
        let (server, client) = self.sockets().await?;
        let first = receive(server, client).await?;
        if is_error(&first) {
            return Err(Stop::Refused(Failure::decode(&first)?));
        }
        let prepared = Prepared::decode(&first)?;
        Ok((first, prepared))
    }

    async fn prepare_again(&mut self, id: u32, text: &[u8]) -> Result<u32, Stop> {
        let (_, prepared) = self.send_prepare(text).await?;
        let link = self.active()?;
        for _ in 0..prepared.remaining_packets() {
            link.packets().read().await?;
        }
        link.prepared.insert(id, prepared.id);
        Ok(prepared.id)
    }
}

fn take_id(body: &mut &[u8]) -> Result<u32, Malformed> {
    Ok(body.try_get_u32_le()?)
}

fn unknown(id: u32) -> Stop {
    Stop::Refused(Failure::new(1243, "HY000", format!("Unknown prepared statement handler ({id})")))
}
