mod attribute;
mod describe;
mod details;
mod objects;

pub use attribute::{Attribute, Class};
pub use describe::describe;
pub use details::{Action, Details, ForeignKey, Index, IndexPart, attribute, details};
pub use objects::{Object, Objects, show_create};
