//! `ldes`, with the flags, variables and state file of the LDES Data Migrator.

use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use segue_core::{Error, Result};
use segue_engine::Activity;
use segue_engine::feed::Ldes;
use segue_kafka::Kafka;
use segue_mongo::{MongoSeries, SeriesFields};
use serde_json::json;
use tokio::sync::watch;

use crate::args::duration;
use crate::host::stop_signal;
use crate::output::{Exit, Output, text};

const MEMBERS: SeriesFields = SeriesFields {
    collection: "ingest_ldesmember",
    group: "collectionName",
    number: "sequenceNr",
    value: "model",
};
const STATE_FILE: &str = "./data/state.json";
const CHUNK_SIZE: u64 = 10_000;
const GAP_GRACE: Duration = Duration::from_secs(5);
/// For how long a signal waits for the state to be saved. Docker kills after ten seconds.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// All are text, because the migrator's container passes each flag, empty if it is not set.
#[derive(Args)]
#[command(after_help = "An empty value means the default. Progress is kept in ./data/state.json.")]
pub struct LdesArgs {
    /// The LDES Server's MongoDB, such as mongodb://localhost:27017 (required)
    #[arg(long, env = "MONGODB_URI", hide_env_values = true, value_name = "URI")]
    mongodb_uri: Option<String>,
    /// The database that holds ingest_ldesmember (required)
    #[arg(long, env = "MONGODB_DATABASE", hide_env_values = true, value_name = "NAME")]
    mongodb_database: Option<String>,
    /// HOST:PORT, several of them separated by commas, or a kafka:// URL (required)
    #[arg(long, env = "KAFKA_BROKER", hide_env_values = true, value_name = "BROKERS")]
    kafka_broker: Option<String>,
    /// The topic; {collection} in it gives each collection a topic of its own (required)
    #[arg(long, env = "KAFKA_TOPIC", hide_env_values = true, value_name = "TOPIC")]
    kafka_topic: Option<String>,
    /// Log only warnings and errors [default: false]
    #[arg(long, env = "SILENT", hide_env_values = true, value_name = "true|false")]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    silent: Option<String>,
    /// When to run: five cron fields, or six with seconds first [default: once]
    #[arg(long, env = "SCHEDULE", hide_env_values = true, value_name = "CRON")]
    schedule: Option<String>,
    /// After how many members the state is saved [default: 10000]
    #[arg(long, env = "CHUNK_SIZE", hide_env_values = true, value_name = "MEMBERS")]
    chunk_size: Option<String>,
    /// For how long a missing number holds back the members after it [default: 5s]
    #[arg(long, env = "GAP_GRACE", hide_env_values = true, value_name = "DURATION")]
    gap_grace: Option<String>,
    /// The migrator's container passes this and --port, and neither has any effect
    #[arg(long, hide = true)]
    host: Option<String>,
    #[arg(long, hide = true)]
    port: Option<String>,
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

/// The values of all `flags`, or an error that names each one without.
fn required<'a, const N: usize>(flags: [(&str, &'a Option<String>); N]) -> Result<[&'a str; N]> {
    let missing = flags.iter().filter(|(_, value)| given(value).is_none());
    let (causes, variables): (Vec<_>, Vec<_>) = missing
        .map(|(flag, _)| (format!("--{flag} is missing"), flag.to_uppercase().replace('-', "_")))
        .unzip();
    match causes.is_empty() {
        true => Ok(flags.map(|(_, value)| given(value).unwrap_or_default())),
        false => Err(Error::usage(causes.join(", "))
            .hint(format!("pass a value, or set {}", variables.join(", ")))),
    }
}

impl LdesArgs {
    fn migration(&self, stop: watch::Receiver<bool>) -> Result<Ldes> {
        let [uri, database, brokers, topic] = required([
            ("mongodb-uri", &self.mongodb_uri),
            ("mongodb-database", &self.mongodb_database),
            ("kafka-broker", &self.kafka_broker),
            ("kafka-topic", &self.kafka_topic),
        ])?;
        let schedule = given(&self.schedule).map(str::parse).transpose()?;
        let members = MongoSeries::new(uri, database, MEMBERS)?;
        let chunk_size = given(&self.chunk_size).map_or(Ok(CHUNK_SIZE), |text| {
            text.parse().ok().filter(|size| *size > 0).ok_or_else(|| {
                Error::usage(format!("--chunk-size is '{text}'")).hint("write a number from 1")
            })
        })?;
        let gap_grace = given(&self.gap_grace).map_or(Ok(GAP_GRACE), |text| {
            duration(text).map_err(|how| Error::usage(format!("--gap-grace is '{text}'")).hint(how))
        })?;
        let url = match brokers.contains("://") {
            true => brokers.to_owned(),
            false => format!("kafka://{}", brokers.replace(' ', "")),
        };
        Ok(Ldes {
            members: Arc::new(if schedule.is_some() { members.even_if_absent() } else { members }),
            broker: Arc::new(Kafka::new(&url)?),
            topic: topic.to_owned(),
            state_file: STATE_FILE.into(),
            schedule,
            chunk_size,
            gap_grace,
            activity: Activity::default(),
            stop,
        })
    }
}

pub async fn ldes(args: &LdesArgs, output: &Output) -> Result<Exit> {
    let is_silent = given(&args.silent).is_some_and(|text| text.eq_ignore_ascii_case("true"));
    if is_silent {
        output.log_only_problems();
    }
    let (signal, stop) = (stop_signal(), watch::Sender::new(false));
    let ldes = args.migration(stop.subscribe())?;
    let when = given(&args.schedule).map_or("once".to_owned(), |it| format!("at '{it}'"));
    tracing::info!("{}, {when}", ldes.route());
    let cut_short = async {
        signal.await;
        tracing::info!("stopping; the same command goes on");
        stop.send_replace(true);
        tokio::time::sleep(STOP_GRACE).await;
    };
    let report = |sent| {
        output.result(&json!({"sent": sent}), || format!("sent {}", text::count(sent, "member")));
    };
    tokio::select! {
        ended = ldes.run(report) => ended?,
        never = output.follow(&ldes.activity, false), if !is_silent => match never {},
        () = cut_short => {}
    }
    Ok(Exit::Done)
}
