//! The format of a store's index: a header, and then one batch for each commit.
//!
//! Each batch ends in a checksum. A batch that a crash cut short fails it, and the index then ends before that batch.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use foldhash::HashMap;
use jiff::Timestamp;

use super::{Hash, hash_of};
use crate::base::id::{CheckpointId, SessionId};

/// The last byte is the version of the format.
const MAGIC: [u8; 8] = *b"sedulo\0\x01";
const HEADER_BYTES: usize = 24;
const CHECKSUM_BYTES: usize = 8;
/// What the index holds for each object.
pub(super) const SPAN_BYTES: usize = 48;

/// Where an object lies in the file of objects.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) offset: u64,
    pub(super) length: u64,
}

impl Span {
    pub(super) fn end(self) -> u64 {
        self.offset.saturating_add(self.length)
    }
}

/// Says that a session needs a checkpoint.
#[derive(Clone, Debug)]
pub(crate) struct Reference {
    pub(crate) session: SessionId,
    pub(crate) id: CheckpointId,
    /// When the checkpoint was taken, by the runtime's clock.
    pub(crate) at: Timestamp,
    /// When the scan began, in nanoseconds by the clock that file systems use.
    pub(crate) scanned: i64,
    /// Whether the checkpoint is among the last to go when room is short.
    pub(crate) is_precious: bool,
}

#[derive(Clone, Default)]
pub(super) struct Index {
    /// The number in the name of the file of objects.
    pub(super) generation: u64,
    pub(super) spans: HashMap<Hash, Span>,
    pub(super) references: Vec<Reference>,
    /// Where the last object ends.
    pub(super) end: u64,
    /// How many bytes of the index are whole.
    pub(super) length: u64,
    /// The checksum of the last whole batch.
    pub(super) checksum: [u8; CHECKSUM_BYTES],
}

impl Index {
    /// Gives `None` if there is no index, or none that can be understood.
    pub(super) fn read(mut file: &File) -> io::Result<Option<Self>> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let mut fields = Fields(&bytes);
        let Some((generation, _)) = parse_header(&mut fields) else { return Ok(None) };
        let mut index = Self { generation, length: HEADER_BYTES as u64, ..Self::default() };
        index.spans.reserve(bytes.len() / SPAN_BYTES);
        index.add_batches(fields.0);
        Ok(Some(index))
    }

    /// Returns the bytes that have been added to the file since this index was read from it, or `None` if it has been
    /// replaced.
    pub(super) fn later_bytes(&self, file: &File) -> Option<Vec<u8>> {
        let (mut header, start) = ([0; HEADER_BYTES], self.length - CHECKSUM_BYTES as u64);
        file.read_exact_at(&mut header, 0).ok()?;
        let mut bytes = vec![0; usize::try_from(file.metadata().ok()?.len().checked_sub(start)?).ok()?];
        file.read_exact_at(&mut bytes, start).ok()?;
        let is_same =
            parse_header(&mut Fields(&header))?.0 == self.generation && bytes.starts_with(&self.checksum);
        is_same.then(|| bytes.split_off(CHECKSUM_BYTES))
    }

    pub(super) fn add_batches(&mut self, bytes: &[u8]) {
        let (mut fields, end) = (Fields(bytes), self.length + bytes.len() as u64);
        while self.add_batch(&mut fields).is_some() {
            self.length = end - fields.0.len() as u64;
        }
    }

    fn add_batch(&mut self, fields: &mut Fields<'_>) -> Option<()> {
        let batch = fields.bytes()?;
        self.checksum =
            fields.array().filter(|sum: &[u8; CHECKSUM_BYTES]| *sum == hash_of(batch)[..CHECKSUM_BYTES])?;
        let mut batch = Fields(batch);
        for _ in 0..batch.number()? {
            let (hash, span) = (batch.array()?, Span { offset: batch.number()?, length: batch.number()? });
            self.end = self.end.max(span.end());
            self.spans.insert(hash, span);
        }
        while !batch.0.is_empty() {
            self.references.push(Reference {
                session: str::from_utf8(batch.bytes()?).ok()?.into(),
                id: CheckpointId(batch.array()?),
                at: Timestamp::from_second(batch.number()? as i64).ok()?,
                scanned: batch.number()? as i64,
                is_precious: batch.array()? == [1],
            });
        }
        Some(())
    }
}

pub(super) fn header(generation: u64, oldest: Timestamp) -> Vec<u8> {
    [MAGIC, generation.to_le_bytes(), oldest.as_second().to_le_bytes()].concat()
}

fn parse_header(fields: &mut Fields<'_>) -> Option<(u64, Timestamp)> {
    (fields.array()? == MAGIC).then_some(())?;
    Some((fields.number()?, Timestamp::from_second(fields.number()? as i64).ok()?))
}

pub(super) fn read_oldest(path: &Path) -> Option<Timestamp> {
    let mut bytes = [0; HEADER_BYTES];
    File::open(path).ok()?.read_exact(&mut bytes).ok()?;
    Some(parse_header(&mut Fields(&bytes))?.1)
}

pub(super) fn batch(spans: &HashMap<Hash, Span>, references: &[Reference]) -> Vec<u8> {
    let mut body = Vec::from((spans.len() as u64).to_le_bytes());
    for (hash, span) in spans {
        body.extend(hash);
        body.extend([span.offset.to_le_bytes(), span.length.to_le_bytes()].as_flattened());
    }
    for Reference { session, id, at, scanned, is_precious } in references {
        Fields::put_bytes(&mut body, session.as_str().as_bytes());
        body.extend(id.0);
        body.extend([at.as_second().to_le_bytes(), scanned.to_le_bytes()].as_flattened());
        body.push(u8::from(*is_precious));
    }
    let mut batch = Vec::new();
    Fields::put_bytes(&mut batch, &body);
    batch.extend(&hash_of(&body)[..CHECKSUM_BYTES]);
    batch
}

/// Takes fields from the front of stored bytes. Each method gives `None` if too few are left.
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

impl<'a> Fields<'a> {
    pub(crate) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub(crate) fn number(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Takes bytes that [`Fields::put_bytes`] wrote.
    pub(crate) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_le_bytes(self.array()?);
        self.0.split_off(..length as usize)
    }

    /// Appends `bytes` after their length.
    pub(crate) fn put_bytes(to: &mut Vec<u8>, bytes: &[u8]) {
        to.extend((bytes.len() as u32).to_le_bytes());
        to.extend(bytes);
    }
}
