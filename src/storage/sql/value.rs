//! Converts values to and from the columns of a database.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Failure, Outcome};
use crate::base::id::SessionId;
use crate::learning::ProjectId;

/// The value of one parameter or one column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cell {
    Null,
    Int(i64),
    Text(String),
    Bytes(Vec<u8>),
}

/// Makes the list of a statement's parameters.
macro_rules! cells {
    ($($value:expr),* $(,)?) => { vec![$($crate::storage::sql::Cell::from($value)),*] };
}
pub(crate) use cells;

/// A value that is stored as JSON text.
pub(crate) struct Json<T>(pub(crate) T);

macro_rules! into_cell {
    ($($kind:ty: |$value:ident| $cell:expr;)*) => {
        $(impl From<$kind> for Cell {
            fn from($value: $kind) -> Self {
                $cell
            }
        })*
    };
}

into_cell! {
    i64: |number| Cell::Int(number);
    u32: |number| Cell::Int(number.into());
    usize: |number| Cell::Int(number.try_into().unwrap_or(i64::MAX));
    bool: |truth| Cell::Int(truth.into());
    Timestamp: |time| Cell::Int(time.as_millisecond());
    String: |text| Cell::Text(text);
    &str: |text| Cell::Text(text.to_owned());
    &String: |text| Cell::Text(text.clone());
    &SessionId: |id| Cell::Text(id.to_string());
    Vec<u8>: |bytes| Cell::Bytes(bytes);
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Serialize> From<Json<T>> for Cell {
    /// A value that cannot be serialised becomes a null, which the schema refuses.
    fn from(Json(value): Json<T>) -> Self {
        serde_json::to_string(&value).ok().into()
    }
}

pub(crate) type Row = std::vec::IntoIter<Cell>;

/// A value that is read from one or more consecutive columns.
pub(crate) trait FromRow: Sized {
    fn from_row(row: &mut Row) -> Outcome<Self>;
}

fn damaged(why: impl std::fmt::Display) -> Failure {
    Failure::Damaged(format!("a stored value is damaged ({why})"))
}

macro_rules! from_cell {
    ($($kind:ty: $cell:pat => $value:expr;)*) => {
        $(impl FromRow for $kind {
            fn from_row(row: &mut Row) -> Outcome<Self> {
                let Some($cell) = row.next() else { return Err(damaged(concat!("expected ", stringify!($kind)))) };
                Ok($value)
            }
        })*
    };
}

from_cell! {
    i64: Cell::Int(number) => number;
    u32: Cell::Int(number) => number.try_into().map_err(damaged)?;
    u64: Cell::Int(number) => number.try_into().map_err(damaged)?;
    bool: Cell::Int(number) => number != 0;
    Timestamp: Cell::Int(number) => Timestamp::from_millisecond(number).map_err(damaged)?;
    String: Cell::Text(text) => text;
    Arc<str>: Cell::Text(text) => text.into();
    SessionId: Cell::Text(text) => text.as_str().into();
    ProjectId: Cell::Text(text) => ProjectId::new(text);
    Vec<u8>: Cell::Bytes(bytes) => bytes;
}

impl<T: DeserializeOwned> FromRow for Json<T> {
    fn from_row(row: &mut Row) -> Outcome<Self> {
        serde_json::from_str(&String::from_row(row)?).map(Json).map_err(damaged)
    }
}

impl<T: FromRow> FromRow for Option<T> {
    fn from_row(row: &mut Row) -> Outcome<Self> {
        match row.as_slice().first() {
            Some(Cell::Null) => Ok(row.next().and(None)),
            _ => T::from_row(row).map(Some),
        }
    }
}

macro_rules! tuples {
    ($(($($part:ident),+))*) => {
        $(impl<$($part: FromRow),+> FromRow for ($($part,)+) {
            fn from_row(row: &mut Row) -> Outcome<Self> {
                Ok(($($part::from_row(row)?,)+))
            }
        })*
    };
}

tuples!((A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E)(A, B, C, D, E, F));

/// Implements `FromRow` for a struct, whose fields are read from the columns in the order given.
macro_rules! columns {
    ($kind:ty { $($field:ident $(: $wrapper:ident)?),+ } $(and { $($other:ident: $value:expr),+ })?) => {
        impl super::FromRow for $kind {
            fn from_row(row: &mut super::value::Row) -> Outcome<Self> {
                $(let $field = super::FromRow::from_row(row)?; $(let $wrapper($field) = $field;)?)+
                Ok(Self { $($field,)+ $($($other: $value),+)? })
            }
        }
    };
}
pub(super) use columns;

impl Cell {
    /// Replaces each NUL, which PostgreSQL's text type cannot hold. Journals and files are not affected, because they
    /// are stored as JSON and as bytes.
    pub(crate) fn without_nul(text: &str) -> std::borrow::Cow<'_, str> {
        if text.contains('\0') { text.replace('\0', "\u{FFFD}").into() } else { text.into() }
    }
}
