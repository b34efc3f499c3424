//! PostgreSQL's binary form of `text[]`, which needs no escaping.

use bytes::BufMut;

const TEXT_TYPE_ID: u32 = 25;

pub struct TextArray(Vec<u8>);

impl TextArray {
    /// Exactly `length` elements must follow.
    pub fn new(length: usize) -> Self {
        let mut bytes = Vec::new();
        let (dimensions, may_have_nulls, lower_bound) = (1, 1, 1);
        for field in [dimensions, may_have_nulls, TEXT_TYPE_ID, length as u32, lower_bound] {
            bytes.put_u32(field);
        }
        Self(bytes)
    }

    #[inline]
    pub fn push(&mut self, element: Option<&[u8]>) {
        self.0.put_i32(element.map_or(-1, |element| element.len() as i32));
        self.0.extend_from_slice(element.unwrap_or_default());
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}
