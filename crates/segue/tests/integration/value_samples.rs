//! Types with their extreme values. Neighbours in a list differ as little as the type allows.

use fastrand::Rng;

pub const USER_TYPES: &str = r#"
    CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION ltree;
    CREATE TYPE mood AS ENUM ('sad', 'Sad', 'it''s, "ok"', '', 'NULL');
    CREATE TYPE pair AS (n numeric, note text, moods mood[]);
    CREATE TYPE span AS RANGE (subtype = float8);
    CREATE DOMAIN code AS varchar(3) CHECK (VALUE <> 'bad');
    CREATE DOMAIN short_code AS code;
    CREATE DOMAIN numbers AS int[];
    CREATE DOMAIN checked_pair AS pair;"#;

pub struct Samples {
    pub type_name: &'static str,
    pub can_be_key: bool,
    pub values: Vec<String>,
}

/// Each line is a type and its values, separated by `|`.
const ORDERED: &str = r#"
boolean|t|f
smallint|-32768|32767|0
integer|-2147483648|2147483647|0|-1
bigint|-9223372036854775808|9223372036854775807|9007199254740993|9007199254740992|0|4294967297
numeric|1.0|1.00|1e-30|0|0.000|NaN|-1e1000|1e-1000
numeric(5,2)|999.99|-999.99|0.01|NaN
real|0|-0|NaN|Infinity|-Infinity|1e-45|3.4028235e38|0.1|0.10000001
double precision|0|-0|NaN|Infinity|-Infinity|5e-324|1.7976931348623157e308|0.3|0.30000000000000004
money|-92233720368547758.08|92233720368547758.07|0.01
text|| |a|a |A|\N|\.|NULL|\x00|'|"|{a,b}|é|é|🙂
varchar(4)||a|a |abcd
character(4)||a| a|abcd
bpchar|a|a |a  |b
"char"|a|A|\| 
name||a|aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
bytea|\x|\x00|\x0000|\x00ff5c|\x5c783030|\x0a0d09
bit(3)|000|101|111
bit varying||0|00|10101010101
date|4713-11-24 BC|5874897-12-31|0001-01-01|0001-01-01 BC|2001-02-03|2001-03-02|infinity|-infinity
time|00:00|24:00|23:59:59.999999
timetz|12:00+00|13:00+01|24:00-15:59|00:00+15:59:59
timestamp|4713-11-24 00:00 BC|294276-12-31 23:59:59.999999|2001-02-03 04:05:06.000007|infinity|-infinity
timestamp(0)|2001-02-03 04:05:06|2001-02-03 04:05:07
timestamptz|2021-10-31 00:30Z|2021-10-31 01:30Z|1800-01-01 00:00Z|0001-01-01 00:00Z BC|294276-12-31 00:00Z|infinity
interval|1 day|24 hours|1 mon|30 days|-1 day +1 hour|-1 day -1 hour|178000000 years|-0.000001 seconds
interval year to month|1 year 1 mon|-1 mon
uuid|00000000-0000-0000-0000-000000000000|ffffffff-ffff-ffff-ffff-ffffffffffff
inet|1.2.3.4|1.2.3.4/8|::ffff:1.2.3.4|::/0
cidr|10.0.0.0/8|10.0.0.0/9|::1/128
macaddr|00:00:00:00:00:00|ff:ff:ff:ff:ff:ff
macaddr8|00:00:00:00:00:00:00:00|ff:ff:ff:ff:ff:ff:ff:ff
jsonb|null|"null"|1.0|1.00|{"a": [1e400, "\n\\\""]}|[]|{}
tsvector||a:1A b:2|a:1B b:2|'it''s' '\\'
tsquery|a & !b|a <2> b:*AB|'it''s'
oid|0|4294967295
xid8|1|18446744073709551615
tid|(0,0)|(4294967295,65535)
pg_lsn|0/0|FFFFFFFF/FFFFFFFF
regclass|pg_class|public.keys_0
regtype|integer|public.mood
int4range|empty|(,)|[1,2)|[-2147483648,2147483647)
int8range|empty|[1,)
numrange|[1.0,2]|[1.00,2]|(1.0,2]
daterange|[2001-02-03,infinity]|[2001-02-03,)
tsrange|[2001-02-03 04:05,)|empty
tstzrange|[2021-10-31 00:30Z,2021-10-31 01:30Z]|(,)
integer[]|{}|{NULL}|{1,2}|[0:1]={1,2}|{{1},{2}}|{{1,2}}
text[]|{""}|{NULL}|{"NULL"}|{"a,b","\\","\""}|{" "}
double precision[]|{0}|{-0}|{0.30000000000000004,NaN}
mood|sad|Sad|it's, "ok"||NULL
pair|(,,)|(,"",)|(1.0,"a ""b""","{sad,NULL}")|(1.00,"a ""b""","{sad,NULL}")
checked_pair|(,,)|(1,a,{})
span|[0,0.30000000000000004]|[-0,0.30000000000000004]|empty
short_code||a|a |abc
numbers|{}|{1,NULL}|[2:3]={1,NULL}
citext|a|A|b|é
hstore||a=>NULL|a=>"NULL"|"\""=>"\\"
ltree||a.b|a.B"#;

