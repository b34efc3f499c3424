//! The RSA key with which clients encrypt their passwords when they have no TLS.

use rsa::pkcs8::{EncodePublicKey, LineEnding};
use rsa::{Oaep, RsaPrivateKey, rand_core::OsRng};
use segue_mysqlclient::password::mask;

const BITS: usize = 2048;

pub struct Key {
    private: RsaPrivateKey,
    pub public_pem: String,
}

impl Key {
    /// Takes a few tenths of a second.
    pub fn generate() -> Option<Self> {
        let private = RsaPrivateKey::new(&mut OsRng, BITS).ok()?;
        let public_pem = private.to_public_key().to_public_key_pem(LineEnding::LF).ok()?;
        Some(Self { private, public_pem })
    }

    /// The password, with its NUL.
    pub fn decrypt(&self, encrypted: &[u8], nonce: &[u8]) -> Option<Vec<u8>> {
        let padding = Oaep::new::<sha1::Sha1>();
        Some(mask(&self.private.decrypt_blinded(&mut OsRng, padding, encrypted).ok()?, nonce))
    }
}
