//! Converts ids to and from text. This is separate from `id.rs` because it needs `Error`, which itself holds ids.

use super::error::Error;
use super::id::Cursor;
use super::text::one_line;

/// Lets serde write an id as text, and read it back.
macro_rules! text_conversions {
    ($id:ty) => {
        impl From<$id> for String {
            fn from(id: $id) -> Self {
                id.to_string()
            }
        }

        impl TryFrom<String> for $id {
            type Error = Error;

            fn try_from(text: String) -> Result<Self, Error> {
                text.parse()
            }
        }
    };
}

impl std::str::FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts =
            text.split_once('.').and_then(|(record, part)| record.parse().ok().zip(part.parse().ok()));
        parts.map(|(record, part)| Self { record, part }).ok_or_else(|| {
            Error::InvalidInput(format!(
                "`{}` is not a cursor; use the cursor of an event, such as 12.0",
                one_line(text, 40)
            ))
        })
    }
}

text_conversions!(Cursor);
