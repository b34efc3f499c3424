//! Carries one column's cells from one side to the other, by way of their plain form.

use segue_core::{Cell, Codec, Kind, Row, Unfit};

use crate::fit::{fit, is_real_day};
use crate::{ColumnSpec, SpecFile, plain};

/// Those of the spec's rules that can concern one column.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Rules {
    zero_dates: bool,
    invalid_enums: bool,
    nul_characters: bool,
    pub unfit: bool,
}

impl Rules {
    pub fn new(spec: &SpecFile, column: &ColumnSpec, kind: &Kind) -> Self {
        let is_invalid_label =
            matches!(kind, Kind::Enum(labels) if !labels.contains(&String::new()));
        let has_nul =
            matches!(kind, Kind::Text { nul: true, .. } | Kind::Json { nul: true, .. } | Kind::Any);
        Self {
            zero_dates: spec.zero_dates.is_some() && has_zero_dates(kind),
            invalid_enums: spec.invalid_enums.is_some() && is_invalid_label,
            nul_characters: spec.nul_characters.is_some() && has_nul,
            unfit: column.unfit.is_some(),
        }
    }

    pub fn may_give_null(self) -> bool {
        self.zero_dates || self.invalid_enums || self.unfit
    }
}

fn has_zero_dates(kind: &Kind) -> bool {
    use segue_core::Calendar::Wide;
    matches!(kind, Kind::Date(calendar) | Kind::DateTime { calendar, .. } | Kind::Instant { calendar, .. } if *calendar != Wide)
}

/// One side's view of a column.
pub struct Holder {
    pub kind: Kind,
    pub codec: Option<Box<dyn Codec>>,
}

pub struct Carrier {
    /// The source's and the target's. `None` if cells pass as they are.
    pub holders: Option<[Holder; 2]>,
    pub rules: Rules,
    /// What a NULL stands for on the way back, to a column that cannot be NULL.
    pub null_on_source: Option<Vec<u8>>,
    /// Whether a column of labels takes the empty one, as MySQL's do, on each side.
    pub takes_empty_label: [bool; 2],
    /// Whether the source's cells are BSON.
    pub is_of_documents: bool,
    /// For a field, the place of the source's cell that holds it, and that this is given.
    pub lifted_from: Option<usize>,
}

/// Room for a value's intermediate forms, so that none needs an allocation.
#[derive(Default)]
pub struct Scratch([Vec<u8>; 2]);

pub const SOURCE: usize = 0;
pub const TARGET: usize = 1;

impl Carrier {
    /// Appends to `row` the other side's cell for a cell of side `from`.
    #[inline]
    pub fn carry(
        &self,
        from: usize,
        cell: Cell<'_>,
        scratch: &mut Scratch,
        row: &mut Vec<u8>,
    ) -> Result<(), Unfit> {
        match (cell, &self.holders, &self.null_on_source) {
            (Cell::Value(value), Some(holders), _) => {
                let start = row.len();
                let carried = self
                    .decode(holders, from, value, scratch)
                    .and_then(|plain| self.encode(1 - from, plain, row));
                if carried.is_err() && from == SOURCE && self.rules.unfit {
                    row.truncate(start);
                    Cell::Null.write(row);
                    return Ok(());
                }
                return carried;
            }
            (Cell::Null, _, Some(value)) if from == TARGET => Cell::Value(value).write(row),
            _ => cell.write(row),
        }
        Ok(())
    }

    /// Appends a cell of `side` in the form in which the two sides must be equal.
    pub fn compare(&self, side: usize, cell: Cell<'_>, scratch: &mut Scratch, row: &mut Vec<u8>) {
        let (Cell::Value(value), Some(holders)) = (cell, &self.holders) else {
            return cell.write(row);
        };
        let (plain, start) = (self.decode(holders, side, value, scratch), row.len());
        let is_nulled = side == SOURCE
            && self.rules.unfit
            && plain.clone().and_then(|plain| self.encode(TARGET, plain, row)).is_err();
        row.truncate(start);
        match plain {
            _ if is_nulled => Cell::Null.write(row),
            Ok(Cell::Value(plain)) if side == TARGET && self.respell(holders, plain, row) => {}
            Ok(plain) => plain.write(row),
            // No plain form starts like this unless it is binary, and those always decode.
            Err(_) => Cell::Value(&[b"\xff", value].concat()).write(row),
        }
    }

