//! Creating and dropping the target database, and the scratch one that stands in for it.

use segue_core::{Catalog, Error, Result};
use serde::Deserialize;

use crate::Postgres;
use crate::error::{Classify, UNKNOWN_DATABASE};
use crate::session::Session;
use crate::sql::{quote_ident, quote_literal};

const MAINTENANCE_DATABASES: [&str; 3] = ["postgres", "defaultdb", "template1"];
const SCRATCH_PREFIX: &str = "segue_check_";
/// The second is what the loser of a race gets.
const DUPLICATE_DATABASE: [&str; 2] = ["42P04", "23505"];
const IN_USE: &str = "55006";

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Locale {
    pub encoding: String,
    collation: String,
    character_classes: String,
    /// `pg_database.datlocprovider`.
    provider: char,
    provider_locale: Option<String>,
    icu_rules: Option<String>,
}

impl Locale {
    pub async fn read(session: &mut Session) -> Result<Self> {
        // The columns differ between versions.
        let sql = "
            SELECT pg_encoding_to_char(encoding) AS encoding, datcollate AS collation,
                   datctype AS character_classes, coalesce(j ->> 'datlocprovider', 'c') AS provider,
                   coalesce(j ->> 'datlocale', j ->> 'daticulocale') AS provider_locale,
                   j ->> 'daticurules' AS icu_rules
            FROM pg_database d, to_jsonb(d) j WHERE datname = current_database()";
        Ok(session.records(sql, &[]).await?.remove(0))
    }

    /// The locale of the session's database if that is in UTF-8, and otherwise the plainest one.
    pub async fn for_unicode(session: &mut Session) -> Result<Self> {
        let plain = || Self {
            encoding: "UTF8".to_owned(),
            collation: "C".to_owned(),
            character_classes: "C".to_owned(),
            provider: 'c',
            provider_locale: None,
            icu_rules: None,
        };
        Ok(Some(Self::read(session).await?)
            .filter(|it| it.encoding == "UTF8")
            .unwrap_or_else(plain))
    }

    /// The locale that decides how text sorts.
    pub fn order(&self) -> &str {
        self.provider_locale.as_deref().unwrap_or(&self.collation)
    }

    pub fn create_statement(&self, database: &str, server_version: u32) -> String {
        let mut sql = format!("CREATE DATABASE {} TEMPLATE template0", quote_ident(database));
        let (provider, locale_option) = match self.provider {
            'i' => ("icu", "ICU_LOCALE"),
            'b' => ("builtin", "BUILTIN_LOCALE"),
            _ => ("libc", ""),
        };
        let options = [
            ("ENCODING", Some(self.encoding.as_str())),
            ("LC_COLLATE", Some(self.collation.as_str())),
            ("LC_CTYPE", Some(self.character_classes.as_str())),
            ("LOCALE_PROVIDER", (server_version >= 15 || self.provider != 'c').then_some(provider)),
            (locale_option, self.provider_locale.as_deref()),
            ("ICU_RULES", self.icu_rules.as_deref()),
        ];
        for (option, value) in options {
            sql.extend(value.map(|value| format!(" {option} {}", quote_literal(value))));
        }
        sql
    }
}

