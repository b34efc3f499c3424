//! Definitions commit by themselves, so after a crash a script may be run a second time.

use segue_core::{Result, Role};

use crate::error::{Classify, NO_SUCH_TABLE};
use crate::lexer::{statements, tokens};
use crate::programs::encoded;
use crate::session::Session;

/// A table, column, index, primary key, routine, trigger, event, foreign key or check of this name
/// exists.
const ALREADY_THERE: [u16; 9] = [1050, 1060, 1061, 1068, 1304, 1359, 1537, 1826, 3822];
/// And the same for those that do not, views, sequences and grants too.
const ALREADY_GONE: [u16; 13] =
    [NO_SUCH_TABLE, 1051, 1091, 1141, 1147, 1305, 1360, 1403, 1539, 3821, 3940, 4091, 4092];
/// MariaDB's words for a foreign key whose name is taken.
const DUPLICATE_FOREIGN_KEY: &str = "errno: 121";

/// Runs the statements of `script`, leaving out those whose work is done. What they set lasts only
/// to the end of the script, and text is converted to any `character_set_client` that they set.
pub async fn execute(session: &mut Session, script: &str) -> Result<()> {
    let is_set = |statement: &&str| tokens(statement).next().is_some_and(|verb| verb.is("SET"));
    let statements = statements(script);
    if statements.iter().any(is_set) {
        session.discard();
    }
    for statement in &statements {
        run_once(session, statement).await?;
    }
    session.restore_settings().await
}

async fn run_once(session: &mut Session, statement: &str) -> Result<()> {
    let sql = encoded(session, statement).await?;
    let result = match session.role() {
        // Guards are dropped while the application uses the target.
        Role::Target if !statement.starts_with("DROP TRIGGER") => {
            session.batch(&sql).await.map(drop)
        }
        _ => session.try_politely(&sql).await,
    };
    let Err(error) = &result else { return Ok(()) };
    let creates =
        tokens(statement).next().is_some_and(|verb| verb.is("CREATE") || verb.is("GRANT"));
    let removes = !creates
        && tokens(statement).any(|word| ["DROP", "RENAME", "REVOKE"].iter().any(|it| word.is(it)));
    let code = error.code().unwrap_or_default();
    let is_done = if removes {
        ALREADY_GONE.contains(&code)
    } else {
        ALREADY_THERE.contains(&code) || error.to_string().contains(DUPLICATE_FOREIGN_KEY)
    };
    if is_done { Ok(()) } else { result.classify(session.role()) }
}
