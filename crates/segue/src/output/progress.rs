//! A bar on a terminal, and plain lines elsewhere.

use std::convert::Infallible;
use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressDrawTarget, ProgressStyle};
use segue_engine::{Activity, ActivityReport};

use super::{Output, print_json, text};

const BAR_INTERVAL: Duration = Duration::from_millis(200);
const LINE_INTERVAL: Duration = Duration::from_secs(10);
const BAR_STEPS: u64 = 1000;

impl Output {
    /// Reports until it is dropped. Only a command that `keeps_running` prints JSON lines.
    pub async fn follow(&self, activity: &Activity, keeps_running: bool) -> Infallible {
        let on_terminal = std::io::stderr().is_terminal() && !self.json;
        if on_terminal {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
            self.bar.set_length(BAR_STEPS);
        }
        loop {
            tokio::time::sleep(if on_terminal { BAR_INTERVAL } else { LINE_INTERVAL }).await;
            let report = activity.report();
            if on_terminal {
                self.draw(&report);
            } else if self.json && keeps_running {
                print_json(&report);
            } else if report.fraction_done.is_some() || report.rows_per_second > 0 {
                tracing::info!("{}", describe(&report));
            }
        }
    }

    fn draw(&self, report: &ActivityReport) {
        let template = if report.fraction_done.is_some() {
            "{bar:24} {wide_msg}"
        } else {
            "{spinner} {wide_msg}"
        };
        self.bar.set_style(ProgressStyle::with_template(template).expect("a valid template"));
        self.bar.set_position((report.fraction_done.unwrap_or(0.0) * BAR_STEPS as f64) as u64);
        self.bar.set_message(describe(report));
        self.bar.tick();
    }
}

pub fn describe(report: &ActivityReport) -> String {
    let mut parts = vec![report.doing.clone()];
    parts.extend(report.fraction_done.map(|fraction| format!("{:.0}%", fraction * 100.0)));
    if report.rows_per_second > 0 {
        parts.push(format!("{}/s", text::count(report.rows_per_second, "row")));
        parts.push(format!("{}/s", text::bytes(report.bytes_per_second)));
    }
    parts.extend(report.seconds_left.map(|seconds| format!("{} left", text::span(seconds))));
    parts.extend(report.lag_ms.map(|lag| match lag {
        0..10_000 => format!("lag {lag} ms"),
        _ => format!("lag {}", text::span(lag / 1000)),
    }));
    parts.join(", ")
}
