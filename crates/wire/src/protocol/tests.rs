use std::borrow::Cow;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::frontend::{Bind, Formats, Parse, Target};
use super::*;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_bind_is_read_back_only_once_it_is_whole(
        name in vec(1..=255u8, 0..9),
        formats in vec(0..2u16, 0..4),
        values in vec(proptest::option::of(vec(any::<u8>(), 0..9)), 0..5),
    ) {
        let bind = Bind {
            portal: b"p",
            statement: &name,
            formats: Formats(formats.clone()),
            values: values.into_iter().map(|value| value.map(Cow::Owned)).collect(),
            result_formats: Formats(formats),
        };
        let mut bytes = Vec::new();
        bind.encode(&mut bytes);
        let header = Header::peek(&bytes).unwrap().unwrap();
        prop_assert_eq!(Bind::decode(header.body(&bytes).unwrap()), Ok(bind));
        for length in HEADER_BYTES..bytes.len() {
            prop_assert_eq!(header.body(&bytes[..length]), None);
            prop_assert_eq!(Bind::decode(&bytes[HEADER_BYTES..length]), Err(Malformed));
        }
    }

    #[test]
    fn noise_is_refused_or_read_within_its_bounds(bytes in vec(prop_oneof![0..4u8, any::<u8>()], 0..60)) {
        let _ = (Greeting::decode(&bytes), Target::decode(&bytes), Bind::decode(&bytes));
        let _ = backend::decode_row(&bytes);
        let mut offsets = Vec::new();
        let _ = backend::each_field(&bytes, |field| offsets.push(field.type_offset));
        prop_assert!(offsets.iter().all(|offset| offset + 4 <= bytes.len()));
        if let Ok(parse) = Parse::decode(&bytes) {
            let mut again = Vec::new();
            parse.encode(&mut again);
            prop_assert!(bytes.starts_with(&again[HEADER_BYTES..]));
        }
    }
}

#[test]
fn impossible_lengths_are_malformed() {
    assert_eq!(Header::peek(b"Q\0\0\0\x03"), Err(Malformed));
    assert_eq!(Header::peek(b"Q\xff\xff\xff\xff"), Err(Malformed));
    assert_eq!(Header::peek(b"Q\0\0\0"), Ok(None));
}

#[test]
fn a_startup_packet_must_end_where_it_says() {
    let parameters = vec![("user".to_owned(), "ann".to_owned())];
    let expected = Greeting::Startup { minor_version: 2, parameters };
    assert_eq!(Greeting::decode(b"\0\x03\0\x02user\0ann\0\0"), Ok(expected));
    assert_eq!(Greeting::decode(b"\0\x03\0\x02user\0ann\0"), Err(Malformed));
    assert_eq!(Greeting::decode(b"\0\x03\0\x02user\0ann\0\0x"), Err(Malformed));
}
