//! By default OpenSSL frees its state when the process exits, which crashes the clients' threads.
#![allow(unsafe_code, reason = "rdkafka has no call for this")]

use std::ffi::{c_int, c_void};

const NO_ATEXIT: u64 = 0x0008_0000;

unsafe extern "C" {
    fn OPENSSL_init_ssl(options: u64, settings: *const c_void) -> c_int;
}

/// Must come before the first client.
pub fn keep_until_exit() {
    // SAFETY: it may be called at any time and from any thread, and null stands for no settings.
    unsafe { OPENSSL_init_ssl(NO_ATEXIT, std::ptr::null()) };
}
