//! Whether Segue can create its own objects, and whether a fence would hold.

use segue_core::findings::blocker;
use segue_core::{Finding, Job, Result};

use crate::Postgres;
use crate::helpers::SCHEMA;
use crate::planner::probe::{fail_if, refusals};
use crate::planner::server::Server;
use crate::session::Session;
use crate::sql::quote_ident;

const READ_ONLY: &str = "25006";

pub async fn check(
    db: &Postgres,
    session: &mut Session,
    server: &Server,
    job: Job,
) -> Result<Option<Finding>> {
    let name = format!("segue_check_{:016x}", fastrand::u64(..));
    // Creating the real schema, even for a moment, would hold up a workflow that is starting.
    let has_schema = session.holds("to_regnamespace($1) IS NOT NULL", &[SCHEMA]).await?;
    let sequence = format!("{}.{name}", if has_schema { SCHEMA } else { &name });
    let create_schema = format!("CREATE SCHEMA {name};");
    let create_objects = format!(
        "{create_schema} CREATE SEQUENCE {sequence}; SELECT pg_sequence_last_value('{sequence}');
         CREATE FUNCTION {sequence}() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN END';"
    );
    let unlocked = fail_if(&format!(
        "NOT EXISTS (SELECT FROM pg_locks WHERE relation = '{sequence}'::regclass
                     AND pid = pg_backend_pid() AND mode = 'RowExclusiveLock')"
    ));
    let mut attempts = vec![create_schema, create_objects.clone()];
    if job == Job::Move {
        attempts.push(format!("{create_objects} {unlocked}"));
        attempts.push(format!("CREATE PUBLICATION {name}"));
    }
    let Some(failure) = refusals(session, &attempts).await?.into_iter().next() else {
        return Ok(None);
    };
    let (role, cause) = (db.role, &failure.message);
    let (account, database) = (quote_ident(&server.account), quote_ident(db.config.database()));
    Ok(Some(match failure.place {
        _ if failure.code == READ_ONLY => blocker(
            format!("read-only:{role}"),
            format!("{account} cannot write to the {role}: {cause}"),
            format!(
                "on the {role}: ALTER ROLE {account} IN DATABASE {database} \
                 SET default_transaction_read_only = off;"
            ),
        ),
        1 => blocker(
            format!("helper-schema:{role}"),
            format!("{account} cannot use schema {SCHEMA} on the {role}: {cause}"),
            format!("on the {role}: GRANT USAGE, CREATE ON SCHEMA {SCHEMA} TO {account};"),
        ),
        2 => blocker(
            format!("fence:{role}"),
            format!(
                "on the {role}, pg_sequence_last_value does not keep its lock until commit, so \
                 the fence would let writes through"
            ),
            "use an unmodified PostgreSQL 13 to 18, or stop the writers and use segue copy",
        ),
        _ => blocker(
            format!("database-create:{role}"),
            format!("{account} cannot create schemas and publications on the {role}: {cause}"),
            format!("on the {role}: GRANT CREATE ON DATABASE {database} TO {account};"),
        ),
    }))
}
