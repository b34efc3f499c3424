//! BSON values, as they lie in their document.

use bson::spec::ElementType;
use bson::{Bson, RawDocument};
use segue_core::Unfit;

use super::malformed;

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub kind: ElementType,
    pub bytes: &'a [u8],
}

const OLD_BINARY: u8 = 2;

impl<'a> Value<'a> {
    pub fn document(bytes: &'a [u8]) -> Self {
        Self { kind: ElementType::EmbeddedDocument, bytes }
    }

    /// From the byte of its type, and its own.
    pub fn of_cell(cell: &'a [u8]) -> Result<Self, Unfit> {
        let kind = cell.first().copied().and_then(ElementType::from);
        Ok(Self { kind: kind.ok_or_else(|| malformed("it has no type"))?, bytes: &cell[1..] })
    }

    /// Those of a document, or the items of an array with their numbers.
    pub fn fields(self) -> Result<impl Iterator<Item = Result<(&'a str, Self), Unfit>>, Unfit> {
        let document = RawDocument::from_bytes(self.bytes).map_err(malformed)?;
        let mut end = 4;
        Ok(document.iter_elements().map(move |element| {
            let element = element.map_err(malformed)?;
            let name = element.key().as_str();
            let start = end + 1 + name.len() + 1;
            end = start + element.size();
            Ok((name, Self { kind: element.element_type(), bytes: &self.bytes[start..end] }))
        }))
    }

    pub fn fixed<const N: usize>(self) -> Result<[u8; N], Unfit> {
        self.bytes.try_into().map_err(malformed)
    }

    pub fn text(self) -> Result<&'a str, Unfit> {
        let text = self.bytes.get(4..self.bytes.len().saturating_sub(1)).unwrap_or_default();
        str::from_utf8(text).map_err(|_| Unfit("has a string that is not UTF-8".into()))
    }

    /// The subtype and the bytes.
    pub fn binary(self) -> Result<(u8, &'a [u8]), Unfit> {
        match self.bytes {
            // It repeats its length.
            [_, _, _, _, OLD_BINARY, _, _, _, _, bytes @ ..] => Ok((OLD_BINARY, bytes)),
            [_, _, _, _, subtype, bytes @ ..] => Ok((*subtype, bytes)),
            _ => Err(malformed("binary data has no subtype")),
        }
    }

    /// The code and the scope of JavaScript that has one.
    pub fn scoped_code(self) -> Result<(Self, Self), Unfit> {
        let both = self.bytes.get(4..).unwrap_or_default();
        let length = both.first_chunk().map(|length| u32::from_le_bytes(*length) as usize);
        let parts = length.and_then(|length| both.split_at_checked(4 + length));
        let (code, scope) = parts.ok_or_else(|| malformed("code has no scope"))?;
        Ok((Self { kind: ElementType::String, bytes: code }, Self::document(scope)))
    }

    /// Slow, and so for rare types only.
    pub fn parse(self) -> Result<Bson, Unfit> {
        let length = (self.bytes.len() as u32 + 7).to_le_bytes();
        let holder = [&length[..], &[self.kind as u8, 0], self.bytes, &[0]].concat();
        let value = RawDocument::from_bytes(&holder).and_then(|holder| holder.get(""));
        let value = value.map_err(malformed)?.ok_or_else(|| malformed("it is empty"))?;
        Bson::try_from(value).map_err(malformed)
    }
}
