//! Tests through the binary, against real servers.

mod abort;
mod command_line;
mod complete;
mod conformance;
mod crashes;
mod failpoints;
mod hooks;
mod lifecycle;
mod outages;
mod pagila;
mod round_trip;
mod shop;
mod support;
mod switching;
mod twins;
