//! Moves that a spec file reshapes.

mod mistakes;
mod renaming;
mod reshaping;
