//! Opens a socket, negotiates TLS and proves the password.

use std::io;

use segue_net::tls::{self, Policy};
use segue_net::{Stream, TcpOptions, open_tcp};
use segue_wire::Malformed;
use segue_wire::mysql::{AuthSwitch, Done, Greeting, Login, capability, tag};
use tokio::net::{UnixStream, lookup_host};

use crate::config::SslMode;
use crate::password::{self, CACHING_SHA2, FAST_LOGIN, FULL_LOGIN, NATIVE, REQUEST_KEY};
use crate::{Config, Error, Packets, Result};

/// What a client asks of its session when it logs in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dialogue {
    /// Beyond [`capability::BASE`]; they must not change the layout of replies.
    pub capabilities: u32,
    pub collation: u8,
    /// Connection attributes, encoded.
    pub attributes: Vec<u8>,
}

impl Default for Dialogue {
    fn default() -> Self {
        const UTF8MB4_GENERAL_CI: u8 = 45;
        Self {
            capabilities: capability::MULTI_STATEMENTS
                | capability::MULTI_RESULTS
                | capability::LOCAL_FILES,
            collation: UTF8MB4_GENERAL_CI,
            attributes: b"\x0cprogram_name\x05segue".to_vec(),
        }
    }
}

pub(crate) async fn greet(config: &Config) -> Result<(Packets, Greeting)> {
    let mut packets = Packets::new(open(config).await.map_err(|error| {
        io::Error::new(error.kind(), format!("cannot reach {}: {error}", config.address()))
    })?);
    let packet = packets.read().await?;
    if packet.first() == Some(&tag::ERROR) {
        return Err(Error::server(&packet, 0));
    }
    Ok((packets, Greeting::decode(&packet)?))
}

/// The greeting's `status` is the session's.
pub(crate) async fn log_in(config: &Config, dialogue: &Dialogue) -> Result<(Packets, Greeting)> {
    let (mut packets, mut greeting) = greet(config).await?;
    let offers_tls = greeting.capabilities & capability::SSL != 0;
    let uses_tls = match config.ssl_mode {
        SslMode::Disabled => false,
        SslMode::Preferred => offers_tls && config.socket.is_none(),
        _ if offers_tls => true,
        _ => {
            return Err(Error::Tls(
                "the server does not offer TLS, which ssl-mode requires".into(),
            ));
        }
    };
    let mut wanted = capability::BASE | capability::CONNECT_ATTRS | dialogue.capabilities;
    wanted |= if uses_tls { capability::SSL } else { 0 };
    wanted |= if config.database().is_some() { capability::CONNECT_WITH_DB } else { 0 };
    let plugin = if greeting.plugin == CACHING_SHA2 { CACHING_SHA2 } else { NATIVE };
    let login = Login {
        // MariaDB reads a missing LONG_PASSWORD as a request for its own extensions.
        capabilities: wanted & (greeting.capabilities | capability::LONG_PASSWORD),
        collation: dialogue.collation,
        user: config.user().to_owned(),
        proof: scramble(plugin, config, &greeting.nonce)?,
        database: config.database().unwrap_or_default().to_owned(),
        plugin: plugin.to_owned(),
        attributes: dialogue.attributes.clone(),
    }
    .encode();
    if uses_tls {
        packets.send(&login[..Login::TLS_REQUEST_BYTES]).await?;
        packets = encrypt(packets, config).await?;
    }
    packets.send(&login).await?;
    let is_private = uses_tls || config.socket.is_some();
    greeting.status = authenticate(&mut packets, config, &greeting.nonce, is_private).await?;
    Ok((packets, greeting))
}

async fn open(config: &Config) -> io::Result<Box<dyn Stream>> {
    if let Some(path) = &config.socket {
        return Ok(Box::new(UnixStream::connect(path).await?));
    }
    let mut failure = io::Error::other("the host has no address");
    for address in lookup_host((config.host.as_str(), config.port)).await? {
        match open_tcp(address, &TcpOptions::default()).await {
            Ok(stream) => return Ok(Box::new(stream)),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

async fn encrypt(plain: Packets, config: &Config) -> Result<Packets> {
    let roots = match &config.ssl_ca {
        _ if config.ssl_mode < SslMode::VerifyCa => None,
        Some(path) => Some(tls::read_certificates(path)?),
        None => Some(tls::system_roots()),
    };
    let policy = Policy {
        roots,
        roots_setting: "ssl-ca",
        verifies_name: config.ssl_mode == SslMode::VerifyIdentity,
        identity: config.identity.as_ref().map(|(certificate, key)| (&**certificate, &**key)),
        sni: true,
        only_tls13: false,
        application_protocol: None,
    };
    let sequence = plain.sequence;
    // Whatever arrived before the handshake is dropped, so it cannot pass for encrypted data.
    let (stream, _) = plain.into_parts();
    let mut packets = Packets::new(Box::new(tls::handshake(stream, &config.host, policy).await?));
    packets.sequence = sequence;
    Ok(packets)
}

/// Answers the server until it decides. Returns the session's status.
async fn authenticate(
    packets: &mut Packets,
    config: &Config,
    nonce: &[u8],
    is_private: bool,
) -> Result<u16> {
    let mut nonce = nonce.to_vec();
    let terminated = [&config.password[..], &[0]].concat();
    loop {
        let packet = packets.read().await?;
        let answer = match &packet[..] {
            [tag::OK, ..] => return Ok(Done::decode(&packet)?.status),
            [tag::ERROR, ..] => return Err(Error::server(&packet, 0)),
            [tag::EOF, ..] => {
                let switch = AuthSwitch::decode(&packet)?;
                nonce = switch.nonce;
                scramble(&switch.plugin, config, &nonce)?
            }
            [tag::MORE_AUTH, FAST_LOGIN] => continue,
            [tag::MORE_AUTH, FULL_LOGIN] if is_private => terminated.clone(),
            [tag::MORE_AUTH, FULL_LOGIN] => vec![REQUEST_KEY],
            [tag::MORE_AUTH, key @ ..] => password::encrypt(&terminated, &nonce, key)?,
            _ => return Err(Malformed.into()),
        };
        packets.send(&answer).await?;
    }
}

fn scramble(plugin: &str, config: &Config, nonce: &[u8]) -> Result<Vec<u8>> {
    password::scramble(plugin, &config.password, nonce).ok_or_else(|| {
        let user = config.user();
        Error::Auth(format!("{user} needs the plugin {plugin}; use {CACHING_SHA2} or {NATIVE}"))
    })
}
