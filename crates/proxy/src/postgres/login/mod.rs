//! From a new socket to a client with a name and a password.

mod scram;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::{io, mem};

use segue_core::{Route, TrafficType};
use segue_pgclient::{Config, Stream};
use segue_wire::Malformed;
use segue_wire::protocol::backend::{self, Authentication};
use segue_wire::protocol::{
    Greeting, HEADER_BYTES, Header, MAX_GREETING_BYTES, frontend, take_string,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use self::scram::Secret;
use super::account::Account;
use super::pipe::Pipe;
use super::{Complaint, End, code};
use crate::Options;
use crate::clients::{self, is_local};
use crate::traffic::Board;

/// The server's own limit.
const MAX_PASSWORD_BYTES: usize = 65_535;
const TLS_HANDSHAKE_RECORD: u8 = 0x16;

pub struct Door {
    tls: Option<TlsAcceptor>,
    users: HashMap<String, Secret>,
}

pub enum Arrival {
    /// Unless the account is verified, a server has yet to check its password.
    Client(Pipe, Account),
    Cancel {
        key: (i32, i32),
        connection: Pipe,
    },
}

enum Purpose {
    Session(Account),
    Cancel((i32, i32)),
}

/// Reads exactly what it needs, so that nothing sent in the clear can pass for encrypted data.
struct Visitor {
    stream: Box<dyn Stream>,
    peer: SocketAddr,
    is_encrypted: bool,
    unsent: Vec<u8>,
}

impl From<io::Error> for End {
    fn from(_: io::Error) -> Self {
        Self::Quiet
    }
}

impl Door {
    pub fn new(options: &Options) -> segue_core::Result<Self> {
        let users = clients::users(options)?.into_iter();
        let users = users.map(|(name, password)| (name, Secret::new(password))).collect();
        Ok(Self { tls: clients::acceptor(options, Some("postgresql"))?, users })
    }

    pub async fn receive(
        &self,
        socket: TcpStream,
        peer: SocketAddr,
        board: &Board,
    ) -> Option<Arrival> {
        let deadline = tokio::time::Instant::now() + clients::LOGIN_TIMEOUT;
        let mut first = [0];
        tokio::time::timeout_at(deadline, socket.peek(&mut first)).await.ok()?.ok()?;
        let mut visitor =
            Visitor { stream: Box::new(socket), peer, is_encrypted: false, unsent: Vec::new() };
        let greet = self.greet(&mut visitor, first == [TLS_HANDSHAKE_RECORD], board);
        let outcome = tokio::time::timeout_at(deadline, greet).await;

        let mut pipe = Pipe::new(visitor.stream, Vec::new());
        if !visitor.unsent.is_empty() {
            pipe.outbox.end().append(&mut visitor.unsent);
        }
        match outcome.unwrap_or_else(|_| Err(End::fatal(code::CANCELED, "the login took too long")))
        {
            Ok(Purpose::Session(account)) => return Some(Arrival::Client(pipe, account)),
            Ok(Purpose::Cancel(key)) => return Some(Arrival::Cancel { key, connection: pipe }),
            Err(End::Quiet) => {}
            Err(End::Fatal(complaint)) => {
                tracing::debug!("refused a client from {peer}: {}", complaint.message);
                complaint.encode("FATAL", pipe.outbox.end());
                pipe.finish().await;
                pipe.linger().await;
            }
        }
        None
    }

    async fn greet(
        &self,
        visitor: &mut Visitor,
        starts_with_tls: bool,
        board: &Board,
    ) -> Result<Purpose, End> {
        if let Some(acceptor) = self.tls.as_ref().filter(|_| starts_with_tls) {
            visitor.encrypt(acceptor).await?;
        }
        loop {
            match (visitor.greeting().await?, &self.tls) {
                (Greeting::Tls, Some(acceptor)) if !visitor.is_encrypted => {
                    visitor.stream.write_all(b"S").await?;
                    visitor.encrypt(acceptor).await?;
                }
                (Greeting::Tls | Greeting::Gss, _) => visitor.unsent.push(b'N'),
                (Greeting::Cancel { pid, secret }, _) => return Ok(Purpose::Cancel((pid, secret))),
                (Greeting::Startup { minor_version, mut parameters }, _) => {
                    let options = parameters.extract_if(.., |(name, _)| name.starts_with("_pq_."));
                    let options: Vec<_> = options.map(|(name, _)| name).collect();
                    if minor_version > 0 || !options.is_empty() {
                        backend::negotiate_version(&mut visitor.unsent, &options);
                    }
                    return self.identify(visitor, parameters, board).await.map(Purpose::Session);
                }
                (Greeting::OtherVersion { major, minor }, _) => {
                    let message =
                        format!("unsupported protocol {major}.{minor}: the proxy speaks 3.0");
                    return Err(End::fatal(code::NOT_SUPPORTED, message));
                }
            }
        }
    }

    async fn identify(
        &self,
        visitor: &mut Visitor,
        mut parameters: Vec<(String, String)>,
        board: &Board,
    ) -> Result<Account, End> {
        let mut take = |wanted: &str| {
            let values = parameters.extract_if(.., |(name, _)| name == wanted);
            values.last().map(|(_, value)| value).filter(|value| !value.is_empty())
        };
        let user = take("user")
            .ok_or_else(|| End::fatal(code::NOT_AUTHORIZED, "the client named no user"))?;
        let database = take("database").unwrap_or_else(|| user.clone());
        if take("replication").is_some_and(|it| !["false", "off", "no", "0"].contains(&it.as_str()))
        {
            let complaint =
                Complaint::new(code::NOT_SUPPORTED, "the proxy does not carry replication");
            return Err(complaint.hint("Connect to the server directly.").into());
        }

        let listed = self.users.get(&user);
        let password = match listed {
            Some(secret) => {
                scram::authenticate(visitor, &user, secret).await?;
                secret.password.clone()
            }
            None if visitor.is_encrypted || is_local(visitor.peer) => visitor.password().await?,
            None => {
                let message = "the proxy asks for a password only over TLS or loopback";
                let hint = "Connect with TLS, or list the user in the proxy's --users file.";
                return Err(Complaint::new(code::NOT_AUTHORIZED, message).hint(hint).into());
            }
        };
        let traffic = traffic_of(&database, &board.layout(TrafficType::Primary).route)?;
        let verified = AtomicBool::new(listed.is_some());
        Ok(Account { user, password, parameters, traffic, peer: visitor.peer, verified })
    }
}

impl Visitor {
    async fn encrypt(&mut self, acceptor: &TlsAcceptor) -> io::Result<()> {
        let clear = mem::replace(&mut self.stream, Box::new(tokio::io::empty()));
        self.stream = Box::new(acceptor.accept(clear).await?);
        self.is_encrypted = true;
        Ok(())
    }

    async fn read(&mut self, count: usize) -> io::Result<Vec<u8>> {
        self.stream.write_all(&mem::take(&mut self.unsent)).await?;
        self.stream.flush().await?;
        let mut bytes = vec![0; count];
        self.stream.read_exact(&mut bytes).await?;
        Ok(bytes)
    }

    async fn greeting(&mut self) -> Result<Greeting, End> {
        let length = self.read(4).await?.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
        if !(8..=MAX_GREETING_BYTES).contains(&length) {
            return Err(Malformed.into());
        }
        Ok(Greeting::decode(&self.read(length - 4).await?)?)
    }

    /// Sends a step of authentication, and returns the body of the answer.
    async fn challenge(&mut self, step: Authentication, data: &[u8]) -> Result<Vec<u8>, End> {
        backend::authentication(&mut self.unsent, step, data);
        match Header::peek(&self.read(HEADER_BYTES).await?)? {
            Some(Header {
                tag: frontend::PASSWORD,
                body_bytes: length @ ..=MAX_PASSWORD_BYTES,
            }) => Ok(self.read(length).await?),
            _ => Err(Malformed.into()),
        }
    }

    async fn password(&mut self) -> Result<String, End> {
        let answer = self.challenge(Authentication::Cleartext, &[]).await?;
        String::from_utf8(take_string(&mut answer.as_slice())?.to_vec()).map_err(|_| {
            End::fatal(code::WRONG_PASSWORD, "the proxy takes passwords only in UTF-8")
        })
    }
}

fn traffic_of(database: &str, route: &Route) -> Result<TrafficType, End> {
    let is_known = |name: &str| {
        let mut configs =
            route.databases.iter().flat_map(|it| Config::parse_with(&it.url, &|_| None));
        configs.any(|config| config.database() == name)
    };
    clients::traffic_of(database, is_known).ok_or_else(|| {
        let message = format!("database \"{database}\" is not served by this proxy");
        let hint =
            "Name one of the route's databases, alone or with @primary, @replica or @rdonly.";
        Complaint::new(code::UNKNOWN_DATABASE, message).hint(hint).into()
    })
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_remote_client_is_not_asked_for_its_password_in_the_clear() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        client.write_all(b"\0\0\0\x12\0\x03\0\0user\0ann\0\0").await.unwrap();
        client.shutdown().await.unwrap();

        let (socket, _) = listener.accept().await.unwrap();
        let board = Board::new(Route::to("postgres://localhost/ann".into()), None);
        let door = Door::new(&Options::default()).unwrap();
        assert!(door.receive(socket, "192.0.2.1:1".parse().unwrap(), &board).await.is_none());
        let mut answer = Vec::new();
        client.read_to_end(&mut answer).await.unwrap();
        assert_eq!(answer[0], backend::ERROR);
        assert_eq!(backend::error_field(&answer[HEADER_BYTES..], b'C'), b"28000");
    }
}
