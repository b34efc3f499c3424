//! Loopback ports that stay ours while their server is down.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

/// Below the range that the kernel hands to outgoing connections and to `bind(0)`.
const PORTS: Range<u16> = 15_000..32_000;

/// The UDP port of the same number is the lock: all test processes see it, and it dies with ours.
pub(crate) struct Port {
    pub(crate) number: u16,
    _lock: UdpSocket,
}

impl Port {
    pub(crate) fn reserve() -> Self {
        let try_reserve = |number| {
            let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _lock: lock })
        };
        (0..1000).find_map(|_| try_reserve(fastrand::u16(PORTS))).expect("a free loopback port")
    }
}
