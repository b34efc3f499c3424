//! What the target has to refuse, so that all its rows could go back to the source.

use segue_core::design::{
    ColumnDesign, Equality, Guard, Guarded, Index, IndexPart, Limit, Repertoire,
};
use segue_core::{Calendar, Digits, Kind, Length};

use crate::Translator;
use crate::pair::Pair;
use crate::report::Report;

/// `None` if the table has no way back, or needs no guard.
pub fn derive(translator: &Translator, pair: &Pair, report: &mut Report) -> Option<Guard> {
    if !pair.is_reversible() {
        return None;
    }
    let crosses = translator.mapping.changes_engine();
    let enforces_types = translator.target.habits().enforces_types;
    let mut guard = Guard { table: pair.to.name.clone(), columns: Vec::new(), unique: Vec::new() };
    let mut unguarded = Vec::new();
    let goes_back = |from: &ColumnDesign| from.generated.is_none() && !pair.is_lifted(from);
    for (from, to) in pair.columns().filter(|(from, _)| goes_back(from)) {
        let is_alike = !crosses && (from.type_name == to.type_name || !enforces_types);
        let held = if enforces_types { &to.kind } else { &Kind::Any };
        let mut limits = Vec::new();
        match of_values(from, to, held).filter(|_| !is_alike && from.limit != Some(Limit::Unknown))
        {
            Some(found) => limits.extend(found.into_iter().chain(from.limit.clone())),
            None if !is_alike => unguarded.push(to.name.clone()),
            None => {}
        }
        let may_be_nulled =
            pair.projection.output_of(&from.name).is_some_and(|it| it.may_become_null);
        limits.extend((to.nullable && !from.nullable && !may_be_nulled).then_some(Limit::NotNull));
        if !limits.is_empty() || !(is_alike || enforces_types) {
            let (name, type_name) = (to.name.clone(), to.declared().to_owned());
            guard.columns.push(Guarded { name, kind: from.kind.clone(), type_name, limits });
        }
    }
    guard.unique = pair.from.indexes.iter().filter_map(|it| loose_key(pair, it)).collect();
    if !translator.target.habits().guards_uniqueness {
        let keys = guard.unique.drain(..).flatten().filter(|(_, equality)| !equality.is_exact());
        unguarded.extend(keys.map(|(part, _)| part.column));
    }
    if !unguarded.is_empty() {
        let (table, [source, _]) = (&pair.to.name, report.engines);
        report.warn(
            format!("unguarded:{table}"),
            format!(
                "the target cannot tell which values of {} in {table} {source} would refuse; \
                 after the switch, such a value stops the way back",
                unguarded.join(", ")
            ),
            format!("have the application write them as {source} prints them"),
        );
    }
    (!guard.columns.is_empty() || !guard.unique.is_empty()).then_some(guard)
}

/// The columns of a unique index that takes more strings for equal than the target's would.
fn loose_key(pair: &Pair, index: &Index) -> Option<Vec<(IndexPart, Equality)>> {
    let both = |name: &String| Some((pair.from.column(name)?, pair.column(name)?));
    let columns: Vec<_> = index.columns().map(both).collect::<Option<_>>()?;
    let is_looser = |(from, to): &(&ColumnDesign, &ColumnDesign)| {
        !from.equality.is_exact() && to.equality.is_exact() && matches!(to.kind, Kind::Text { .. })
    };
    let part = |(both, part): (_, &IndexPart)| {
        let (from, to): &(&ColumnDesign, &ColumnDesign) = both;
        (
            IndexPart { column: to.name.clone(), ..part.clone() },
            if is_looser(both) { from.equality } else { Equality::default() },
        )
    };
    (index.unique && columns.iter().any(is_looser))
        .then(|| columns.iter().zip(&index.parts).map(part).collect())
}

