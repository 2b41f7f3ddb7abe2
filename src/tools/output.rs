//! What a tool call gives the model: text, and perhaps images.

use std::any::Any;

use serde::Serialize;
use serde_json::Value;

use super::ToolError;
use crate::transcript::Image;

/// What a call gives the model. A tool that returns this type can add images to its text.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The text of the result.
    pub text: String,
    /// The images of the result. A model that cannot see images gets a note in place of each.
    pub images: Vec<Image>,
}

impl ToolOutput {
    /// Makes an output with no image.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), images: Vec::new() }
    }

    /// Adds an image.
    #[must_use]
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Converts what a tool has returned. A string stays as it is, and any other type becomes JSON.
    pub(super) fn of<T: Serialize + 'static>(mut output: T) -> Result<Self, ToolError> {
        if let Some(output) = (&mut output as &mut dyn Any).downcast_mut::<Self>() {
            return Ok(std::mem::take(output));
        }
        Ok(match serde_json::to_value(output)? {
            Value::String(text) => text.into(),
            other => other.to_string().into(),
        })
    }

    /// Refuses images that could not be stored or sent.
    pub(super) fn checked(self) -> Result<Self, ToolError> {
        let (count, limit) = (self.images.len(), Image::MAX_PER_MESSAGE);
        if count > limit {
            Err(format!("the tool ran, but returned {count} images, and the limit is {limit}").into())
        } else if self.images.iter().all(Image::is_loaded) {
            Ok(self)
        } else {
            Err("the tool ran, but returned an image with no bytes; it must make each with `Image::new`"
                .into())
        }
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}