const UNORDERED: &str = r#"
json|null|{"a":1,"a":2}|{"a":1, "a":2}|"\u0000"|1.0| 1.0
jsonpath|$.a[*] ? (@ > 1.0)|strict $."b c"
xml||<a/>|<a></a>|text <b>é</b> &amp;|<?xml version="1.1"?><a/>
point|(0,0)|(-0,0)|(0.30000000000000004,NaN)|(1e-300,Infinity)
line|{1,2,3}|{2,4,6}
lseg|[(0,0),(1,1)]|[(1,1),(0,0)]
box|(1,1),(0,0)|(2,2),(1,1)
path|[(0,0),(1,1)]|((0,0),(1,1))
polygon|((0,0),(1,1),(1,0))|((1,1),(1,0),(0,0))
circle|<(0,0),1>|<(1,1),1>
xid|3|4294967295
cid|0|4294967295
pg_snapshot|10:20:10,14|10:20:
txid_snapshot|10:20:10,14|10:20:
aclitem|admin=r/admin|=arw/admin
refcursor|a|b"#;

const ORDERED_SINCE_17: &str = r#"
numeric|Infinity|-Infinity
numeric(2,-3)|99000|-1000
interval|infinity|-infinity
"char"|\377|\200
int4multirange|{}|{[1,2),[3,4)}
tstzmultirange|{[2021-10-31 00:30Z,)}|{}"#;

pub fn samples(version: u32, seed: u64) -> Vec<Samples> {
    let parse = |lines: &'static str, can_be_key| {
        lines.lines().skip(1).map(move |line| {
            let (type_name, values) = line.split_once('|').expect("a type and its values");
            Samples { type_name, can_be_key, values: values.split('|').map(Into::into).collect() }
        })
    };
    let recent = if version >= 17 { ORDERED_SINCE_17 } else { "" };
    let mut random = Rng::with_seed(seed);
    let mut all: Vec<_> =
        parse(ORDERED, true).chain(parse(recent, true)).chain(parse(UNORDERED, false)).collect();
    for Samples { type_name, values, .. } in &mut all {
        values.extend((0..20).map_while(|_| random_value(type_name, &mut random)));
    }
    all
}

fn random_value(type_name: &str, random: &mut Rng) -> Option<String> {
    const AWKWARD: [char; 16] = [
        '\\', '\t', '\n', '\r', '\u{1}', '\u{8}', '"', '\'', ',', '{', ' ', '.', 'N', 'x', 'ß',
        '🙂',
    ];
    Some(match type_name {
        "bigint" => random.i64(..).to_string(),
        "numeric" => format!("{}e{}", random.i128(..), random.i32(-60..60)),
        "real" => format!("{:e}", f32::from_bits(random.u32(..))),
        "double precision" => format!("{:e}", f64::from_bits(random.u64(..))),
        "text" => (0..random.usize(5..20)).map(|_| AWKWARD[random.usize(..16)]).collect(),
        "bytea" => format!("\\x{:032x}", random.u128(..)),
        "uuid" => format!("{:032x}", random.u128(..)),
        "timestamptz" => {
            let (year, day, micros) =
                (random.u32(1..9999), random.u32(1..29), random.u32(..999_999));
            format!("{year:04}-{:02}-{day:02} 01:02:03.{micros:06}Z", random.u32(1..13))
        }
        "interval" => {
            format!(
                "{} mons {} days {} microseconds",
                random.i16(..),
                random.i16(..),
                random.i32(..)
            )
        }
        _ => return None,
    })
}
