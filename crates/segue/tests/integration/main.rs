//! Tests through the binary, against real servers.

mod support;
