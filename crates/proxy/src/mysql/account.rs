//! Who a client is, and logging in to servers as that client.

use std::net::SocketAddr;

use segue_core::TrafficType;
use segue_mysqlclient::{Config, Connection, Dialogue};

use super::Stop;
use super::names::Selected;
use crate::clients::Protocol;

pub struct Account {
    pub user: String,
    pub password: Vec<u8>,
    pub dialogue: Dialogue,
    /// What it selected when it logged in.
    pub selected: Selected,
    pub traffic: TrafficType,
    pub peer: SocketAddr,
    /// Whether the users file has checked the password.
    pub is_listed: bool,
}

impl Account {
    /// Returns the connection, and the name that the route's database has there.
    pub async fn log_in(&self, url: &str) -> Result<(Connection, String), Stop> {
        if let Some(reason) = Protocol::MySql.cannot_reach(url) {
            return Err(Stop::unsupported(reason));
        }
        let config = Config::on_behalf_of(url, &self.user, &self.password)?;
        // Over a socket the server may judge the proxy's process, and never look at the password.
        if config.uses_socket() && !self.is_listed {
            return Err(Stop::denied(
                "the proxy reaches the server by a Unix socket, so it admits only the users in \
                 its --users file",
            ));
        }
        let routed = config.database().unwrap_or_default();
        let config = config.with_database(self.selected.name(routed));
        Ok((Connection::connect_with(&config, &self.dialogue).await?, routed.to_owned()))
    }
}
