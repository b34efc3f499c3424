//! Parsers of single values.

use std::time::Duration;

use bytesize::ByteSize;
use segue_core::{Replica, TrafficType, WorkflowName};

const MIN_CHUNK: ByteSize = ByteSize::kib(8);
const LONGEST_DURATION: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = humantime::parse_duration(text).ok().filter(|parsed| *parsed <= LONGEST_DURATION);
    parsed.ok_or_else(|| "write up to a year with its unit, such as 500ms, 30s or 2h".to_owned())
}

pub fn chunk_size(text: &str) -> Result<u64, String> {
    let size = text.parse::<ByteSize>().ok().filter(|size| *size >= MIN_CHUNK);
    size.map(|size| size.0).ok_or_else(|| format!("write at least {MIN_CHUNK}, such as 64MiB"))
}

pub fn cell(text: &str) -> Result<String, String> {
    text.trim().parse::<WorkflowName>().map(|name| name.to_string()).map_err(|error| error.message)
}

pub fn replica(text: &str) -> Result<Replica, String> {
    let form = || "write replica=URL or rdonly=URL, with a cell as in replica:a=URL".to_owned();
    let (label, url) = text.split_once('=').ok_or_else(form)?;
    let (traffic, in_cell) = label.split_once(':').map_or((label, None), |(t, c)| (t, Some(c)));
    let traffic = traffic.parse().ok().filter(|traffic| *traffic != TrafficType::Primary);
    Ok(Replica {
        traffic: traffic.ok_or_else(form)?,
        cell: in_cell.map(cell).transpose()?,
        url: url.to_owned(),
    })
}
