//! Named groups of settings in `pg_service.conf`.

use std::{fs, path::Path, path::PathBuf};

use super::{Environment, Settings, invalid};
use crate::Result;

pub(super) fn add_defaults(settings: &mut Settings, environment: Environment) -> Result<()> {
    let service = settings.get("service").map(str::to_owned).or_else(|| environment("PGSERVICE"));
    let Some(service) = service.filter(|name| !name.is_empty()) else { return Ok(()) };
    let path = |variable| environment(variable).map(PathBuf::from);
    let personal = path("PGSERVICEFILE").or_else(|| Some(path("HOME")?.join(".pg_service.conf")));
    let system_folder = path("PGSYSCONFDIR").unwrap_or_else(|| "/etc/postgresql-common".into());
    for file in personal.into_iter().chain([system_folder.join("pg_service.conf")]) {
        if file.exists() && add_section(settings, &file, &service)? {
            return Ok(());
        }
    }
    Err(invalid("the service is not defined; add it to ~/.pg_service.conf or PGSERVICEFILE"))
}

/// Tells whether the file defines the service.
fn add_section(settings: &mut Settings, file: &Path, service: &str) -> Result<bool> {
    let text = fs::read_to_string(file)
        .map_err(|error| invalid(format!("cannot read {}: {error}", file.display())))?;
    let heading = format!("[{service}]");
    let mut lines = text.lines().map(str::trim).zip(1..);
    if !lines.any(|(line, _)| line.starts_with(&heading)) {
        return Ok(false);
    }
    for (line, number) in lines.take_while(|(line, _)| !line.starts_with('[')) {
        match line.split_once('=') {
            _ if line.is_empty() || line.starts_with('#') => {}
            Some((keyword, value)) if keyword != "service" && Settings::is_keyword(keyword) => {
                settings.set_default(keyword, value.to_owned());
            }
            _ => {
                let file = file.display();
                return Err(invalid(format!("line {number} of {file} is not a known setting")));
            }
        }
    }
    Ok(true)
}
