//! The built-in catalogue of models, with their context windows, output limits and prices.
//!
//! `scripts/refresh_catalog.py` makes `models.tsv` from models.dev. `additions.tsv` is edited directly, and holds the
//! models that models.dev lacks.

mod price;

pub(super) use price::Prices;

use crate::config::{PriceSettings, Provider};

const TABLES: [&str; 2] = [include_str!("models.tsv"), include_str!("additions.tsv")];

/// The host names of providers that a user may reach by address alone, each with the catalogue's name for that
/// provider.
const HOSTS: [(&str, &str); 11] = [
    ("api.anthropic.com", "anthropic"),
    ("api.openai.com", "openai"),
    ("api.cerebras.ai", "cerebras"),
    ("api.deepseek.com", "deepseek"),
    ("api.fireworks.ai", "fireworks-ai"),
    ("api.groq.com", "groq"),
    ("api.mistral.ai", "mistral"),
    ("api.moonshot.ai", "moonshotai"),
    ("api.together.xyz", "togetherai"),
    ("api.x.ai", "xai"),
    ("generativelanguage.googleapis.com", "google"),
];

/// What the catalogue knows of one model.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Entry {
    pub(super) window: Option<u32>,
    pub(super) max_output_tokens: Option<u32>,
    pub(super) sees_images: Option<bool>,
    prices: PriceSettings,
    /// A number of tokens, and the prices for a prompt that is longer than that.
    long_prompt: Option<(u64, PriceSettings)>,
}

/// Looks a model up. If the model is not listed, every field of the entry is empty.
pub(super) fn find(provider: Provider, host: &str, model: &str) -> Entry {
    let by_host =
        HOSTS.iter().find(|(known, _)| *known == host).map(|(_, provider)| std::slice::from_ref(provider));
    let providers: &[&str] = match provider {
        Provider::Anthropic => &["anthropic"],
        Provider::OpenAi => by_host.unwrap_or(&["openai"]),
        Provider::Azure => &["azure", "openai"],
        Provider::OpenRouter => &["openrouter"],
        Provider::Ollama => &[],
        Provider::Custom if host == "openrouter.ai" => &["openrouter"],
        // Nobody can run these two makers' models themselves, so a server that offers one is a gateway to its maker.
        Provider::Custom => by_host.unwrap_or(&["openai", "anthropic"]),
    };
    let undated = || without_date(model).and_then(|model| listed(providers, model));
    listed(providers, model).or_else(undated).unwrap_or_default()
}

fn listed(providers: &[&str], model: &str) -> Option<Entry> {
    let rows = || TABLES.into_iter().flat_map(str::lines);
    providers.iter().find_map(|provider| {
        let start = format!("{provider}\t{model}\t");
        rows().find_map(|row| row.strip_prefix(&start)).map(read_row)
    })
}

/// Removes the date from the name of a release, so that `gpt-5.5-2026-04-23` becomes `gpt-5.5`.
fn without_date(model: &str) -> Option<&str> {
    let (name, date) = model.rsplit_once("-20")?;
    (date.replace('-', "").len() == 6 && date.chars().all(|c| c.is_ascii_digit() || c == '-')).then_some(name)
}

/// Reads the columns after the model's name. The first lines of `models.tsv` name them.
fn read_row(row: &str) -> Entry {
    let columns = Vec::from_iter(row.split('\t'));
    let price = |column: usize| columns.get(column)?.parse().ok();
    let tokens = |column: usize| columns.get(column)?.parse::<u32>().ok().filter(|tokens| *tokens > 0);
    let prices = |first: usize| PriceSettings {
        input: price(first),
        output: price(first + 1),
        cached_input: price(first + 2),
        cache_write: price(first + 3),
    };
    Entry {
        window: tokens(0),
        max_output_tokens: tokens(1),
        sees_images: columns.get(2).filter(|flag| !flag.is_empty()).map(|flag| *flag == "1"),
        prices: prices(3),
        long_prompt: tokens(7).map(|from| (from.into(), prices(8))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_has_a_window_and_both_main_prices_or_neither() {
        let rows =
            Vec::from_iter(TABLES.into_iter().flat_map(str::lines).filter(|row| !row.starts_with('#')));
        assert!(rows.len() > 100);
        for row in rows {
            assert_eq!(row.split('\t').count(), 14, "{row}");
            let entry = read_row(row.splitn(3, '\t').nth(2).unwrap());
            assert!(
                entry.window.is_some() && entry.prices.input.is_some() == entry.prices.output.is_some(),
                "{row}"
            );
        }
    }
}
