//! Collecting measurements.

use std::collections::BTreeMap;

/// The measurements of each contender.
#[derive(Default)]
pub struct Samples(BTreeMap<&'static str, Vec<f64>>);

impl Samples {
    pub fn record(&mut self, contender: &'static str, value: f64) {
        eprintln!("  {contender}: {value:.2}");
        self.0.entry(contender).or_default().push(value);
    }

    /// `None` for a contender that did not take part.
    pub fn median(&self, contender: &str) -> Option<f64> {
        self.0.get(contender).map(|values| quantile(values, 0.5))
    }
}

/// The contenders in their order for this run, so that none always goes first.
pub fn in_turn<T>(contenders: &[T], run: u32) -> impl Iterator<Item = &T> {
    contenders.iter().cycle().skip(run as usize).take(contenders.len())
}

/// Interpolates between the two nearest values.
pub fn quantile(values: &[f64], fraction: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let position = (sorted.len() - 1) as f64 * fraction;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    below + (above - below) * position.fract()
}
