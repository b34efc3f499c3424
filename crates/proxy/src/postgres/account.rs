//! Who a client is, and logging in to servers as that client.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use segue_core::{DatabaseId, TrafficType};
use segue_pgclient::{Admission, Config, Connection, Detached, Error};

use super::{Complaint, code};
use crate::clients::{Protocol, is_local};
use crate::traffic::Layout;

pub struct Account {
    pub user: String,
    pub password: String,
    /// The client's startup parameters, without the user and the database.
    pub parameters: Vec<(String, String)>,
    pub traffic: TrafficType,
    pub peer: SocketAddr,
    /// Whether a server or the users file has checked the password.
    pub verified: AtomicBool,
}

impl Account {
    pub fn application(&self) -> &str {
        let named = self.parameters.iter().find(|(name, _)| name == "application_name");
        named.map_or("", |(_, value)| value)
    }

    pub fn describe(&self, application: &str) -> String {
        match application {
            "" => format!("user {} from {}", self.user, self.peer),
            _ => format!("user {} from {} (application {application})", self.user, self.peer),
        }
    }

    /// Logs in to the first of the database's servers that answers. `turn` spreads the load.
    pub async fn connect(
        &self,
        layout: &Layout,
        database: DatabaseId,
        turn: u64,
    ) -> Result<(String, Detached), Complaint> {
        let servers = layout.servers_in_turn(database, turn);
        let mut index = 0;
        loop {
            match self.log_in(servers[index]).await {
                Err(_) if index + 1 < servers.len() => index += 1,
                outcome => {
                    return outcome.map(|connection| (servers[index].to_owned(), connection));
                }
            }
        }
    }

    pub async fn log_in(&self, url: &str) -> Result<Detached, Complaint> {
        if let Some(reason) = Protocol::Postgres.cannot_reach(url) {
            return Err(Complaint::new(code::NOT_SUPPORTED, reason));
        }
        let config = Config::on_behalf_of(url, &self.user, &self.password).map_err(explain)?;
        let mut startup: Vec<_> =
            self.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        if self.traffic != TrafficType::Primary {
            startup.retain(|(name, _)| !name.eq_ignore_ascii_case("default_transaction_read_only"));
            // This outranks `options`, and is also what `RESET` goes back to.
            startup.push(("default_transaction_read_only", "on"));
        }
        let connection = Connection::connect(&config, &startup).await.map_err(explain)?.detach();
        if connection.admission == Admission::Password {
            self.verified.store(true, Relaxed);
        }
        if self.verified.load(Relaxed) || could_log_in_directly(self.peer, connection.admission) {
            return Ok(connection);
        }
        let message = format!("the server did not check the password of user \"{}\"", self.user);
        Err(Complaint::new(code::NOT_AUTHORIZED, message)
            .hint("Make pg_hba.conf ask the proxy for a password, or list the user in the proxy's --users file."))
    }
}

/// A client on this host shares the proxy's address, but not its identity on a Unix socket.
fn could_log_in_directly(peer: SocketAddr, admission: Admission) -> bool {
    admission == Admission::Address && is_local(peer)
}

fn explain(error: Error) -> Complaint {
    match error {
        Error::Server(error) => {
            Complaint { code: error.code, message: error.message, hint: error.hint }
        }
        Error::Auth(reason) => {
            tracing::debug!("a client cannot log in: {reason}");
            let message = "the server needs a password, or a method that the proxy cannot use";
            Complaint::new(code::WRONG_PASSWORD, message)
        }
        error => Complaint::new(
            code::CONNECTION_FAILURE,
            format!("the proxy cannot reach the server: {error}"),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trust_in_the_proxy_reaches_only_clients_on_its_own_host() {
        let admits =
            |peer: &str, admission| could_log_in_directly(peer.parse().unwrap(), admission);
        assert!(admits("127.0.0.1:1", Admission::Address));
        assert!(admits("[::ffff:127.0.0.1]:1", Admission::Address));
        assert!(!admits("192.0.2.1:1", Admission::Address));
        assert!(!admits("127.0.0.1:1", Admission::LocalSocket));
    }
}
