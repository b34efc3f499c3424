//! MySQL reads every fraction in a JSON text as a double, and not always as the nearest one. So a
//! number that would not print the same again is put in its place as an SQL literal.

use super::Script;

/// With no more digits than this, the server's parser is exact.
const SAFE_DIGITS: usize = 15;
const MOST_DECIMAL_DIGITS: usize = 65;
const MOST_FRACTION_DIGITS: usize = 30;

enum Step<'a> {
    /// As it is written, with its quotes.
    Member(&'a [u8]),
    Element(usize),
}

pub fn has_fragile_numbers(document: &[u8]) -> bool {
    let mut found = false;
    visit_fragile(document, |_, _| found = true);
    found
}

impl Script {
    pub(super) fn json(&mut self, document: &[u8]) -> &mut Self {
        if !has_fragile_numbers(document) {
            return self.utf8(document);
        }
        self.push("JSON_REPLACE(").utf8(document);
        visit_fragile(document, |steps, number| {
            let mut path = b"$".to_vec();
            for step in steps {
                match step {
                    Step::Member(name) => path.extend([b".", *name].concat()),
                    Step::Element(index) => path.extend(format!("[{index}]").bytes()),
                }
            }
            self.push(",").utf8(&path).push(",").push(&literal(number));
        });
        self.push(")")
    }
}

fn visit_fragile<'a>(mut rest: &'a [u8], mut visit: impl FnMut(&[Step<'a>], &str)) {
    let (mut path, mut last_string) = (Vec::new(), &rest[..0]);
    while let Some(&first) = rest.first() {
        let mut length = 1;
        match (first, path.last_mut()) {
            (b'"', _) => {
                while rest.get(length).is_some_and(|byte| *byte != b'"') {
                    length += if rest[length] == b'\\' { 2 } else { 1 };
                }
                length = rest.len().min(length + 1);
                last_string = &rest[..length];
            }
            (b'{', _) => path.push(Step::Member(&[])),
            (b'[', _) => path.push(Step::Element(0)),
            (b'}' | b']', _) => drop(path.pop()),
            (b':', Some(Step::Member(name))) => *name = last_string,
            (b',', Some(Step::Element(index))) => *index += 1,
            (b'-' | b'0'..=b'9', _) => {
                length = rest.iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
                let number = str::from_utf8(&rest[..length]).unwrap_or_default();
                if is_fragile(number) {
                    visit(&path, number);
                }
            }
            _ => {}
        }
        rest = &rest[length..];
    }
}

fn is_fragile(number: &str) -> bool {
    let is_integer = number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok();
    !is_integer
        && number.parse::<f64>().is_ok_and(f64::is_finite)
        && (number.contains(['e', 'E'])
            || number.bytes().filter(u8::is_ascii_digit).count() > SAFE_DIGITS
            || (number.ends_with('0') && !number.ends_with(".0")))
}

/// A double if one prints like this, and otherwise a decimal.
fn literal(number: &str) -> String {
    if number.contains(['e', 'E']) {
        return number.to_owned();
    }
    let value: f64 = number.parse().unwrap_or_default();
    let prints_alike = (1e-15..1e15).contains(&value.abs())
        && value.to_string() == number.strip_suffix(".0").unwrap_or(number);
    let fits_decimal = number.bytes().filter(u8::is_ascii_digit).count() <= MOST_DECIMAL_DIGITS
        && number.split_once('.').is_none_or(|(_, digits)| digits.len() <= MOST_FRACTION_DIGITS);
    if prints_alike || !fits_decimal { format!("{number}e0") } else { number.to_owned() }
}
