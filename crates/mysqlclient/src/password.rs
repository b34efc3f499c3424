//! The arithmetic of MySQL's password plugins.

use ring::digest::{self, Algorithm, SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256};
use rsa::{Oaep, RsaPublicKey, pkcs8::DecodePublicKey, rand_core::OsRng};

use crate::{Error, Result};

pub const NATIVE: &str = "mysql_native_password";
pub const CACHING_SHA2: &str = "caching_sha2_password";

/// The one-byte messages of `caching_sha2_password`.
pub const REQUEST_KEY: u8 = 2;
pub const FAST_LOGIN: u8 = 3;
pub const FULL_LOGIN: u8 = 4;

/// The proof that `plugin` wants for `nonce`, or `None` for an unknown plugin.
pub fn scramble(plugin: &str, password: &[u8], nonce: &[u8]) -> Option<Vec<u8>> {
    let algorithm = match plugin {
        NATIVE => &SHA1,
        CACHING_SHA2 => &SHA256,
        _ => return None,
    };
    if password.is_empty() {
        return Some(Vec::new());
    }
    let once = hash(algorithm, &[password]);
    let twice = hash(algorithm, &[&once]);
    let salted = if plugin == NATIVE { [nonce, &twice] } else { [&twice, nonce] };
    Some(mask(&once, &hash(algorithm, &salted)))
}

/// XORs `bytes` with `key`, repeated.
pub fn mask(bytes: &[u8], key: &[u8]) -> Vec<u8> {
    bytes.iter().zip(key.iter().cycle()).map(|(byte, key)| byte ^ key).collect()
}

/// The password as it may cross a link without TLS.
pub(crate) fn encrypt(terminated: &[u8], nonce: &[u8], key_pem: &[u8]) -> Result<Vec<u8>> {
    let key = RsaPublicKey::from_public_key_pem(String::from_utf8_lossy(key_pem).trim())
        .map_err(|_| Error::Auth("the server has no usable RSA key; connect with TLS".into()))?;
    key.encrypt(&mut OsRng, Oaep::new::<sha1::Sha1>(), &mask(terminated, nonce))
        .map_err(|_| Error::Auth("the password is too long for RSA; connect with TLS".into()))
}

fn hash(algorithm: &'static Algorithm, parts: &[&[u8]]) -> Vec<u8> {
    digest::digest(algorithm, &parts.concat()).as_ref().to_vec()
}
