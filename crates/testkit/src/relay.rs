//! A TCP relay that fails on demand, as a network does.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::thread;

use crate::server::Server;

/// Reach a database through it with `database.url_at(role, relay.port())`.
pub struct Relay {
    port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    thawed: Condvar,
}

#[derive(Default)]
struct State {
    sockets: Vec<Weak<TcpStream>>,
    frozen: bool,
    closed: bool,
}

impl Relay {
    pub fn to(server: &Server) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("bind the relay");
        let port = listener.local_addr().expect("the relay's address").port();
        let shared = Arc::<Shared>::default();
        let (acceptor, server_port) = (Arc::clone(&shared), server.port());
        thread::spawn(move || acceptor.accept(&listener, server_port));
        Self { port, shared }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Closes every open connection, and loses what a freeze held back. New ones work.
    pub fn cut(&self) {
        for socket in self.shared.state().sockets.drain(..).filter_map(|socket| socket.upgrade()) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    /// Passes nothing on, not even a close, until `thaw`.
    pub fn freeze(&self) {
        self.shared.state().frozen = true;
    }

    pub fn thaw(&self) {
        self.shared.state().frozen = false;
        self.shared.thawed.notify_all();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.state().closed = true;
        self.cut();
        self.thaw();
        // Wakes the accepting thread, which then sees that it is closed.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("the relay's state")
    }

    fn accept(self: Arc<Self>, listener: &TcpListener, server_port: u16) {
        for client in listener.incoming().flatten() {
            let mut state = self.state();
            if state.closed {
                return;
            }
            let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)) else {
                continue;
            };
            let (client, server) = (Arc::new(client), Arc::new(server));
            state.sockets.retain(|socket| socket.strong_count() > 0);
            for (from, to) in [(client.clone(), server.clone()), (server, client)] {
                state.sockets.push(Arc::downgrade(&from));
                let shared = Arc::clone(&self);
                thread::spawn(move || shared.forward(&from, &to));
            }
        }
    }

    fn forward(&self, mut from: &TcpStream, mut to: &TcpStream) {
        let _ = to.set_nodelay(true);
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            drop(self.thawed.wait_while(self.state(), |state| state.frozen));
            if length == 0 || to.write_all(&buffer[..length]).is_err() {
                let _ = to.shutdown(Shutdown::Both);
                return;
            }
        }
    }
}
