//! A client that writes the protocol by hand, and so can pipeline, stall or talk nonsense.

use std::io::{Read, Write};
use std::net::TcpStream;

use segue_testkit::{DEADLINE, Role};

use super::Proxy;

pub struct Raw(TcpStream);

pub fn message(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

pub fn query(sql: &str) -> Vec<u8> {
    message(b'Q', format!("{sql}\0").as_bytes())
}

/// Parse, Bind and Execute, with no Sync.
pub fn extended(sql: &str) -> Vec<u8> {
    let parse = message(b'P', format!("\0{sql}\0\0\0").as_bytes());
    [parse, message(b'B', &[0; 8]), message(b'E', &[0; 5])].concat()
}

impl Raw {
    pub fn open(proxy: &Proxy) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", proxy.port)).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        Self(socket)
    }

    #[track_caller]
    pub fn log_in(proxy: &Proxy) -> Self {
        let mut raw = Self::open(proxy);
        let startup = format!("\0\x03\0\0user\0admin\0database\0{}\0\0", proxy.database);
        raw.send(&message(0, startup.as_bytes())[1..]);
        assert_eq!(raw.next(), Some((b'R', vec![0, 0, 0, 3])));
        raw.send(&message(b'p', format!("{}\0", Role::Admin.password()).as_bytes()));
        raw.until_ready();
        raw
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    pub fn next(&mut self) -> Option<(u8, Vec<u8>)> {
        let mut header = [0; 5];
        self.0.read_exact(&mut header).ok()?;
        let [tag, length @ ..] = header;
        let mut body = vec![0; u32::from_be_bytes(length) as usize - 4];
        self.0.read_exact(&mut body).ok()?;
        Some((tag, body))
    }

    /// Returns the number of rows before ReadyForQuery. Fails on an error.
    #[track_caller]
    pub fn until_ready(&mut self) -> usize {
        let mut rows = 0;
        loop {
            match self.next().expect("the connection stays open") {
                (b'Z', _) => return rows,
                (b'D', _) => rows += 1,
                (b'E', body) => panic!("{}", String::from_utf8_lossy(&body)),
                _ => {}
            }
        }
    }

    /// All that the proxy says before it closes the connection.
    #[track_caller]
    pub fn last_words(mut self) -> String {
        let mut bytes = Vec::new();
        self.0.read_to_end(&mut bytes).expect("the proxy closes the connection");
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
