//! Between a column's character set and UTF-8.

use encoding_rs::Encoding;
use segue_core::{Codec, Unfit};
use segue_mapping::plain::{self, Converted, as_it_is};

pub fn codec(charset: &str) -> Option<Box<dyn Codec>> {
    let name = charset.to_owned();
    let lacks = move || Unfit(format!("has a character that {name} lacks"));
    match charset {
        "utf8mb4" => None,
        "utf8mb3" => {
            plain::codec(as_it_is, move |plain, out| match plain.iter().any(|byte| *byte >= 0xf0) {
                true => Err(lacks()),
                false => as_it_is(plain, out),
            })
        }
        "ucs2" | "utf16" | "utf16le" => {
            let (is_little, is_narrow) = (charset == "utf16le", charset == "ucs2");
            let order = move |unit: u16| if is_little { unit.swap_bytes() } else { unit };
            plain::codec(
                move |cell, out| {
                    let units =
                        cell.as_chunks().0.iter().map(|unit| order(u16::from_be_bytes(*unit)));
                    write_characters(char::decode_utf16(units).map(Result::ok), out)
                },
                move |plain, out| {
                    if is_narrow && plain.iter().any(|byte| *byte >= 0xf0) {
                        return Err(lacks());
                    }
                    out.extend(
                        utf8(plain)?.encode_utf16().flat_map(|unit| order(unit).to_be_bytes()),
                    );
                    Ok(())
                },
            )
        }
        "utf32" => plain::codec(
            |cell, out| {
                write_characters(
                    cell.as_chunks().0.iter().map(|unit| char::from_u32(u32::from_be_bytes(*unit))),
                    out,
                )
            },
            |plain, out| {
                utf8(plain)
                    .map(|text| out.extend(text.chars().flat_map(|it| u32::from(it).to_be_bytes())))
            },
        ),
        _ => {
            // Only the server knows the other sets exactly, and two differ even in ASCII's range.
            let (encoding, has_ascii) = (same_table(charset), charset != "swe7");
            let unknown = format!(
                "is in {charset}, which needs `select: CONVERT(… USING utf8mb4)` to be read"
            );
            plain::codec(
                move |cell, out| match encoding {
                    _ if has_ascii && cell.is_ascii() => as_it_is(cell, out),
                    Some(encoding) => {
                        let text =
                            encoding.decode_without_bom_handling_and_without_replacement(cell);
                        as_it_is(text.ok_or_else(not_text)?.as_bytes(), out)
                    }
                    None => Err(Unfit(unknown.clone())),
                },
                move |plain, out| {
                    if has_ascii && plain.is_ascii() {
                        return as_it_is(plain, out);
                    }
                    let (encoding, text) = (encoding.ok_or_else(&lacks)?, utf8(plain)?);
                    let cell = encoding.encode(text).0;
                    // An encoder spells what it lacks with other characters.
                    let read_back = encoding.decode_without_bom_handling(&cell).0;
                    if read_back == text { as_it_is(&cell, out) } else { Err(lacks()) }
                },
            )
        }
    }
}

/// The encoding that gives each of the set's characters the code that the server gives it.
fn same_table(charset: &str) -> Option<&'static Encoding> {
    let label = match charset {
        "latin1" | "latin2" | "cp1250" | "cp1251" | "cp1257" | "gbk" => charset,
        "latin7" => "iso-8859-13",
        "koi8r" => "koi8-r",
        "cp932" => "shift_jis",
        "euckr" => "euc-kr",
        _ => return None,
    };
    Encoding::for_label(label.as_bytes())
}

fn write_characters(
    characters: impl Iterator<Item = Option<char>>,
    out: &mut Vec<u8>,
) -> Converted {
    for character in characters {
        out.extend_from_slice(character.ok_or_else(not_text)?.encode_utf8(&mut [0; 4]).as_bytes());
    }
    Ok(())
}

fn utf8(plain: &[u8]) -> Result<&str, Unfit> {
    str::from_utf8(plain).map_err(|_| not_text())
}

fn not_text() -> Unfit {
    Unfit("is not valid text in its character set, so it has no form".into())
}
