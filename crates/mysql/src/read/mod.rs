mod cell;

pub use cell::{cell_expression, finish_cell};
