//! The spec file, and what it and a change of engine do to each row.
