//! Plans a move whose target has another engine or other definitions.
