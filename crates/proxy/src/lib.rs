//! Holds and moves client sessions while a route changes.
