//! The server's half of SCRAM-SHA-256 (RFC 5802), without channel binding.

use std::num::NonZeroU32;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::{digest, hmac, pbkdf2};
use segue_wire::Malformed;
use segue_wire::protocol::backend::{self, Authentication};
use segue_wire::protocol::take_string;
use subtle::ConstantTimeEq;
use tokio::sync::OnceCell;

use super::Visitor;
use crate::postgres::{End, code, random};

/// PostgreSQL's default.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

pub struct Secret {
    pub password: String,
    /// Derived at the first login, so that a long file does not slow the start.
    keys: OnceCell<Keys>,
}

struct Keys {
    salt: [u8; 16],
    salted: hmac::Key,
}

impl Secret {
    pub fn new(password: String) -> Self {
        Self { password, keys: OnceCell::new() }
    }

    async fn derive(&self) -> Result<Keys, End> {
        // As in PostgreSQL, a password that cannot be normalised is used as it is.
        let password =
            stringprep::saslprep(&self.password).map_or(self.password.clone(), Into::into);
        let salt: [u8; 16] = random()?;
        let derive = move || {
            let mut salted = [0; 32];
            pbkdf2::derive(
                pbkdf2::PBKDF2_HMAC_SHA256,
                ITERATIONS,
                &salt,
                password.as_bytes(),
                &mut salted,
            );
            Keys { salt, salted: key(&salted) }
        };
        tokio::task::spawn_blocking(derive).await.map_err(|_| End::Quiet)
    }
}

pub async fn authenticate(visitor: &mut Visitor, user: &str, secret: &Secret) -> Result<(), End> {
    let initial = visitor.challenge(Authentication::Sasl, b"SCRAM-SHA-256\0\0").await?;
    let mut initial = initial.as_slice();
    if take_string(&mut initial)? != b"SCRAM-SHA-256" {
        return Err(Malformed.into());
    }
    let client_first = utf8(initial.get(4..))?;
    let (binding, bare) = client_first.split_at_checked(3).ok_or(Malformed)?;
    if !matches!(binding, "n,," | "y,,") {
        return Err(Malformed.into());
    }

    let keys = secret.keys.get_or_try_init(|| secret.derive()).await?;
    let nonce = format!("{}{}", attribute(bare, "r=")?, BASE64.encode(random::<18>()?));
    let server_first = format!("r={nonce},s={},i={ITERATIONS}", BASE64.encode(keys.salt));
    let client_final =
        visitor.challenge(Authentication::SaslContinue, server_first.as_bytes()).await?;
    let (unproven, proof) = utf8(Some(&client_final))?.rsplit_once(",p=").ok_or(Malformed)?;
    if attribute(unproven, "r=")? != nonce || attribute(unproven, "c=")? != BASE64.encode(binding) {
        return Err(Malformed.into());
    }

    let transcript = format!("{bare},{server_first},{unproven}");
    let sign = |secret: &[u8]| hmac::sign(&key(secret), transcript.as_bytes());
    let client_key = hmac::sign(&keys.salted, b"Client Key");
    let signature = sign(digest::digest(&digest::SHA256, client_key.as_ref()).as_ref());
    let expected: Vec<_> =
        client_key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect();
    if !bool::from(expected.ct_eq(&BASE64.decode(proof).map_err(|_| Malformed)?)) {
        let message = format!("password authentication failed for user \"{user}\"");
        return Err(End::fatal(code::WRONG_PASSWORD, message));
    }
    let verifier = BASE64.encode(sign(hmac::sign(&keys.salted, b"Server Key").as_ref()));
    backend::authentication(
        &mut visitor.unsent,
        Authentication::SaslFinal,
        format!("v={verifier}").as_bytes(),
    );
    Ok(())
}

fn key(bytes: &[u8]) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, bytes)
}

fn utf8(bytes: Option<&[u8]>) -> Result<&str, Malformed> {
    bytes.and_then(|bytes| str::from_utf8(bytes).ok()).ok_or(Malformed)
}

fn attribute<'a>(message: &'a str, prefix: &str) -> Result<&'a str, Malformed> {
    message.split(',').find_map(|part| part.strip_prefix(prefix)).ok_or(Malformed)
}
