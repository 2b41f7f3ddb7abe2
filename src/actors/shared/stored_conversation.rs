//! Builds the conversation that a model sees from a session's stored messages.

use std::borrow::Cow;
use std::sync::Arc;

use super::services::Services;
use crate::base::error::Result;
use crate::model::{Conversation, Endpoint};
use crate::storage::Header;
use crate::transcript::{Message, Unseen, View};

/// Builds the conversation that `view` makes of the messages. The journal holds only descriptions of images, so their
/// bytes are read from the storage.
pub(crate) async fn conversation(
    services: &Services,
    endpoint: Arc<Endpoint>,
    header: &Header,
    messages: &[&Message],
    view: &View,
) -> Result<Conversation> {
    let mut shown: Vec<Cow<'_, Message>> = view.apply(messages).collect();
    for message in shown.iter_mut().filter(|message| !message.images().is_empty()).map(Cow::to_mut) {
        let mut is_whole = true;
        for image in message.images_mut() {
            match services.storage.image(&header.profile, &header.id, image.sha256()).await? {
                Some(bytes) if !bytes.is_empty() => image.load(bytes.into()),
                _ => is_whole = false,
            }
        }
        if !is_whole {
            message.replace_images(Unseen::Missing);
        }
    }
    Ok(Conversation::of(endpoint, &header.prefix, &shown))
}
