//! From a new socket to a client with a name and a password.
//!
//! A scramble proves a password to one server, once. To log in again after a switch, the proxy
//! needs the password itself: from the users file, or from a full `caching_sha2_password` login.

use std::collections::HashMap;
use std::mem;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use segue_core::{Route, TrafficType};
use segue_mysqlclient::password::{
    CACHING_SHA2, FAST_LOGIN, FULL_LOGIN, NATIVE, REQUEST_KEY, scramble,
};
use segue_mysqlclient::{Config, Connection, Dialogue, Packets};
use segue_wire::mysql::{AuthSwitch, Greeting, Login, capability, status, tag};
use subtle::ConstantTimeEq;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use tokio_rustls::TlsAcceptor;

use super::account::Account;
use super::names::Names;
use super::{Stop, key::Key};
use crate::clients::{self, LOGIN_TIMEOUT, Protocol, is_local};
use crate::traffic::Board;
use crate::{Options, lock};

/// What a client may ask for, and its servers are then asked for.
const PASSED_ON: u32 = capability::FOUND_ROWS
    | capability::LOCAL_FILES
    | capability::IGNORE_SPACE
    | capability::INTERACTIVE
    | capability::MULTI_STATEMENTS
    | capability::MULTI_RESULTS
    | capability::PS_MULTI_RESULTS;
const OFFERED: u32 =
    capability::BASE | capability::CONNECT_WITH_DB | capability::CONNECT_ATTRS | PASSED_ON;

pub struct Door {
    tls: Option<TlsAcceptor>,
    users: HashMap<String, String>,
    /// The last password that a server has accepted for each user. It spares the full login.
    accepted: Mutex<HashMap<String, Vec<u8>>>,
    /// By server. Drivers adapt to the version, so they are told the real one.
    greetings: Mutex<HashMap<String, Greeting>>,
    key: OnceCell<Option<Arc<Key>>>,
}

struct Visitor {
    packets: Packets,
    peer: SocketAddr,
    nonce: [u8; 20],
    is_encrypted: bool,
}

impl Door {
    pub fn new(options: &Options) -> segue_core::Result<Self> {
        Ok(Self {
            tls: clients::acceptor(options, None)?,
            users: clients::users(options)?,
            accepted: Mutex::default(),
            greetings: Mutex::default(),
            key: OnceCell::new(),
        })
    }

    /// The client has yet to hear whether a server accepts it.
    pub async fn receive(
        &self,
        socket: TcpStream,
        peer: SocketAddr,
        id: u32,
        board: &Board,
    ) -> Option<(Packets, Account)> {
        // Some clients take the nonce for text.
        let nonce = clients::random::<20>()?.map(|byte| b'!' + byte % 94);
        let mut visitor =
            Visitor { packets: Packets::new(Box::new(socket)), peer, nonce, is_encrypted: false };
        let route = board.layout(TrafficType::Primary).route.clone();
        match tokio::time::timeout(LOGIN_TIMEOUT, self.identify(&mut visitor, id, &route))
            .await
            .ok()?
        {
            Ok(account) => return Some((visitor.packets, account)),
            Err(Stop::Gone) => {}
            Err(Stop::Refused(failure) | Stop::Fatal(failure)) => {
                tracing::debug!("refused a client from {peer}: {}", failure.message);
                let _ = visitor.packets.send(&failure.encode()).await;
            }
        }
        None
    }

    /// Learns from a login that `server` has accepted.
    pub fn remember(&self, account: &Account, server: &str, greeting: &Greeting) {
        lock(&self.accepted).insert(account.user.clone(), account.password.clone());
        lock(&self.greetings).insert(server.to_owned(), greeting.clone());
    }

    async fn identify(
        &self,
        visitor: &mut Visitor,
        id: u32,
        route: &Route,
    ) -> Result<Account, Stop> {
        let greeting = Greeting {
            connection_id: id,
            nonce: visitor.nonce,
            capabilities: OFFERED | if self.tls.is_some() { capability::SSL } else { 0 },
            status: status::AUTOCOMMIT,
            ..self.greeting(route).await?
        };
        let mut packet = visitor.ask(&greeting.encode()).await?;
        if let (Some(acceptor), Login::TLS_REQUEST_BYTES) = (&self.tls, packet.len()) {
            visitor.encrypt(acceptor).await?;
            packet = visitor.packets.read_alone().await?.into();
        }
        let login = Login::decode(&packet)?;
        let password = self.password(visitor, &login).await?;
        let (selected, traffic) = Names::of(route).select(&login.database).map_err(Stop::Fatal)?;
        let Login { user, capabilities, collation, attributes, .. } = login;
        let dialogue = Dialogue { capabilities: capabilities & PASSED_ON, collation, attributes };
        let is_listed = self.users.contains_key(&user);
        Ok(Account { user, password, dialogue, selected, traffic, peer: visitor.peer, is_listed })
    }

