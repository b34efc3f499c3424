//! The spec file, and what it and a change of engine do to each row. Knows no driver.

mod carrier;
mod columns;
mod fields;
mod fit;
mod mapping;
mod matching;
pub mod plain;
mod scan;
mod select;
mod spec;
mod translation;

pub use fields::FieldSpec;
pub use fit::fit;
pub use mapping::{Mapping, Output, Projection};
pub use scan::scan;
pub use spec::{ColumnSpec, SpecFile, TableSpec};
pub use translation::{End, Translation};
