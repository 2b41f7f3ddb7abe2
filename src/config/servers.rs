//! Keeps a model's key, headers and address with the server that they were written for, when a stronger source of
//! settings chooses another server.

use std::ops::Range;

use reqwest::Url;

use super::layers::Layer;
use super::model::provider_or_auto;
use super::request_tables::MODEL_SECTIONS;
use super::{ModelSettings, Provider};

/// The keys of a model's section that are written for one server, and must not be used with another.
const SERVER_KEYS: [&str; 5] = ["api_key_env", "headers", "extra_body", "api", "price"];

/// The layers that apply to one profile.
pub(super) struct Stack {
    /// The layers from weakest to strongest.
    pub(super) layers: Vec<Layer>,
    /// The keys that were taken out of them. The secrets that these name must still be hidden.
    pub(super) left_out: Vec<Layer>,
}

impl Stack {
    /// `file` is the file's top level, and then the profile's section if it has one. `above` is the variables, the
    /// overrides, and then a session's choice of model if it has one.
    pub(super) fn new(file: Vec<Layer>, above: &[Layer]) -> Self {
        let file_layers = file.len();
        let written = [file, above.to_vec()].concat();
        // A profile's keys may belong to the address at the file's top level. Keys in variables never do.
        let source_of =
            |index: usize| -> Range<usize> { (if index < file_layers { 0 } else { index })..index + 1 };
        let (mut layers, mut left_out) = (written.clone(), Vec::new());
        let places =
            || (0..written.len() - 1).flat_map(|index| MODEL_SECTIONS.map(|(section, _)| (index, section)));

        for (index, section) in places() {
            let (own, stronger) =
                (named(&written[source_of(index)], section), named(&written[index + 1..], section));
            let keeps_address = match (own.provider, stronger.provider) {
                (_, None | Some(Provider::Custom)) | (None, Some(Provider::Ollama)) => true,
                // The file's address would get the provider's key. A variable and a flag are given together.
                (None, Some(_)) => index == file_layers,
                (own, stronger) => own == stronger,
            };
            if !keeps_address {
                layers[index].0.remove(&format!("{section}.base_url"));
            }
        }
        for (index, section) in places() {
            let source = &written[source_of(index)];
            if !names_another_server(&completed(source, section), &completed(&layers, section)) {
                continue;
            }
            let (own, stronger) = (named(source, section), named(&written[index + 1..], section));
            let key = format!("{section}.api_key_env");
            let has_own_key = layers[index].0.contains_key(&key);
            left_out.extend(
                Some(take(&mut layers[index], section, &SERVER_KEYS)).filter(|keys| !keys.0.is_empty()),
            );
            // The provider stays, and its usual key must not follow it to an address that it was not named for.
            let moves_only_address = stronger.base_url.is_some() && stronger.provider.is_none();
            if moves_only_address && own.provider.is_some() && (own.base_url.is_some() || has_own_key) {
                layers[index].0.insert(key, ModelSettings::NO_KEY.into());
            }
        }
        Self { layers, left_out }
    }
}

/// The part of the file's top level that a profile inherits. Where the profile names another provider or address, it
/// inherits nothing that belongs to the first server, even if the top level does not say which server that is.
pub(super) fn inherited(top: &Layer, profile: &Layer) -> Layer {
    let mut inherited = top.clone();
    let (top, profile) = (std::slice::from_ref(top), std::slice::from_ref(profile));
    let moves = |section: &str| {
        let (first, own) = (completed(top, section), named(profile, section));
        let first_provider = first.provider.or(first.base_url.as_ref().map(|_| Provider::Custom));
        own.provider.is_some_and(|provider| Some(provider) != first_provider)
            || own
                .base_url
                .is_some_and(|own| first.base_url.is_none_or(|first| !is_same_server(&first, &own)))
    };
    let main = named(top, "model");
    for (section, _) in MODEL_SECTIONS {
        let own = named(top, section);
        let shares_provider = own.provider == main.provider && main.base_url.is_some();
        let follows_main = own.base_url.is_none() && (own.provider.is_none() || shares_provider);
        if moves(section) || (follows_main && moves("model")) {
            take(&mut inherited, section, &SERVER_KEYS);
            take(&mut inherited, section, &["provider", "base_url"]);
        }
    }
    inherited
}

/// Removes these keys of `section` from the layer, with all that lies beneath them, and returns them.
fn take(layer: &mut Layer, section: &str, names: &[&str]) -> Layer {
    let (taken, kept) = std::mem::take(&mut layer.0).into_iter().partition(|(key, _)| {
        let within = key.strip_prefix(section).and_then(|rest| rest.strip_prefix('.'));
        within.and_then(|rest| rest.split('.').next()).is_some_and(|name| names.contains(&name))
    });
    layer.0 = kept;
    Layer(taken)
}

/// The provider and the address that these layers give in `section` itself.
fn named(layers: &[Layer], section: &str) -> ModelSettings {
    let strongest = |name: &str| {
        let key = format!("{section}.{name}");
        layers.iter().rev().find_map(|layer| layer.0.get(&key)).cloned()
    };
    ModelSettings {
        provider: strongest("provider").and_then(|value| provider_or_auto(value).ok()?),
        base_url: strongest("base_url").and_then(|value| value.into_string().ok()),
        ..ModelSettings::default()
    }
}

/// Like [`named`], but an auxiliary model's section is completed from the main model's.
fn completed(layers: &[Layer], section: &str) -> ModelSettings {
    named(layers, section).inheriting(&named(layers, "model"))
}

/// Whether `written` names a server, and `used` has another provider, scheme, host or port.
fn names_another_server(written: &ModelSettings, used: &ModelSettings) -> bool {
    let other_address = match (written.base_url.as_deref(), used.base_url.as_deref()) {
        (Some(written), used) => used.is_none_or(|used| !is_same_server(written, used)),
        // A provider stands for its own address, if it has one.
        (None, Some(_)) => !matches!(written.provider, None | Some(Provider::Custom | Provider::Azure)),
        (None, None) => false,
    };
    other_address || (written.provider.is_some() && written.provider != used.provider)
}

fn is_same_server(one: &str, other: &str) -> bool {
    let origin = |address: &str| Url::parse(address).ok().map(|url| url.origin());
    one == other || origin(one).is_some_and(|one| Some(one) == origin(other))
}
