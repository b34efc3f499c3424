//! The grants that concern one database.

use std::collections::{BTreeMap, BTreeSet};

use segue_core::Result;
use segue_mysqlclient::Row;

use crate::MySql;
use crate::error::Classify;
use crate::planner::side::DENIED;
use crate::programs::quote_definer;
use crate::session::Session;
use crate::sql::{join, quote_bytes, quote_ident};

/// MariaDB has privileges of its own, for features that do not move.
const PRIVILEGES: [&str; 18] = [
    "SELECT",
    "INSERT",
    "UPDATE",
    "DELETE",
    "CREATE",
    "DROP",
    "REFERENCES",
    "INDEX",
    "ALTER",
    "CREATE TEMPORARY TABLES",
    "LOCK TABLES",
    "EXECUTE",
    "CREATE VIEW",
    "SHOW VIEW",
    "CREATE ROUTINE",
    "ALTER ROUTINE",
    "EVENT",
    "TRIGGER",
];

/// What one account may do with the database, or with one object in it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Grant {
    /// `user@host`.
    account: String,
    /// Its kind and name.
    object: Option<(String, String)>,
    privilege: String,
    column: Option<String>,
}

pub struct Rights {
    /// `None` if Segue's account may not list them.
    pub accounts: Option<BTreeSet<String>>,
    grants: BTreeSet<Grant>,
    /// Pairs of an account and a privilege that it has everywhere.
    global: BTreeSet<(String, String)>,
    pub own_account: String,
    /// Whether `_` and `%` in a granted database's name stand for other characters.
    has_wildcards: bool,
    /// Whether Segue's account may hand out all of [`PRIVILEGES`].
    pub may_grant: bool,
}

impl Rights {
    pub async fn read(db: &MySql) -> Result<Self> {
        let mut session = db.server_session().await?;
        let name = format!(
            "CONVERT({} USING utf8mb4) COLLATE utf8mb4_bin",
            quote_bytes(db.name().as_bytes())
        );
        let outcomes = session
            .run(format!(
            "SELECT grantee, privilege_type, NULL, NULL FROM information_schema.schema_privileges
               WHERE {name} LIKE CONVERT(table_schema USING utf8mb4)
             UNION ALL SELECT grantee, privilege_type, table_name, NULL
               FROM information_schema.table_privileges WHERE table_schema = {name}
             UNION ALL SELECT grantee, privilege_type, table_name, column_name
               FROM information_schema.column_privileges WHERE table_schema = {name};
             SELECT grantee, privilege_type, is_grantable FROM information_schema.user_privileges;
             SELECT CURRENT_USER(); SHOW VARIABLES LIKE 'partial_revokes'"
        ))
            .await?;
        let account = |row: &Row| row.text(0).replacen("'@'", "@", 1).trim_matches('\'').to_owned();
        let grant = |row: &Row| Grant {
            account: account(row),
            object: row.get(2).map(|table| ("TABLE".to_owned(), table.to_owned())),
            privilege: row.text(1).to_owned(),
            column: row.get(3).map(str::to_owned),
        };
        let mut grants: BTreeSet<_> = outcomes[0].rows.iter().map(grant).collect();
        let routines = format!(
            "SELECT CONCAT(user, '@', host), routine_type, routine_name, UPPER(proc_priv)
             FROM mysql.procs_priv WHERE CONVERT(db USING utf8mb4) = {name}"
        );
        for row in if_allowed(&mut session, &routines).await?.unwrap_or_default() {
            grants.extend(row.text(3).split(',').map(|privilege| Grant {
                account: row.text(0).to_owned(),
                object: Some((row.text(1).to_owned(), row.text(2).to_owned())),
                privilege: privilege.to_owned(),
                column: None,
            }));
        }
        grants.retain(|grant| PRIVILEGES.contains(&grant.privilege.as_str()));
        let accounts =
            if_allowed(&mut session, "SELECT CONCAT(user, '@', host) FROM mysql.user").await?;
        let own_account = outcomes[2].rows[0].text(0).to_owned();
        let grantable =
            outcomes[1].rows.iter().filter(|row| row.flag(2) && account(row) == own_account);
        let grantable: Vec<_> = grantable.map(|row| row.text(1)).collect();
        Ok(Self {
            may_grant: PRIVILEGES.iter().all(|privilege| grantable.contains(privilege)),
            accounts: accounts.map(|rows| rows.iter().map(|row| row.text(0).to_owned()).collect()),
            grants,
            global: outcomes[1]
                .rows
                .iter()
                .map(|row| (account(row), row.text(1).to_owned()))
                .collect(),
            own_account,
            has_wildcards: !outcomes[3].rows.iter().any(|row| row.flag(1)),
        })
    }

    pub fn has_account(&self, account: &str) -> bool {
        self.accounts.as_ref().is_some_and(|accounts| accounts.contains(account))
    }

    fn allows(&self, grant: &Grant) -> bool {
        let on_database = Grant { object: None, column: None, ..grant.clone() };
        self.grants.contains(grant)
            || self.grants.contains(&on_database)
            || self.global.contains(&(on_database.account, on_database.privilege))
    }

    /// For each account, `PRIVILEGES ON OBJECT` for what it has `here` and lacks in these rights.
    pub fn lacking(
        &self,
        here: &Self,
        db: &MySql,
        moved: impl Fn(&str) -> bool,
    ) -> BTreeMap<String, Vec<String>> {
        let mut grouped = BTreeMap::<_, Vec<_>>::new();
        for grant in
            here.grants.iter().filter(|it| it.account != here.own_account && !self.allows(it))
        {
            let object = match &grant.object {
                Some((_, name)) if !moved(name) => continue,
                Some((kind, name)) => {
                    format!("{kind} {}.{}", quote_ident(db.name()), quote_ident(name))
                }
                None if self.has_wildcards => {
                    format!("{}.*", quote_ident(&db.name().replace('_', r"\_").replace('%', r"\%")))
                }
                None => format!("{}.*", quote_ident(db.name())),
            };
            let column = grant.column.as_ref().map(|name| format!(" ({})", quote_ident(name)));
            let privilege = format!("{}{}", grant.privilege, column.unwrap_or_default());
            grouped.entry((&grant.account, object)).or_default().push(privilege);
        }
        let mut lacking = BTreeMap::<_, Vec<_>>::new();
        for ((account, object), privileges) in grouped {
            lacking
                .entry(account.clone())
                .or_default()
                .push(format!("{} ON {object}", join(privileges, ", ")));
        }
        lacking
    }

    /// The statements that give `account` these rights here.
    pub fn remedy(&self, db: &MySql, account: &str, rights: &[String]) -> String {
        let quoted = quote_definer(account);
        let create = format!("CREATE USER IF NOT EXISTS {quoted} IDENTIFIED BY '...';");
        let grants = rights.iter().map(|right| format!("GRANT {right} TO {quoted};"));
        let statements = (!self.has_account(account)).then_some(create).into_iter().chain(grants);
        format!("on the {}: {}", db.role, join(statements, " "))
    }
}

async fn if_allowed(session: &mut Session, sql: &str) -> Result<Option<Vec<Row>>> {
    match session.query(sql).await {
        Err(error) if error.code() == Some(DENIED) => Ok(None),
        rows => rows.map(Some).classify(session.role()),
    }
}