    /// Extended JSON has several spellings for one value, and applications write any of them.
    /// Appends the one that the source would give back, if `plain` is a document that it can hold.
    fn respell(&self, holders: &[Holder; 2], plain: &[u8], row: &mut Vec<u8>) -> bool {
        let Holder { kind: kind @ Kind::Json { .. }, codec: Some(codec) } = &holders[SOURCE] else {
            return false;
        };
        if !self.is_of_documents {
            return false;
        }
        let (start, mut cell) = (row.len(), Vec::with_capacity(plain.len()));
        let respelled = fit(plain, kind)
            .and_then(|()| codec.encode(plain, &mut cell))
            .and_then(|()| Cell::write_with(row, |out| codec.decode(&cell, out)));
        respelled.inspect_err(|_| row.truncate(start)).is_ok()
    }

    /// The plain form of a cell of `side`.
    pub fn plain<'a>(
        &self,
        side: usize,
        cell: Cell<'a>,
        scratch: &'a mut Scratch,
    ) -> Result<Cell<'a>, Unfit> {
        match (cell, &self.holders) {
            (Cell::Value(value), Some(holders)) => self.decode(holders, side, value, scratch),
            _ => Ok(cell),
        }
    }

    /// Appends the cell that `side` has for a plain value.
    #[inline]
    pub fn encode(&self, side: usize, plain: Cell<'_>, row: &mut Vec<u8>) -> Result<(), Unfit> {
        let (Cell::Value(value), Some(holders)) = (plain, &self.holders) else {
            plain.write(row);
            return Ok(());
        };
        let Holder { kind, codec } = &holders[side];
        if !(value.is_empty() && self.takes_empty_label[side] && matches!(kind, Kind::Enum(_))) {
            fit(value, kind)?;
        }
        match codec {
            Some(codec) => Cell::write_with(row, |out| codec.encode(value, out)),
            None => {
                plain.write(row);
                Ok(())
            }
        }
    }

    /// The plain form of a value. The source's is as the spec's rules leave it.
    #[inline]
    fn decode<'a>(
        &self,
        holders: &[Holder; 2],
        side: usize,
        value: &'a [u8],
        Scratch([decoded, ruled]): &'a mut Scratch,
    ) -> Result<Cell<'a>, Unfit> {
        let mut value = value;
        if let Some(codec) = &holders[side].codec {
            decoded.clear();
            codec.decode(value, decoded)?;
            value = decoded;
        }
        ruled.clear();
        if side == TARGET {
            let is_json = |side: usize| matches!(holders[side].kind, Kind::Json { .. });
            if is_json(SOURCE) && !is_json(TARGET) {
                plain::json::normalize(value, false, ruled)?;
                value = ruled;
            }
            return Ok(Cell::Value(value));
        }
        if self.lifted_from.is_some() {
            let Some(Cell::Value(field)) = Row(value).cells().next() else { return Ok(Cell::Null) };
            value = field;
        }
        let rules = self.rules;
        if (rules.zero_dates && !is_real_day(value)) || (rules.invalid_enums && value.is_empty()) {
            return Ok(Cell::Null);
        }
        match (&holders[SOURCE].kind, &holders[TARGET].kind) {
            (Kind::Json { .. }, _) if !rules.nul_characters => return Ok(Cell::Value(value)),
            // Whoever has text parsed as JSON gives up its spelling.
            (Kind::Json { .. }, _) | (_, Kind::Json { .. }) => {
                plain::json::normalize(value, rules.nul_characters, ruled)?
            }
            (_, Kind::Bytes(_)) => return Ok(Cell::Value(value)),
            // Between two such columns a cell keeps the mark of a blob.
            (Kind::Any, Kind::Any) if value.starts_with(b"x'") => return Ok(Cell::Value(value)),
            _ if rules.nul_characters => ruled.extend(value.iter().filter(|byte| **byte != 0)),
            _ => return Ok(Cell::Value(value)),
        }
        Ok(Cell::Value(ruled))
    }

    /// What the user can do about a value of the source's that the target cannot hold.
    pub fn remedy(&self, value: &[u8], column: &str) -> String {
        let kind = self.holders.as_ref().map(|holders| &holders[SOURCE].kind);
        let has_nul = value.contains(&0) || value.windows(6).any(|it| it == br"\u0000");
        match kind {
            Some(kind) if has_zero_dates(kind) && !is_real_day(value) => {
                "zero_dates: set-null".to_owned()
            }
            Some(Kind::Enum(_)) if value.is_empty() => "invalid_enums: set-null".to_owned(),
            Some(Kind::Text { .. } | Kind::Json { .. } | Kind::Any)
                if has_nul && !self.rules.nul_characters =>
            {
                "nul_characters: strip".to_owned()
            }
            _ => format!("a `type:` that holds it, or `unfit: set-null`, for column {column}"),
        }
    }
}