/// A connection to some other database of `db`'s server.
pub async fn maintenance(db: &Postgres) -> segue_pgclient::Result<Session> {
    let mut first_error = None;
    for name in MAINTENANCE_DATABASES.into_iter().filter(|name| *name != db.config.database()) {
        match db.sibling(name).readers.try_get().await {
            Ok(session) => return Ok(session),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.expect("more than one name is tried"))
}

pub async fn create_if_missing(source: &Postgres, target: &Postgres) -> Result<()> {
    if target.exists().await? {
        return Ok(());
    }
    let locale = Locale::read(&mut source.session().await?).await?;
    create(target, &locale).await
}

pub async fn create_for_unicode(target: &Postgres) -> Result<()> {
    if target.exists().await? {
        return Ok(());
    }
    let mut session = maintenance(target).await.classify(target.role)?;
    create(target, &Locale::for_unicode(&mut session).await?).await
}

async fn create(target: &Postgres, locale: &Locale) -> Result<()> {
    let mut session = maintenance(target).await.classify(target.role)?;
    let sql = locale.create_statement(target.config.database(), session.server_version());
    match session.batch(&sql).await {
        Err(error) if error.code().is_some_and(|code| DUPLICATE_DATABASE.contains(&code)) => Ok(()),
        result => result.map(drop).classify(target.role),
    }
}

pub async fn drop_if_empty(target: &Postgres) -> Result<bool> {
    let is_empty = "
        NOT EXISTS (SELECT FROM pg_namespace WHERE nspname !~ '^(pg_.*|public|information_schema)$')
        AND NOT EXISTS (SELECT FROM pg_depend d JOIN pg_namespace n ON n.oid = d.refobjid
                        WHERE d.refclassid = 'pg_namespace'::regclass AND n.nspname = 'public')
        AND NOT EXISTS (SELECT FROM pg_largeobject_metadata)
        AND NOT EXISTS (SELECT FROM pg_publication
                        WHERE starts_with(obj_description(oid, 'pg_publication'), $1) IS NOT TRUE)
        AND NOT EXISTS (SELECT FROM pg_extension WHERE oid >= 16384)";
    if !target.exists().await?
        || !target.session().await?.holds(is_empty, &[super::slots::CARRIED]).await?
    {
        return Ok(false);
    }
    target.readers.clear();
    target.writers.clear();
    let mut session = maintenance(target).await.classify(target.role)?;
    match session.batch(&format!("DROP DATABASE {}", quote_ident(target.config.database()))).await {
        Err(error) if error.code() == Some(IN_USE) => Ok(false),
        Err(error) if error.code() == Some(UNKNOWN_DATABASE) => Ok(true),
        result => result.map(|_| true).classify(target.role),
    }
}

/// An empty database made as the target would be.
pub struct Scratch {
    pub db: Postgres,
    /// Holds an advisory lock on the name, which tells other checks that the database is in use.
    keeper: Session,
}

impl Scratch {
    pub async fn create(target: &Postgres, locale: &Locale) -> Result<Self> {
        let mut keeper = maintenance(target).await.classify(target.role)?;
        Self::drop_abandoned(&mut keeper).await?;
        let name = format!("{SCRATCH_PREFIX}{:016x}", fastrand::u64(..));
        keeper.rows("SELECT pg_advisory_lock(hashtextextended($1, 0))", &[&name]).await?;
        let sql = locale.create_statement(&name, keeper.server_version());
        keeper.run(&sql).await?;
        Ok(Self { db: target.sibling(&name), keeper })
    }

    pub async fn remove(mut self) -> Result<()> {
        self.db.readers.clear();
        self.db.writers.clear();
        let name = self.db.config.database();
        let left = |error: Error| error.context(format!("cannot drop the scratch database {name}"));
        let sql = format!("DROP DATABASE IF EXISTS {name}");
        self.keeper.run(&sql).await.map(drop).map_err(left)
    }

    /// Drops what checks that were killed have left.
    async fn drop_abandoned(keeper: &mut Session) -> Result<()> {
        let sql = format!(
            "SELECT datname FROM pg_database
             WHERE CASE WHEN datname ~ '^{SCRATCH_PREFIX}[0-9a-f]{{16}}$'
                         AND pg_get_userbyid(datdba) = current_user
                   THEN pg_try_advisory_xact_lock(hashtextextended(datname, 0)) END"
        );
        for row in keeper.rows(&sql, &[]).await? {
            if let Err(error) =
                keeper.run(&format!("DROP DATABASE IF EXISTS {}", row.text(0))).await
            {
                tracing::warn!("cannot drop the scratch database {}: {error}", row.text(0));
            }
        }
        Ok(())
    }
}
