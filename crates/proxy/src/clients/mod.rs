//! What meeting a client takes in any protocol.

mod protocol;
mod tls;
mod users;

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use ring::rand::{SecureRandom, SystemRandom};
use segue_core::{Result, TrafficType};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

pub use self::protocol::Protocol;
use self::users::Users;
use crate::Options;

pub const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);
/// Finds clients that vanished, whose transactions would otherwise stay open.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);

/// Puts an accepted socket on this thread's poller.
pub fn adopt(socket: std::net::TcpStream) -> io::Result<TcpStream> {
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE_IDLE).with_interval(KEEPALIVE_INTERVAL);
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
    TcpStream::from_std(socket)
}

pub fn acceptor(options: &Options, application: Option<&str>) -> Result<Option<TlsAcceptor>> {
    options.tls.as_ref().map(|(chain, key)| tls::acceptor(chain, key, application)).transpose()
}

/// The listed users' passwords, by name.
pub fn users(options: &Options) -> Result<HashMap<String, String>> {
    Ok(options.users.as_deref().map(Users::read).transpose()?.unwrap_or_default().0)
}

pub fn is_local(peer: SocketAddr) -> bool {
    peer.ip().to_canonical().is_loopback()
}

/// The suffix picks the traffic type, and the name picks nothing but must be known.
pub fn traffic_of(database: &str, is_known: impl Fn(&str) -> bool) -> Option<TrafficType> {
    if is_known(database) {
        return Some(TrafficType::Primary);
    }
    database.rsplit_once('@').filter(|(name, _)| is_known(name))?.1.parse().ok()
}

pub fn random<const BYTES: usize>() -> Option<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    SystemRandom::new().fill(&mut bytes).ok().map(|()| bytes)
}
