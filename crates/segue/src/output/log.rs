use std::fmt::{Debug, Write as _};
use std::io::{IsTerminal, Write as _};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use indicatif::ProgressBar;
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::text::printable;

pub static ONLY_PROBLEMS: AtomicBool = AtomicBool::new(false);

/// Writes our own events to stderr, above the progress bar.
struct Lines {
    bar: ProgressBar,
    with_time: bool,
}

pub fn install(bar: ProgressBar) {
    let lines = Lines { bar, with_time: !std::io::stderr().is_terminal() };
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines));
}

impl<S: Subscriber> Layer<S> for Lines {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().starts_with("segue") && *metadata.level() <= Level::INFO
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if *event.metadata().level() == Level::INFO && ONLY_PROBLEMS.load(Ordering::Relaxed) {
            return;
        }
        let mut line = String::new();
        if self.with_time {
            let _ = write!(line, "{} ", humantime::format_rfc3339_millis(SystemTime::now()));
        }
        line.push_str(match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        });
        event.record(&mut |_: &Field, value: &dyn Debug| _ = write!(line, "{value:?}"));
        let line = printable(&line) + "\n";
        self.bar.suspend(|| drop(std::io::stderr().write_all(line.as_bytes())));
    }
}
