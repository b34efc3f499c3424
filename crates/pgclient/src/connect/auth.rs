//! Answers the server's authentication requests.

use std::io;

use bytes::BytesMut;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{self, ScramSha256};
use postgres_protocol::message::frontend;

use super::endpoint::Link;
use crate::config::{ChannelBinding, Host};
use crate::wire::Wire;
use crate::{Config, Error, Result, ServerError};

const OK: u32 = 0;
const CLEARTEXT: u32 = 3;
const MD5: u32 = 5;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

/// Tells whether the server asked for the password.
pub(super) async fn authenticate(link: &mut Link, config: &Config, host: &Host) -> Result<bool> {
    let (method, data) = next_request(&mut link.wire).await?;
    match method {
        SASL => scram(link, &data, &config.password(host)?, config.channel_binding).await?,
        _ if config.channel_binding == ChannelBinding::Require => return Err(binding_missing()),
        OK => return Ok(false),
        CLEARTEXT => send_password(&mut link.wire, &config.password(host)?).await?,
        MD5 => {
            let salt = data.try_into().map_err(|_| Error::malformed("MD5 salt"))?;
            let hash = md5_hash(config.user().as_bytes(), config.password(host)?.as_bytes(), salt);
            send_password(&mut link.wire, &hash).await?;
        }
        _ => {
            return Err(Error::Auth(format!(
                "the server asks for an unsupported method ({method}), such as GSSAPI; \
                 use a password or a client certificate"
            )));
        }
    }
    expect_request(&mut link.wire, OK).await.map(|_| true)
}

async fn scram(
    link: &mut Link,
    offer: &[u8],
    password: &str,
    policy: ChannelBinding,
) -> Result<()> {
    let offers =
        |mechanism: &str| offer.split(|&b| b == 0).any(|name| name == mechanism.as_bytes());
    let certificate = link.certificate.as_ref().filter(|_| policy != ChannelBinding::Disable);
    let (mechanism, binding) = match certificate.and_then(|der| segue_net::tls::binding_hash(der)) {
        Some(hash) if offers(sasl::SCRAM_SHA_256_PLUS) => {
            (sasl::SCRAM_SHA_256_PLUS, sasl::ChannelBinding::tls_server_end_point(hash))
        }
        _ if policy == ChannelBinding::Require => return Err(binding_missing()),
        _ if !offers(sasl::SCRAM_SHA_256) => {
            return Err(Error::Auth("the server offers no supported SASL mechanism".into()));
        }
        // Saying that we could have bound lets the server detect a stripped offer.
        Some(_) => (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unrequested()),
        None => (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unsupported()),
    };
    let failed = |error: io::Error| Error::Auth(format!("the SCRAM exchange failed: {error}"));
    let (wire, mut message) = (&mut link.wire, BytesMut::new());
    let mut scram = ScramSha256::new(password.as_bytes(), binding);

    frontend::sasl_initial_response(mechanism, scram.message(), &mut message).map_err(failed)?;
    wire.send(message.split()).await?;
    let challenge = expect_request(wire, SASL_CONTINUE).await?;
    // Key derivation is slow by design, and must not stall the other connections.
    let derivation = tokio::task::spawn_blocking(move || scram.update(&challenge).map(|()| scram));
    let mut scram = derivation.await.map_err(io::Error::other)?.map_err(failed)?;

    frontend::sasl_response(scram.message(), &mut message).map_err(failed)?;
    wire.send(message).await?;
    scram.finish(&expect_request(wire, SASL_FINAL).await?).map_err(failed)
}

async fn send_password(wire: &mut Wire, password: &str) -> Result<()> {
    let mut message = BytesMut::new();
    frontend::password_message(password.as_bytes(), &mut message).map_err(Error::unsendable)?;
    wire.send(message).await
}

async fn expect_request(wire: &mut Wire, expected: u32) -> Result<Vec<u8>> {
    match next_request(wire).await? {
        (method, data) if method == expected => Ok(data),
        _ => Err(Error::Auth("the server skipped or repeated a step of authentication".into())),
    }
}

async fn next_request(wire: &mut Wire) -> Result<(u32, Vec<u8>)> {
    loop {
        let frame = wire.receive().await?;
        let body = wire.inbox.body(&frame);
        match (frame.tag, body.split_first_chunk()) {
            (b'R', Some((method, data))) => {
                return Ok((u32::from_be_bytes(*method), data.to_vec()));
            }
            (b'E', _) => return Err(ServerError::decode(body).into()),
            (b'N', _) => {}
            (tag, _) => return Err(Error::unexpected(tag)),
        }
    }
}

fn binding_missing() -> Error {
    Error::Auth("channel_binding=require needs TLS and SCRAM-SHA-256-PLUS on the server".into())
}