/// What values of kind `held` must meet to fit `from`. `None` if that cannot be said.
fn of_values(from: &ColumnDesign, to: &ColumnDesign, held: &Kind) -> Option<Vec<Limit>> {
    use Kind::{Any, Bits, Boolean, Bytes, Date, DateTime, Decimal, Float, Instant, Integer};
    use Kind::{Enum, Json, Set, Text, Time, Uuid};
    let when = |needed: bool, limit: Limit| Vec::from_iter(needed.then_some(limit));
    Some(match (&from.kind, held) {
        (Any, _)
        | (Boolean, Boolean)
        | (Uuid, Uuid)
        | (Decimal(None), Decimal(_) | Integer { .. } | Any) => vec![],
        (Bits(ours), Bits(theirs)) if ours == theirs => vec![],
        (Boolean, _) => whole_number(0, 1, held)?,
        (Bits(count), _) => whole_number(0, (1 << count) - 1, held)?,
        (Integer { min, max }, _) => whole_number(*min, *max, held)?,
        // A decimal type may hold NaN, whatever its digits.
        (Decimal(Some(digits)), Decimal(_) | Integer { .. } | Any) => vec![Limit::Digits(*digits)],
        (Float { single, finite }, Float { .. } | Any) => {
            let is_double = !matches!(held, Float { single: true, .. });
            let is_finite = matches!(held, Float { finite: true, .. });
            [when(*finite && !is_finite, Limit::Finite), when(*single && is_double, Limit::Single)]
                .concat()
        }
        (Text { length, nul }, Text { .. } | Any) => {
            let (room, takes_nul) = match held {
                Text { length, nul } => (*length, *nul),
                _ => (Length::Unlimited, true),
            };
            let mut limits = when(takes_nul && !nul, Limit::NoNul);
            match *length {
                _ if *length == room => {}
                Length::UpTo(most) => limits.push(Limit::Characters(most)),
                Length::Fixed(most) => {
                    limits.extend([Limit::Characters(most), Limit::NoTrailingSpace])
                }
                Length::UpToBytes(most) => limits.extend(octets(0, most)),
                Length::Unlimited => {}
            }
            match from.repertoire {
                repertoire if repertoire == to.repertoire => {}
                Repertoire::Unicode => {}
                Repertoire::Unknown => return None,
                repertoire => limits.push(Limit::Repertoire(repertoire)),
            }
            limits
        }
        (Bytes(length), Bytes(_) | Any) => match *length {
            _ if from.kind == *held => vec![],
            Length::Fixed(count) => Vec::from_iter(octets(count, count)),
            Length::UpTo(most) | Length::UpToBytes(most) => Vec::from_iter(octets(0, most)),
            Length::Unlimited => vec![],
        },
        (Enum(labels), Enum(_) | Text { .. } | Any) => {
            when(from.kind != *held, Limit::Label(labels.clone()))
        }
        (Set(labels), Set(_) | Text { .. } | Any) => {
            when(from.kind != *held, Limit::Labels(labels.clone()))
        }
        (Uuid, Text { .. } | Any) => vec![Limit::Uuid],
        (Json { nul, .. }, Text { .. } | Any) => {
            [vec![Limit::Json], when(!nul, Limit::JsonWithoutNul)].concat()
        }
        (Json { nul, any_number }, Json { nul: takes_nul, any_number: takes_any }) => [
            when(*takes_nul && !nul, Limit::JsonWithoutNul),
            when(*takes_any && !any_number, Limit::JsonWithShortNumbers),
        ]
        .concat(),
        (Date(calendar), Date(theirs)) => days(*calendar, Some(*theirs)),
        (Date(calendar), Any) => days(*calendar, None),
        (DateTime { calendar, precision } | Instant { calendar, precision }, _) => {
            let (theirs, digits) = match held {
                DateTime { calendar, precision } | Instant { calendar, precision } => {
                    (Some(*calendar), *precision)
                }
                Any => (None, u8::MAX),
                _ => return None,
            };
            [days(*calendar, theirs), when(digits > *precision, Limit::Precision(*precision))]
                .concat()
        }
        (Time { of_day, precision }, Time { .. } | Any) => {
            let is_of_day = matches!(held, Time { of_day: true, .. });
            let is_finer = !matches!(held, Time { precision: digits, .. } if digits <= precision);
            let (least, most) =
                if *of_day { ("00:00:00", "24:00:00") } else { ("-838:59:59", "838:59:59") };
            [
                when(!is_of_day, Limit::Span(least, most)),
                when(is_finer, Limit::Precision(*precision)),
            ]
            .concat()
        }
        (Text { length: Length::Unlimited, .. } | Bytes(Length::Unlimited), _) => vec![],
        _ => return None,
    })
}

/// No engine takes a longer value than this anyway.
fn octets(least: u64, most: u64) -> Option<Limit> {
    (most < 1 << 30).then_some(Limit::Octets(least, most))
}

fn whole_number(least: i128, most: i128, held: &Kind) -> Option<Vec<Limit>> {
    let between = Limit::Between(least, most);
    match held {
        Kind::Boolean => Some(vec![]),
        Kind::Integer { min, max } if least <= *min && *max <= most => Some(vec![]),
        Kind::Integer { .. } | Kind::Decimal(Some(Digits { scale: 0, .. })) | Kind::Any => {
            Some(vec![between])
        }
        Kind::Decimal(_) => Some(vec![between, Limit::Digits(Digits { precision: 20, scale: 0 })]),
        _ => None,
    }
}

fn days(ours: Calendar, theirs: Option<Calendar>) -> Vec<Limit> {
    match ours {
        _ if Some(ours) == theirs => vec![],
        Calendar::Wide => vec![Limit::RealDay],
        Calendar::FourDigits if theirs == Some(Calendar::Wide) => {
            vec![Limit::Days("0001-01-01 00:00:00", None)]
        }
        Calendar::FourDigits => vec![],
        Calendar::Unix32 => vec![Limit::Days("1970-01-01 00:00:01", Some("2038-01-19 03:14:08"))],
    }
}