    async fn greeting(&self, route: &Route) -> Result<Greeting, Stop> {
        let primary = &route.databases[route.rest.primary].url;
        let mut urls = [primary].into_iter().chain(route.databases.iter().map(|it| &it.url));
        let url = urls.find(|url| Protocol::MySql.cannot_reach(url).is_none()).unwrap_or(primary);
        let known = lock(&self.greetings).get(url).cloned();
        let mut greeting = match known {
            Some(greeting) => greeting,
            None => match Connection::greeting_of(&Config::parse_with(url, &|_| None)?).await {
                Ok(greeting) => {
                    lock(&self.greetings).entry(url.clone()).or_insert(greeting).clone()
                }
                Err(error) => {
                    return Err(Protocol::MySql
                        .cannot_reach(primary)
                        .map_or(error.into(), Stop::unsupported));
                }
            },
        };
        if greeting.plugin != CACHING_SHA2 {
            greeting.plugin = NATIVE.into();
        }
        Ok(greeting)
    }

    async fn password(&self, visitor: &mut Visitor, login: &Login) -> Result<Vec<u8>, Stop> {
        let (user, listed) = (&login.user, self.users.get(&login.user));
        let offered = if login.plugin.is_empty() { NATIVE } else { &login.plugin };
        let plugin =
            if listed.is_some() && offered != CACHING_SHA2 { NATIVE } else { CACHING_SHA2 };
        // A client that did not follow the greeting's plugin may have sent no proof yet.
        let mut proof = login.proof.clone();
        if plugin != offered || proof.is_empty() {
            let switch = AuthSwitch { plugin: plugin.into(), nonce: visitor.nonce.into() };
            proof = visitor.ask(&switch.encode()).await?;
        }
        let known = listed
            .map(|it| it.clone().into_bytes())
            .or_else(|| lock(&self.accepted).get(user).cloned());
        let proves = |password: &Vec<u8>| {
            let expected = scramble(plugin, password, &visitor.nonce).unwrap_or_default();
            !expected.is_empty() && bool::from(expected.ct_eq(&proof))
        };
        if let Some(password) = known.filter(proves) {
            if plugin == CACHING_SHA2 {
                visitor.packets.queue(&[&[tag::MORE_AUTH, FAST_LOGIN]]);
            }
            return Ok(password);
        }
        let password = match (listed, proof.len()) {
            (Some(_), _) => None,
            (None, 0 | 1) => Some(Vec::new()),
            (None, _) => self.full_login(visitor).await?,
        };
        // Without a password, the server would admit the proxy's address and not the client.
        (password.filter(|it| !it.is_empty() || is_local(visitor.peer)))
            .ok_or_else(|| Stop::denied(format!("Access denied for user '{user}'")))
    }

    async fn full_login(&self, visitor: &mut Visitor) -> Result<Option<Vec<u8>>, Stop> {
        // Nothing vouches for the RSA key, so it protects only a link that nobody can step into.
        if !visitor.is_encrypted && !is_local(visitor.peer) {
            return Err(Stop::denied(
                "the proxy asks for a password only over TLS or loopback; connect with TLS, or \
                 list the user in the proxy's --users file",
            ));
        }
        let mut answer = visitor.ask(&[tag::MORE_AUTH, FULL_LOGIN]).await?;
        if answer == [REQUEST_KEY] {
            let generate = || async { spawn_blocking(Key::generate).await.ok()?.map(Arc::new) };
            let key = self.key.get_or_init(generate).await.clone();
            let key =
                key.ok_or_else(|| Stop::denied("the proxy has no RSA key; connect with TLS"))?;
            let encrypted =
                visitor.ask(&[&[tag::MORE_AUTH], key.public_pem.as_bytes()].concat()).await?;
            let nonce = visitor.nonce;
            let decrypted = spawn_blocking(move || key.decrypt(&encrypted, &nonce)).await;
            answer = decrypted.ok().flatten().unwrap_or_default();
        }
        Ok((answer.pop() == Some(0)).then_some(answer))
    }
}

impl Visitor {
    async fn ask(&mut self, packet: &[u8]) -> Result<Vec<u8>, Stop> {
        self.packets.send(packet).await?;
        Ok(self.packets.read_alone().await?.into())
    }

    async fn encrypt(&mut self, acceptor: &TlsAcceptor) -> Result<(), Stop> {
        let clear = mem::replace(&mut self.packets, Packets::new(Box::new(tokio::io::empty())));
        self.packets = Packets::new(Box::new(acceptor.accept(clear.into_parts().0).await?));
        self.is_encrypted = true;
        Ok(())
    }
}
