use std::collections::{BTreeMap, HashSet};

use segue_core::{Epoch, Result, Table, TableName};
use serde::{Deserialize, Serialize};

use crate::Postgres;
use crate::catalog::{Relation, relation};
use crate::session::Session;
use crate::sql::{make_private, qualified, quote_ident, quote_literal};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Identity {
    Default,
    Nothing,
    Full,
    Index(String),
}

/// What to restore, by table id. It is the publication's comment, so it commits with each change.
type FormerIdentities = BTreeMap<u32, Identity>;

impl Identity {
    fn current(relation: &Relation) -> Self {
        match (relation.replica_identity, relation.indexes.iter().find(|i| i.replica_identity)) {
            ('d', _) => Self::Default,
            ('f', _) => Self::Full,
            (_, Some(index)) => Self::Index(index.name.clone()),
            _ => Self::Nothing,
        }
    }

    /// What must be set before publishing, or else the application's updates would fail.
    fn needed(table: &Table) -> Option<Self> {
        let relation = relation(table);
        match (Self::current(relation), relation.key_index().filter(|_| table.is_keyed())) {
            (Self::Full, _) => None,
            (Self::Default, Some(key)) if key.primary => None,
            (Self::Index(_), Some(key)) if key.replica_identity => None,
            (_, Some(key)) => Some(Self::Index(key.name.clone())),
            (_, None) => Some(Self::Full),
        }
    }

    fn set_on(&self, table: &TableName) -> String {
        let clause = match self {
            Self::Default => "DEFAULT".to_owned(),
            Self::Nothing => "NOTHING".to_owned(),
            Self::Full => "FULL".to_owned(),
            Self::Index(name) => format!("USING INDEX {}", quote_ident(name)),
        };
        format!("ALTER TABLE ONLY {} REPLICA IDENTITY {clause};", qualified(table))
    }
}

async fn members(db: &Postgres) -> Result<HashSet<u32>> {
    let sql = "SELECT prrelid FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid
               WHERE p.pubname = $1";
    let rows = db.session().await?.rows(sql, &[&db.helpers.publication]).await?;
    Ok(rows.iter().filter_map(|row| row.parse(0).ok()).collect())
}

/// `None` if there is no publication.
async fn former_identities(session: &mut Session, name: &str) -> Result<Option<FormerIdentities>> {
    let sql = "SELECT coalesce(obj_description(oid, 'pg_publication'), '{}')
               FROM pg_publication WHERE pubname = $1";
    let comment = session.value(sql, &[name]).await?;
    Ok(comment.map(|comment| serde_json::from_str(&comment).unwrap_or_default()))
}

pub async fn unpublished<'a>(db: &Postgres, tables: &'a [Table]) -> Result<Vec<&'a Table>> {
    let members = members(db).await?;
    let complete =
        |it: &Table| members.contains(&relation(it).id) && Identity::needed(it).is_none();
    Ok(tables.iter().filter(|table| table.streamed && !complete(table)).collect())
}

pub async fn publish(db: &Postgres, epoch: Epoch, tables: &[Table]) -> Result<()> {
    let (publication, guard) = (&db.helpers.publication, db.helpers.guard(epoch));
    let mut session = db.session().await?;
    let stored = former_identities(&mut session, publication).await?;
    if stored.is_none() {
        // From 18 on, updates fail if the replica identity has a column that is not published.
        let version = session.server_version();
        let options = if version >= 18 { "WITH (publish_generated_columns = stored)" } else { "" };
        let marker = &db.helpers.marker;
        let sql = format!(
            "{guard}; CREATE PUBLICATION {publication} {options};
             CREATE SEQUENCE IF NOT EXISTS {marker}; {}",
            make_private(marker)
        );
        session.run(&sql).await?;
    }
    let mut former = stored.unwrap_or_default();
    let members = members(db).await?;
    for table in unpublished(db, tables).await? {
        let (relation, name) = (relation(table), qualified(&table.name));
        // The lock waits for writers whose changes the stream would lack.
        let mut sql = format!("{guard};");
        if let Some(identity) = Identity::needed(table) {
            former.entry(relation.id).or_insert_with(|| Identity::current(relation));
            let comment = quote_literal(&serde_json::to_string(&former).expect("plain data"));
            sql += &identity.set_on(&table.name);
            sql += &format!("COMMENT ON PUBLICATION {publication} IS {comment};");
        } else {
            sql += &format!("LOCK TABLE ONLY {name} IN SHARE MODE;");
        }
        if !members.contains(&relation.id) {
            sql += &format!("ALTER PUBLICATION {publication} ADD TABLE ONLY {name}");
        }
        session.alter_politely(&table.name, &sql).await?;
    }
    Ok(())
}

pub async fn remove(db: &Postgres) -> Result<()> {
    let publication = &db.helpers.publication;
    let mut session = db.session().await?;
    let former = former_identities(&mut session, publication).await?.unwrap_or_default();
    if !former.is_empty() {
        let members = members(db).await?;
        for relation in db.relations().await?.iter().filter(|r| members.contains(&r.id)) {
            let Some(identity) = former.get(&relation.id) else { continue };
            let is_gone = |index: &String| !relation.indexes.iter().any(|it| it.name == *index);
            let identity = match identity {
                Identity::Index(index) if is_gone(index) => &Identity::Default,
                identity => identity,
            };
            let name = qualified(&relation.name);
            let sql = format!(
                "ALTER PUBLICATION {publication} DROP TABLE ONLY {name}; {}",
                identity.set_on(&relation.name)
            );
            session.alter_politely(&relation.name, &sql).await?;
        }
    }
    let marker = &db.helpers.marker;
    let sql = format!("DROP PUBLICATION IF EXISTS {publication}; DROP SEQUENCE IF EXISTS {marker}");
    session.run_politely(&sql).await
}
