//! Writes that wait for their transaction, and the commands that carry them out.

use bson::spec::ElementType;
use bson::{Document, RawArrayBuf, RawBsonRef, RawDocument, RawDocumentBuf, cstr, doc, rawdoc};
use segue_core::Error;

use crate::error::{Fault, Outcome, code};
use crate::helpers::is_helper;
use crate::row::id_of;
use crate::session::Session;

/// A command holds at most 16 MB, so a document that is larger than this gets one of its own.
const COMMAND_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    /// The documents must be new.
    Insert,
    /// They probably are, and replace those that an earlier attempt left.
    Load,
    /// They must exist.
    Update,
    Upsert,
    /// They must exist.
    Delete,
    Discard,
}

impl Verb {
    pub fn lenient(self) -> Self {
        match self {
            Self::Insert => Self::Load,
            Self::Update => Self::Upsert,
            Self::Delete => Self::Discard,
            lenient => lenient,
        }
    }
}

/// One verb for some documents of one collection. To delete, their `_id` is enough.
pub struct Write {
    pub collection: String,
    pub verb: Verb,
    /// The documents, one after another.
    pub bytes: Vec<u8>,
}

/// Adds a document to the last of `writes` if it fits there.
pub fn push(writes: &mut Vec<Write>, collection: &str, verb: Verb, document: &RawDocument) {
    let bytes = document.as_bytes();
    match writes.last_mut() {
        Some(last)
            if last.verb == verb
                && last.collection == collection
                && last.bytes.len() + bytes.len() <= COMMAND_BYTES =>
        {
            last.bytes.extend_from_slice(bytes);
        }
        _ => writes.push(Write { collection: collection.to_owned(), verb, bytes: bytes.to_vec() }),
    }
}

impl Write {
    pub fn documents(&self) -> Vec<&RawDocument> {
        let mut rest = &self.bytes[..];
        let next = || {
            let length = u32::from_le_bytes(*rest.first_chunk()?);
            RawDocument::from_bytes(rest.split_off(..length as usize)?).ok()
        };
        std::iter::from_fn(next).collect()
    }

    /// A second, `careful` attempt replaces what it loads, and finds out which row is missing.
    pub async fn run(&self, session: &mut Session, verb: Verb, careful: bool) -> Outcome<()> {
        let verb = if careful && verb == Verb::Load { Verb::Upsert } else { verb };
        let (documents, is_strict) =
            (self.documents(), matches!(verb, Verb::Update | Verb::Delete));
        for documents in documents.chunks(if careful && is_strict { 1 } else { usize::MAX }) {
            let reply = session.run_raw(self.command(verb, documents)?).await?;
            if is_strict && reply.get_i32("n")? as usize != documents.len() {
                let id = bson::Bson::try_from(id_of(documents[0])?)?;
                let message = format!("{} has no document with _id={id}", self.collection);
                let remedy =
                    "something else has written here; segue run with --recopy copies it again";
                let error = Error::failed(message).hint(remedy);
                return Err(Fault { code: Some(code::MISSING_ROW), error });
            }
        }
        if matches!(verb, Verb::Insert | Verb::Load) {
            let altered: Vec<_> = documents.into_iter().filter(|it| is_delicate(it)).collect();
            if !altered.is_empty() {
                session.run_raw(self.command(Verb::Update, &altered)?).await?;
            }
        }
        Ok(())
    }

    fn command(&self, verb: Verb, documents: &[&RawDocument]) -> Outcome<RawDocumentBuf> {
        let collection = self.collection.as_str();
        let mut command = match verb {
            Verb::Insert | Verb::Load => {
                let documents: RawArrayBuf = documents.iter().copied().collect();
                rawdoc! { "insert": collection, "documents": documents }
            }
            Verb::Update | Verb::Upsert => {
                let replace = |it: &&RawDocument| replacement(it, verb == Verb::Upsert);
                let updates: RawArrayBuf = documents.iter().map(replace).collect::<Outcome<_>>()?;
                rawdoc! { "update": collection, "updates": updates }
            }
            Verb::Delete | Verb::Discard => {
                let filter = among(documents)?;
                return Ok(
                    rawdoc! { "delete": collection, "deletes": [{ "q": filter, "limit": 0 }] },
                );
            }
        };
        // The fence is a validator, and older documents need not meet the owner's.
        if !is_helper(collection) {
            command.append(cstr!("bypassDocumentValidation"), true);
        }
        Ok(command)
    }
}

/// Matches the documents that have the ids of these.
pub fn among(documents: &[&RawDocument]) -> Outcome<RawDocumentBuf> {
    let ids: RawArrayBuf = documents.iter().map(|it| id_of(it)).collect::<Result<_, _>>()?;
    Ok(rawdoc! { "_id": { "$in": ids } })
}

pub fn key_of(document: &RawDocument) -> Outcome<RawDocumentBuf> {
    Ok(std::iter::once((cstr!("_id"), id_of(document)?)).collect())
}

fn replacement(document: &RawDocument, upsert: bool) -> Outcome<RawDocumentBuf> {
    let mut update = rawdoc! { "q": key_of(document)?, "upsert": upsert };
    if is_delicate(document) {
        let stage = rawdoc! { "$replaceWith": { "$literal": document.to_owned() } };
        update.append(cstr!("u"), RawArrayBuf::from_iter([stage]));
    } else {
        update.append(cstr!("u"), document);
    }
    Ok(update)
}

/// At the top level, the server turns `Timestamp(0, 0)` into the current time, and takes a name
/// with `$` for an operator. Only a pipeline writes them as they are.
fn is_delicate(document: &RawDocument) -> bool {
    document.iter_elements().map_while(Result::ok).any(|field| {
        field.key().as_str().starts_with('$')
            || field.element_type() == ElementType::Timestamp
                && matches!(field.value(), Ok(RawBsonRef::Timestamp(it)) if it.time == 0 && it.increment == 0)
    })
}

/// A command on a helper collection, which runs after the writes of its transaction.
pub struct Statement {
    command: Document,
    must_match: bool,
}

impl Statement {
    pub fn put(collection: &str, id: impl Into<bson::Bson>, document: Document) -> Self {
        let update = doc! { "q": { "_id": id.into() }, "u": document, "upsert": true };
        Self { command: doc! { "update": collection, "updates": [update] }, must_match: false }
    }

    /// Fails with [`code::UNMATCHED`] unless `filter` finds a document.
    pub fn change(collection: &str, filter: Document, change: Document) -> Self {
        let update = doc! { "q": filter, "u": change };
        Self { command: doc! { "update": collection, "updates": [update] }, must_match: true }
    }

    pub fn remove(collection: &str, filter: Document) -> Self {
        let command = doc! { "delete": collection, "deletes": [{ "q": filter, "limit": 0 }] };
        Self { command, must_match: false }
    }

    pub async fn run(&self, session: &mut Session) -> Outcome<()> {
        let reply = session.run_raw((&self.command).try_into()?).await?;
        if self.must_match && reply.get_i32("n")? == 0 {
            let error = Error::transient("another writer has changed the workflow's state");
            return Err(Fault { code: Some(code::UNMATCHED), error });
        }
        Ok(())
    }
}

/// Matches the documents whose `_id` starts with `prefix`.
pub fn prefixed(prefix: &str) -> Document {
    doc! { "_id": { "$gte": prefix, "$lt": format!("{prefix}{}", char::MAX) } }
}
