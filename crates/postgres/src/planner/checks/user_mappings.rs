//! The options of a user mapping, which the server hides from most accounts and so from a dump.

use segue_core::{Finding, Result};

use crate::session::Session;

pub async fn check(session: &mut Session) -> Result<Vec<Finding>> {
    // The condition is the one by which `pg_user_mappings` shows them.
    let sql = "
        SELECT m.usename, m.srvname FROM pg_user_mappings m JOIN pg_foreign_server s ON s.oid = srvid
        WHERE umoptions IS NULL AND current_setting('is_superuser') = 'off'
          AND NOT (m.usename = current_user AND has_server_privilege(srvid, 'USAGE'))
          AND NOT (umuser = 0 AND pg_has_role(srvowner, 'USAGE'))
        ORDER BY 2, 1";
    let mappings = session.rows(sql, &[]).await?;
    let findings = mappings.iter().map(|row| {
        let (user, server) = (row.text(0), row.text(1));
        Finding::choice(
            format!("user-mapping:{server}.{user}"),
            format!("the options with which {user} reaches server {server} cannot be read"),
            "use a superuser's account on the source",
            "create the mapping empty, and set its options yourself with ALTER USER MAPPING",
        )
    });
    Ok(findings.collect())
}
