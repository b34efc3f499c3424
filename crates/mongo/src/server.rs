//! What kind of server a URL leads to.

use bson::{Bson, Timestamp, doc};
use segue_core::Position;

use crate::Mongo;
use crate::error::Outcome;

pub struct Server {
    /// 17 is MongoDB 6.0, 21 is 7.0 and 25 is 8.0.
    pub wire_version: i32,
    /// `None` for a standalone server, which has no transactions, snapshots or change streams.
    pub replica_set: Option<String>,
    pub is_sharded: bool,
}

impl Mongo {
    pub(crate) async fn server(&self) -> Outcome<&Server> {
        let ask = || async {
            let hello = self.run_admin(doc! { "isMaster": 1 }).await?;
            Ok(Server {
                wire_version: hello.get_i32("maxWireVersion")?,
                replica_set: hello.get_str("setName").ok().map(str::to_owned),
                is_sharded: hello.get_str("msg").is_ok_and(|it| it == "isdbgrid"),
            })
        };
        self.clients.server.get_or_try_init(ask).await
    }
}

pub fn position(time: Timestamp) -> Position {
    Position(u64::from(time.time) << 32 | u64::from(time.increment))
}

pub fn cluster_time(position: Position) -> Timestamp {
    Timestamp { time: (position.0 >> 32) as u32, increment: position.0 as u32 }
}

/// Servers choose the type of a number by its size.
pub fn whole_number(value: &Bson) -> Option<i64> {
    match *value {
        Bson::Int32(number) => Some(number.into()),
        Bson::Int64(number) => Some(number),
        Bson::Double(number) => Some(number as i64),
        _ => None,
    }
}
