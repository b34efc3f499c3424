//! MongoDB as a source and a target, on raw BSON and change streams.
