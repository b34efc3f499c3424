//! Whether tables can be followed by a field.

use segue_core::findings::{blocker, warning};
use segue_core::{Finding, Reader, Result, Severity, Table, shell_word};

pub async fn findings(reader: &dyn Reader, tables: &[Table], field: &str) -> Result<Vec<Finding>> {
    let mut findings = vec![warning(
        "cursor-deletes",
        format!("deletes cannot be seen by following {field}, so the target keeps deleted rows"),
        "mark rows as deleted in a column, or follow the source's log by leaving out --cursor",
    )];
    for table in tables {
        let found = of_table(reader, table, field).await?;
        let is_readable = found.as_ref().is_none_or(|it| it.severity == Severity::Warning);
        findings.extend(found);
        // A document store takes any name for a field.
        if is_readable
            && table.estimated_rows > 0
            && reader.cursor(table, field)?.step(None, Some(1)).await?.is_none()
        {
            findings.push(warning(
                format!("cursor-unset:{}", table.name),
                format!(
                    "no row of {} has a value in {field}, so each run reads them all",
                    table.name
                ),
                "check the field's spelling",
            ));
        }
    }
    Ok(findings)
}

pub async fn of_table(reader: &dyn Reader, table: &Table, field: &str) -> Result<Option<Finding>> {
    let name = &table.name;
    let exclude = format!("leave it out with --exclude-tables {}", shell_word(&name.to_string()));
    let examine = async { reader.cursor(table, field)?.missing_index().await };
    Ok(match examine.await {
        Err(error) if error.is_transient() => return Err(error),
        Err(error) => Some(blocker(
            format!("cursor-field:{name}"),
            error.message,
            format!("follow another field, or {exclude}"),
        )),
        Ok(_) if !table.is_keyed() => Some(blocker(
            format!("cursor-key:{name}"),
            format!("{name} has no key, by which a row that is read again replaces itself"),
            format!("give it a primary key, or {exclude}"),
        )),
        Ok(missing) => missing.map(|create| {
            let message = format!("{name} has no index on {field}, so each chunk reads all of it");
            warning(format!("cursor-index:{name}"), message, format!("on the source: {create}"))
        }),
    })
}
