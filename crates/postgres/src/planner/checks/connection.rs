//! Whether the URLs lead to the right kind of place.

use segue_core::findings::blocker;
use segue_core::{Finding, Job, Result, Role};

use crate::Postgres;
use crate::planner::server::Server;

pub fn pooler(db: &Postgres, server: &Server) -> Option<Finding> {
    let role = db.role;
    server.pooled.then(|| {
        Finding::choice(
            format!("pooler:{role}"),
            format!("the {role}'s URL leads to a pooler, which may mix up settings and locks"),
            "give the host and port of the PostgreSQL server itself",
            "go on, if it gives each client a server connection of its own",
        )
    })
}

pub fn standby(db: &Postgres, server: &Server, job: Job) -> Option<Finding> {
    let role = db.role;
    (server.standby && (job == Job::Move || role == Role::Target)).then(|| {
        blocker(
            format!("standby:{role}"),
            format!("the {role} is a standby, which takes no writes"),
            "give the URL of its primary",
        )
    })
}

/// Addresses can differ for one database, and identifiers be equal for clones. Locks do not lie.
pub async fn same_database(source: &Postgres, target: &Postgres) -> Result<Option<Finding>> {
    let (mut here, mut there) = tokio::try_join!(source.session(), target.session())?;
    let lock = format!("pg_try_advisory_xact_lock({})", fastrand::i64(0..));
    here.run(&format!("BEGIN; SELECT {lock}")).await?;
    let distinct = there.holds(&lock, &[]).await?;
    here.run("ROLLBACK").await?;
    Ok((!distinct).then(|| {
        blocker(
            "same-database",
            "the source and the target are the same database",
            "name another database or server with --to",
        )
    }))
}
