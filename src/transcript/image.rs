//! A picture in a message. The journal holds only its description, and the storage keeps its bytes once, under their
//! hash.

use std::fmt;

use bytes::Bytes;
use imagesize::ImageType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::error::{Error, Result};
use crate::base::text::one_line;

/// The most tokens that a picture is estimated to cost. There is a ceiling because providers scale large pictures
/// down.
const MAX_TOKENS: u64 = 1600;
const MIN_TOKENS: u64 = 85;
const PIXELS_PER_TOKEN: u64 = 750;

/// A PNG, JPEG, GIF or WebP picture for a model to look at. Clones share the bytes.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Image {
    /// What the picture is called, such as its file's name.
    name: String,
    /// The picture's media type, such as `image/png`.
    media_type: String,
    /// The picture's width in pixels.
    width: u32,
    /// The picture's height in pixels.
    height: u32,
    /// The SHA-256 hash of the picture's bytes, in hexadecimal.
    sha256: String,
    /// The picture's bytes. In a message that was read from the journal, this is empty until they are loaded.
    #[serde(skip)]
    bytes: Bytes,
}

impl Image {
    /// The largest size that a picture may have, in bytes.
    pub const MAX_BYTES: usize = 10 << 20;
    /// The most pictures in one message or goal.
    pub const MAX_PER_MESSAGE: usize = 20;

    /// Creates a picture from the bytes of a file. The type is detected from the bytes, not from `name`.
    pub fn new(name: &str, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let (name, bytes) = (one_line(name, 200), bytes.into());
        let refuse = |cause: &str| Error::InvalidInput(format!("`{name}` {cause}"));
        let media_type = Self::media_type_of(&bytes)
            .ok_or_else(|| refuse("is not a PNG, JPEG, GIF or WebP picture; convert it to one of those"))?;
        if bytes.len() > Self::MAX_BYTES {
            let limit = Self::MAX_BYTES >> 20;
            return Err(refuse(&format!(
                "is larger than the {limit} MiB that a picture may be; scale it down"
            )));
        }
        let size = imagesize::blob_size(&bytes).ok().filter(|size| size.width > 0 && size.height > 0);
        let size = size.ok_or_else(|| refuse("is a damaged picture; save it again"))?;
        let [width, height] = [size.width, size.height].map(|side| side.try_into().unwrap_or(u32::MAX));
        let sha256 = hex::encode(Sha256::digest(&bytes));
        Ok(Self { name, media_type: media_type.to_owned(), width, height, sha256, bytes: bytes.into() })
    }

    /// Detects the media type from the first bytes. It returns `None` unless that is a type that every provider
    /// accepts.
    pub(crate) fn media_type_of(bytes: &[u8]) -> Option<&'static str> {
        match imagesize::image_type(bytes).ok()? {
            ImageType::Png => Some("image/png"),
            ImageType::Jpeg => Some("image/jpeg"),
            // `imagesize` checks only the first four letters, `GIF8`, and a text file could also start with those.
            ImageType::Gif if bytes.starts_with(b"GIF87a") || bytes.starts_with(b"GIF89a") => {
                Some("image/gif")
            }
            ImageType::Webp => Some("image/webp"),
            _ => None,
        }
    }

    /// Returns the picture's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the picture's media type, such as `image/png`.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// Returns the file's bytes. A [`Model`](crate::Model) always gets them, but in transcripts and events they are
    /// empty.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn sha256(&self) -> &str {
        &self.sha256
    }

    pub(crate) fn is_loaded(&self) -> bool {
        !self.bytes.is_empty()
    }

    pub(crate) fn load(&mut self, bytes: Bytes) {
        self.bytes = bytes;
    }

    /// Drops the bytes, which would otherwise be held in every subscriber's queue.
    pub(crate) fn unload(&mut self) {
        self.bytes = Bytes::new();
    }

    /// Estimates the picture's cost in tokens. Models charge by area, so its size in bytes is not used.
    pub(crate) fn tokens(&self) -> usize {
        (u64::from(self.width) * u64::from(self.height) / PIXELS_PER_TOKEN).clamp(MIN_TOKENS, MAX_TOKENS)
            as usize
    }
}

/// Shows the name, type and size, such as `shot.png (image/png, 800x600)`.
impl fmt::Display for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({}, {}x{})", self.name, self.media_type, self.width, self.height)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Image({self})")
    }
}

/// Compares the name and the hash, so it does not matter whether the bytes are loaded.
impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.sha256) == (&other.name, &other.sha256)
    }
}

/// Why a model gets a note in place of a picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unseen {
    ModelCannotSee,
    Compacted,
    Refused,
    Missing,
}

impl Unseen {
    pub(super) fn note(self, image: &Image) -> String {
        let why = match self {
            Self::ModelCannotSee => {
                "this model cannot see images. Do not guess what it shows; say so if you need it"
            }
            Self::Compacted => "it was removed to make room",
            Self::Refused => "the model's server refused it",
            Self::Missing => "it is no longer stored",
        };
        format!("[The image {image} is not shown: {why}.]")
    }
}
