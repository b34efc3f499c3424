//! Segue's SQLite connector.
