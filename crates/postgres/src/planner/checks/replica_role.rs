//! Whether rows can be written without firing triggers and foreign keys a second time.

use segue_core::findings::blocker;
use segue_core::{Finding, Result};

use crate::session::Session;

/// `writer` has already tried to take the role, unless it had it by default.
pub async fn check(writer: &mut Session) -> Result<Option<Finding>> {
    let sql = "SELECT quote_ident(current_user)
               WHERE current_setting('session_replication_role') <> 'replica'";
    let Some(account) = writer.value(sql, &[]).await? else { return Ok(None) };
    let role = writer.role();
    let fix = if writer.server_version() >= 15 {
        format!("GRANT SET ON PARAMETER session_replication_role TO {account};")
    } else {
        format!(
            "ALTER ROLE {account} SET session_replication_role = replica; \
             and let only Segue use that account"
        )
    };
    Ok(Some(blocker(
        format!("replica-role:{role}"),
        format!(
            "{account} may not set session_replication_role on the {role}, so triggers would fire twice"
        ),
        format!("on the {role}, as a superuser: {fix}"),
    )))
}
