use std::str::FromStr;

use segue_core::Error;

/// Which committed transactions a snapshot sees, from the text of `pg_current_snapshot()`.
#[derive(Debug)]
pub struct Visibility {
    /// The stream has only the low half of each id.
    first_unassigned: u32,
    running: Vec<u32>,
}

impl Visibility {
    pub const QUERY: &str = "SELECT pg_current_snapshot()";

    #[inline]
    pub fn sees(&self, xid: u32) -> bool {
        // Ids wrap around, and the server keeps all that matter within half the circle.
        (xid.wrapping_sub(self.first_unassigned) as i32) < 0 && !self.running.contains(&xid)
    }
}

impl FromStr for Visibility {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let ids = text.split([':', ',']).filter(|id| !id.is_empty());
        let ids: Option<Vec<_>> = ids.map(|id| Some(id.parse::<u64>().ok()? as u32)).collect();
        match ids.as_deref() {
            Some([_oldest, first_unassigned, running @ ..]) => {
                Ok(Self { first_unassigned: *first_unassigned, running: running.to_vec() })
            }
            _ => Err(Error::failed(format!("'{text}' is not a snapshot"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sees_across_the_wraparound() {
        let snapshot: Visibility = "4294967290:4294967306:4294967290,4294967301".parse().unwrap();
        let seen =
            [u32::MAX - 6, u32::MAX - 5, u32::MAX, 4, 5, 9, 10].map(|xid| snapshot.sees(xid));
        assert_eq!(seen, [true, false, true, true, false, true, false]);
    }
}
