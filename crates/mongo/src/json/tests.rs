use bson::oid::ObjectId;
use bson::{Binary, Bson, DateTime, Document, JavaScriptCodeWithScope, Timestamp, doc, rawdoc};
use proptest::prelude::*;
use segue_core::{Calendar, Cell, Codec, Kind, Row};
use segue_mapping::plain::{Converted, json};

use super::*;

fn converted(convert: impl FnOnce(&mut Vec<u8>) -> Converted) -> Result<Vec<u8>, String> {
    let mut out = Vec::new();
    convert(&mut out).map(|()| out).map_err(|Unfit(why)| why)
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

fn as_json(document: &[u8], style: Style) -> Result<String, String> {
    converted(|out| write_document(document, style, out)).map(text)
}

fn cell(value: &Bson) -> Vec<u8> {
    let holder = doc! { "": value }.to_vec().unwrap();
    [&holder[4..5], &holder[6..holder.len() - 1]].concat()
}

fn documents(values: impl Strategy<Value = Bson>) -> impl Strategy<Value = Document> {
    let names = r#"\${0,3}(date|oid|code|scope|numberLong|a)|[a-c"é.]{0,3}"#;
    prop::collection::vec((names, values), 0..5).prop_map(Document::from_iter)
}

fn values() -> impl Strategy<Value = Bson> {
    let rare = [
        r#"{"$minKey":1}"#,
        r#"{"$maxKey":1}"#,
        r#"{"$undefined":true}"#,
        r#"{"$symbol":"s"}"#,
        r#"{"$code":"f()"}"#,
        r#"{"$numberDouble":"NaN"}"#,
        r#"{"$numberDecimal":"-Infinity"}"#,
        r#"{"$regularExpression":{"pattern":"^\"a","options":"im"}}"#,
        r#"{"$dbPointer":{"$ref":"a.b","$id":{"$oid":"0123456789abcdef01234567"}}}"#,
        "null",
        "true",
        "false",
    ];
    let parse = |json| Bson::try_from(serde_json::from_str::<serde_json::Value>(json).unwrap());
    let doubles = prop::num::f64::ANY.prop_filter("one NaN is enough", |it| !it.is_nan());
    let leaves = prop_oneof![
        prop::sample::select(rare.map(|json| parse(json).unwrap()).to_vec()),
        any::<i32>().prop_map(Bson::from),
        any::<i64>().prop_map(Bson::from),
        doubles.prop_map(Bson::from),
        (any::<i32>(), -9..9).prop_map(|(n, power)| (f64::from(n) * 10f64.powi(power)).into()),
        r#"[0-9a-f]{24}|\{"_id":[15]\}|[\x00-\x20"\\/a😀]{0,4}"#.prop_map(Bson::from),
        any::<[u8; 12]>().prop_map(|bytes| ObjectId::from_bytes(bytes).into()),
        any::<i64>().prop_map(|it| DateTime::from_millis(it).into()),
        any::<(u32, u32)>().prop_map(|(time, increment)| Timestamp { time, increment }.into()),
        "-?[0-9]{1,34}E-?[0-9]{1,2}".prop_map(|it| Bson::Decimal128(it.parse().unwrap())),
        (0..6u8, any::<Vec<u8>>()).prop_map(|(subtype, bytes)| Binary {
            subtype: subtype.into(),
            bytes
        }
        .into()),
    ];
    leaves.prop_recursive(3, 20, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Bson::from),
            documents(inner.clone()).prop_map(Bson::from),
            documents(inner)
                .prop_map(|scope| JavaScriptCodeWithScope { code: "g".into(), scope }.into()),
        ]
    })
}

