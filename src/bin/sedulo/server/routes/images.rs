//! Decodes the pictures in a request's body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use sedulo::Image;
use serde::Deserialize;

use crate::server::problem::{Answer, Problem};

/// A PNG, JPEG, GIF or WebP picture.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewImage {
    /// The file's bytes in base64, by themselves or as a `data:` URL.
    data: String,
    /// The name that the model and the transcript use for the picture.
    name: Option<String>,
}

pub fn decode(images: Vec<NewImage>) -> Answer<Vec<Image>> {
    let decode = |(number, NewImage { data, name }): (u32, NewImage)| {
        let name = name.unwrap_or_else(|| format!("image {number}"));
        let text = data
            .strip_prefix("data:")
            .and_then(|url| url.split_once(";base64,"))
            .map_or(&*data, |(_, text)| text);
        // White space is removed, because the `base64` command breaks its output into lines.
        let bytes = STANDARD.decode(text.split_whitespace().collect::<String>()).map_err(|_| {
            Problem::invalid(format!(
                "the data of image {number} is not base64; send the file's bytes, since no address is fetched"
            ))
        })?;
        Ok(Image::new(&name, bytes)?)
    };
    (1..).zip(images).map(decode).collect()
}
