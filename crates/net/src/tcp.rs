//! TCP connections that notice a dead peer.

use std::{io, net::SocketAddr, time::Duration};

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

/// The defaults notice a dead peer in 50 seconds, whether or not data is in flight.
#[derive(Clone, Copy, Debug)]
pub struct TcpOptions {
    pub connect_timeout: Option<Duration>,
    pub keepalives: bool,
    pub keepalive_idle: Duration,
    pub keepalive_interval: Duration,
    pub keepalive_count: u32,
    pub user_timeout: Duration,
}

impl Default for TcpOptions {
    fn default() -> Self {
        Self {
            connect_timeout: Some(Duration::from_secs(10)),
            keepalives: true,
            keepalive_idle: Duration::from_secs(20),
            keepalive_interval: Duration::from_secs(10),
            keepalive_count: 3,
            user_timeout: Duration::from_secs(50),
        }
    }
}

/// The caller applies `connect_timeout`, which also covers the login.
pub async fn open_tcp(address: SocketAddr, options: &TcpOptions) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    if options.keepalives {
        let keepalive = TcpKeepalive::new()
            .with_time(options.keepalive_idle)
            .with_interval(options.keepalive_interval)
            .with_retries(options.keepalive_count);
        SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
    }
    #[cfg(target_os = "linux")]
    SockRef::from(&stream).set_tcp_user_timeout(Some(options.user_timeout))?;
    Ok(stream)
}