fn sort(document: &mut Document) {
    fn within(value: &mut Bson) {
        match value {
            Bson::Document(document) => sort(document),
            Bson::JavaScriptCodeWithScope(code) => sort(&mut code.scope),
            Bson::Array(items) => items.iter_mut().for_each(within),
            _ => {}
        }
    }
    let mut fields = Vec::from_iter(std::mem::take(document));
    fields.sort_by_key(|(name, _)| escaped(name).into_owned());
    fields.iter_mut().for_each(|(_, value)| within(value));
    document.extend(fields);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::with_cases(300)
    })]

    #[test]
    fn a_document_comes_back_with_the_same_bytes_but_for_its_order(
        mut document in documents(values()),
        style in prop::sample::select(vec![Style::Plain, Style::ShortNumbers]),
    ) {
        let plain = as_json(&document.to_vec().unwrap(), style).unwrap();
        let normal = converted(|out| json::normalize(plain.as_bytes(), false, out)).map(text);
        prop_assert_eq!(normal.as_ref(), Ok(&plain));
        sort(&mut document);
        let back = converted(|out| read_document(plain.as_bytes(), out));
        prop_assert_eq!(back, Ok(document.to_vec().unwrap()), "{}", plain);
    }

    #[test]
    fn an_id_comes_back_with_the_same_bytes(id in values()) {
        let plain = id_text(&cell(&id));
        prop_assert!(!plain.contains('\0'));
        prop_assert_eq!(converted(|out| read_id(plain.as_bytes(), out)), Ok(cell(&id)), "{}", plain);
    }
}

#[test]
fn what_has_no_form_on_the_other_side_is_refused() {
    let twice = rawdoc! { "a": { "b": 1, "c": 2, "b": 3 } };
    assert_eq!(as_json(twice.as_bytes(), Style::Plain), Err("has two fields named \"b\"".into()));
    for json in [
        "[]",
        r#"{"$oid":"0123456789abcdef01234567"}"#,
        r#"{"a":{"$date":"2020-01-01T00:00:00.0001Z"}}"#,
        r#"{"a":{"$numberLong":"1","b":2}}"#,
        r#"{"a":{"$scope":{}}}"#,
        r#"{"a":9223372036854775808}"#,
        r#"{"a\u0000":1}"#,
    ] {
        assert!(converted(|out| read_document(json.as_bytes(), out)).is_err(), "{json}");
    }
    for id in [r#"{"_id": 1}"#, r#"{"_id":"a"}"#, r#"{"_id":1,"b":2}"#, "\0"] {
        assert!(converted(|out| read_id(id.as_bytes(), out)).is_err(), "{id}");
    }
}

#[test]
fn a_field_has_the_plain_form_of_its_column_or_is_refused() {
    let date = |text| DateTime::parse_rfc3339_str(text).unwrap();
    let document = doc! {
        "price": Bson::Decimal128("1.50E+3".parse().unwrap()),
        "at": [date("2020-02-29T01:02:03.250Z"), date("0000-01-01T00:00:00Z")],
        "n": 5.0,
    };
    let lift = |path, kind: &Kind| {
        let field = Field::new(path, "", kind, Style::Plain);
        let packed = converted(|out| field.decode(&document.to_vec().unwrap(), out))?;
        Ok::<_, String>(match Row(&packed).cells().next() {
            Some(Cell::Value(plain)) => text(plain.to_vec()),
            _ => "NULL".to_owned(),
        })
    };
    let (number, day) = (Kind::Decimal(None), Kind::Date(Calendar::Wide));
    assert_eq!(lift("price", &number).unwrap(), "1500");
    assert_eq!(lift("n", &number).unwrap(), "5");
    assert_eq!(lift("at.0", &day).unwrap(), "2020-02-29 01:02:03.25");
    assert_eq!(lift("at.1", &day).unwrap(), "0001-01-01 BC");
    assert_eq!([lift("at.2", &day).unwrap(), lift("n.x", &day).unwrap()], ["NULL"; 2]);
    assert_eq!(lift("n", &day).unwrap_err(), "has 5.0 at n, which is not a date");
    assert_eq!(lift("at.x", &day).unwrap_err(), "has an array where at.x needs an object");
}
