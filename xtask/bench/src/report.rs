//! The table of results.

use crate::samples::Samples;

/// Printed when dropped, so that a job that fails does not lose the results before it.
#[derive(Default)]
pub struct Report {
    lines: Vec<String>,
}

impl Report {
    /// Seconds of Segue and of a peer, and how many times faster Segue is and has to be.
    pub fn ratio(
        &mut self,
        job: &str,
        samples: &Samples,
        [segue, peer]: [&str; 2],
        least: Option<f64>,
    ) {
        let Some(theirs) = samples.median(peer) else { return };
        let ours = samples.median(segue);
        let ratio = ours.map(|ours| theirs / ours);
        self.row([
            job,
            &show(ours, " s"),
            peer,
            &show(Some(theirs), " s"),
            &show(ratio, "×"),
            &least.map_or_else(String::new, |least| format!("{least}×")),
            verdict(ratio.zip(least).map(|(ratio, least)| ratio >= least)),
        ]);
    }

    /// A figure of Segue's that has to stay within a bound, beside a peer's if there is one.
    pub fn bounded(
        &mut self,
        job: &str,
        unit: &str,
        ours: Option<f64>,
        peer: Option<(&str, f64)>,
        most: Option<f64>,
    ) {
        let unit = format!(" {unit}");
        self.row([
            job,
            &show(ours, &unit),
            peer.map_or("", |(name, _)| name),
            &show(peer.map(|(_, theirs)| theirs), &unit),
            &show(ours.zip(peer).map(|(ours, (_, theirs))| theirs / ours), "×"),
            &most.map_or_else(String::new, |most| format!("≤ {most}{unit}")),
            verdict(ours.zip(most).map(|(ours, most)| ours <= most)),
        ]);
    }

    fn row(&mut self, cells: [&str; 7]) {
        self.lines.push(line(cells));
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        println!("\n{}", line(["job", "Segue", "peer", "its figure", "ratio", "required", ""]));
        println!("{}", self.lines.join("\n"));
    }
}

fn line([job, ours, peer, theirs, ratio, required, verdict]: [&str; 7]) -> String {
    let figures = format!("{job:<30}{ours:>10}  {peer:<16}{theirs:>10}{ratio:>8}{required:>10}");
    format!("{figures}  {verdict}").trim_end().to_owned()
}

fn show(value: Option<f64>, unit: &str) -> String {
    value.map_or_else(|| "-".to_owned(), |value| format!("{value:.2}{unit}"))
}

fn verdict(is_met: Option<bool>) -> &'static str {
    is_met.map_or("", |is_met| if is_met { "met" } else { "MISSED" })
}
