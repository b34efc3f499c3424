//! Faults that tests inject before and after every commit. Release builds have none.
//!
//! `SEGUE_FAILPOINT` holds comma-separated rules `NAME=ACTION[@N]`, which act the Nth time:
//! `kill` ends the process at once, `error` fails as a dropped connection would, and `hold:PATH`
//! waits until that file exists. The rule `trace` logs each failpoint that is reached.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use segue_core::{Error, Result, Writer};

const KILLED: i32 = 137;

struct Rule {
    name: String,
    action: String,
    remaining: AtomicU32,
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let rules = std::env::var("SEGUE_FAILPOINT").unwrap_or_default();
    let parse = |rule: &str| {
        let (name, action) = rule.split_once('=').unwrap_or((rule, ""));
        let (action, nth) = action.rsplit_once('@').unwrap_or((action, "1"));
        let remaining = AtomicU32::new(nth.parse().unwrap_or(1));
        Rule { name: name.to_owned(), action: action.to_owned(), remaining }
    };
    rules.split(',').filter(|rule| !rule.is_empty()).map(parse).collect()
});

pub async fn commit(writer: &mut dyn Writer, name: &str) -> Result<()> {
    around(name, writer.commit()).await
}

/// Runs `work` between the failpoints `NAME.before` and `NAME.after`.
pub async fn around<T>(name: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    reach(name, "before").await?;
    let result = work.await?;
    reach(name, "after").await?;
    Ok(result)
}

async fn reach(name: &str, moment: &str) -> Result<()> {
    if !cfg!(debug_assertions) || RULES.is_empty() {
        return Ok(());
    }
    let name = format!("{name}.{moment}");
    for rule in RULES.iter() {
        let due = rule.name == name && rule.remaining.fetch_sub(1, Ordering::Relaxed) == 1;
        if due || rule.name == "trace" {
            tracing::warn!("failpoint {name} reached");
        }
        if !due {
            continue;
        }
        match rule.action.strip_prefix("hold:") {
            Some(path) => {
                while !std::path::Path::new(path).exists() {
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
            }
            None if rule.action == "kill" => std::process::exit(KILLED),
            None => return Err(Error::transient(format!("failpoint {name}"))),
        }
    }
    Ok(())
}
