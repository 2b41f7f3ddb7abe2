//! Turns the blocks of a prompt into a message's text, attachments and pictures.

use std::path::Path;

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Url;
use sedulo::{Error, Image, Result};

use crate::common::attachments::{Attached, attachment};
use crate::common::logging::mask_file;
use crate::common::output::brief;
use crate::common::workspace_file;

/// Returns what the user typed, with `@NAME` in the place of each resource, and what comes with it. This blocks.
pub fn read(blocks: Vec<ContentBlock>, workspace: &Path) -> Result<(String, Attached)> {
    let (mut typed, mut links, mut embedded) = (String::new(), String::new(), Attached::default());
    let mut follows_text = false;
    for block in blocks {
        let is_text = matches!(block, ContentBlock::Text(_));
        match block {
            ContentBlock::Text(block) => {
                typed += if follows_text { "\n" } else { "" };
                typed += &block.text;
            }
            ContentBlock::Image(image) => embedded.images.push(Image::new("image", decode(&image.data)?)?),
            ContentBlock::ResourceLink(link) => {
                let name = name_of(&link.uri, workspace);
                links += &format!(" @\"{name}\"");
                mention(&mut typed, &name);
            }
            ContentBlock::Resource(block) => {
                mention(&mut typed, &embed(block.resource, workspace, &mut embedded)?)
            }
            _ => return Err(unsupported()),
        }
        follows_text = is_text;
    }
    // The model can read a linked file by itself, so one that cannot be attached is no error.
    let linked = Attached::mentioned_in(&links, workspace);
    embedded.text += &linked.text;
    embedded.images.extend(linked.images);
    if typed.trim().is_empty() && !embedded.images.is_empty() {
        typed = "(no text)".to_owned();
    }
    Ok((typed, embedded))
}

fn mention(typed: &mut String, name: &str) {
    let gap = if typed.is_empty() || typed.ends_with(char::is_whitespace) { "" } else { " " };
    *typed += &format!("{gap}@{name}");
}

/// Attaches a resource as the editor has it, which may differ from the file on the disk. Returns its name.
fn embed(resource: EmbeddedResourceResource, workspace: &Path, attached: &mut Attached) -> Result<String> {
    let (name, text) = match resource {
        EmbeddedResourceResource::TextResourceContents(file) => (name_of(&file.uri, workspace), file.text),
        EmbeddedResourceResource::BlobResourceContents(file) => {
            let (name, bytes) = (name_of(&file.uri, workspace), decode(&file.blob)?);
            match workspace_file::text(&bytes) {
                Ok(text) => (name, text),
                Err(_) => {
                    attached.images.push(Image::new(&name, bytes)?);
                    return Ok(name);
                }
            }
        }
        _ => return Err(unsupported()),
    };
    let path = name.split('#').next().unwrap_or_default();
    attached.text += &attachment("file", &name, &mask_file(Path::new(path), text));
    Ok(name)
}

/// Names a file by its path in the workspace, with any range of lines. Any other resource keeps its URI.
fn name_of(uri: &str, workspace: &Path) -> String {
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file");
    let Some((path, url)) = url.and_then(|url| Some((url.to_file_path().ok()?, url))) else {
        return brief(uri, 2000);
    };
    let real = path.canonicalize().unwrap_or_else(|_| path.clone());
    let within = path.strip_prefix(workspace).or(real.strip_prefix(workspace)).unwrap_or(&path);
    let shown = if within.as_os_str().is_empty() { Path::new(".") } else { within };
    format!("{}{}", shown.display(), url.fragment().map(|lines| format!("#{lines}")).unwrap_or_default())
}

fn decode(data: &str) -> Result<Vec<u8>> {
    let invalid =
        |cause| Error::InvalidInput(format!("an attachment is not valid base64 ({cause}); attach it again"));
    STANDARD.decode(data).map_err(invalid)
}

fn unsupported() -> Error {
    Error::InvalidInput("a prompt can hold only text, pictures and files; leave out the rest".to_owned())
}
