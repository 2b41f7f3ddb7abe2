//! Asks a model's server for the real size of its context window. A local server is often started with a much smaller
//! window than its model allows, and Ollama then truncates a long prompt without saying so.

use std::time::Duration;

use reqwest::{Client, Url};
use serde_json::Value;

use super::provider::{PLACEHOLDER_NAME, Server};
use super::transport::read_body;
use crate::base::timeout::within;
use crate::config::Provider;

/// How long to wait for each answer. The first model call waits for the answers, so a server that ignores the requests
/// must not delay it for long.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
/// OpenRouter's list of models has a few megabytes.
const MAX_ANSWER_BYTES: usize = 16 << 20;
/// A model with fewer parameters than this is not trusted to call tools unaided.
const SMALL_MODEL_PARAMETERS: u64 = 4_000_000_000;

/// What a server reports about a model. A field is empty if the request for it failed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reported {
    pub(super) window: Option<u32>,
    pub(super) max_output_tokens: Option<u32>,
    pub(super) sees_images: Option<bool>,
    /// Whether the server runs the model itself, in which case no provider's prices apply.
    pub(super) is_self_hosted: bool,
    /// Whether the model has fewer than [`SMALL_MODEL_PARAMETERS`]. Only llama.cpp reports that.
    pub(super) is_small: bool,
}

/// Whether it is worth asking this server. OpenAI's and Azure's lists of models do not give context windows.
pub(super) fn can_ask(server: &Server) -> bool {
    server.provider != Provider::Azure && !server.host().ends_with("api.openai.com")
}

/// Asks the server about the model. With `ollama_only`, it asks only for the models that Ollama has loaded, which
/// include this one only after its first reply.
pub(super) async fn ask(client: &Client, server: &Server, ollama_only: bool) -> Reported {
    let get = async |url: Url| {
        let asking = async {
            let request =
                client.get(url).headers(server.headers.clone()).header("x-sedulo-purpose", "window");
            let response = request.send().await.ok().filter(|response| response.status().is_success())?;
            serde_json::from_slice(&read_body(response, MAX_ANSWER_BYTES, ANSWER_TIMEOUT).await).ok()
        };
        within(ANSWER_TIMEOUT, asking).await.flatten().unwrap_or(Value::Null)
    };
    let (model, root) = (server.model.as_str(), server.path().trim_end_matches("/v1"));
    let loaded_by_ollama = async || in_ollama(&get(server.url_of(&format!("{root}/api/ps"))).await, model);
    if ollama_only || server.provider == Provider::Ollama {
        return loaded_by_ollama().await;
    }
    let mut list = server.url_of(&format!("{}/models", server.api_path(server.format)));
    if server.provider == Provider::Anthropic
        && let Ok(mut path) = list.path_segments_mut()
    {
        path.push(model);
    }
    // A hosted provider is reached over TLS, and has none of the routes of the servers that people run themselves.
    if server.is_encrypted() && server.provider != Provider::Custom {
        return in_list(&get(list).await, model);
    }
    let mut properties = server.url_of(&format!("{root}/props"));
    // llama.cpp's router serves several models, and reports a window of 0 unless the request names one.
    properties.query_pairs_mut().append_pair("model", model);
    let (list, properties, studio, ollama) = tokio::join!(
        get(list),
        get(properties),
        get(server.url_of(&format!("{root}/api/v1/models"))),
        loaded_by_ollama()
    );
    let own = [in_llama_cpp(&properties), in_lm_studio(&studio, model), ollama];
    let listed = in_list(&list, model);
    let own = own.into_iter().find(|reported| reported.window.is_some());
    Reported { is_small: listed.is_small, ..own.unwrap_or(listed) }
}

/// Reads a number of tokens. A number below 256 cannot be a real limit, and is ignored.
fn tokens(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok().filter(|tokens| *tokens >= 256)
}

fn self_hosted(window: Option<u32>, sees_images: Option<bool>) -> Reported {
    Reported { window, sees_images, is_self_hosted: window.is_some(), ..Reported::default() }
}

/// Reads `/v1/models`, or Anthropic's page for one model.
fn in_list(answer: &Value, model: &str) -> Reported {
    let entry = match answer["data"].as_array().map(Vec::as_slice) {
        None => answer,
        // A server with one model answers to any name.
        Some([only]) if model == PLACEHOLDER_NAME || only["meta"].is_object() => only,
        Some(all) => {
            let is_named = |entry: &&Value| {
                entry["id"] == model
                    || entry["aliases"].as_array().is_some_and(|all| all.contains(&model.into()))
            };
            all.iter().find(is_named).unwrap_or(&Value::Null)
        }
    };
    let own = tokens(&entry["max_model_len"]).or(tokens(&entry["meta"]["n_ctx"]));
    let names = ["max_input_tokens", "context_length", "max_context_length", "context_window"];
    Reported {
        window: own.or_else(|| names.into_iter().find_map(|name| tokens(&entry[name]))),
        max_output_tokens: tokens(&entry["max_tokens"])
            .or(tokens(&entry["top_provider"]["max_completion_tokens"])),
        sees_images: entry["architecture"]["input_modalities"]
            .as_array()
            .map(|kinds| kinds.contains(&"image".into())),
        is_self_hosted: own.is_some(),
        is_small: entry["meta"]["n_params"]
            .as_u64()
            .is_some_and(|count| (1..SMALL_MODEL_PARAMETERS).contains(&count)),
    }
}

fn in_llama_cpp(properties: &Value) -> Reported {
    self_hosted(
        tokens(&properties["default_generation_settings"]["n_ctx"]),
        properties["modalities"]["vision"].as_bool(),
    )
}

fn in_lm_studio(answer: &Value, model: &str) -> Reported {
    let models = answer["models"].as_array().or(answer["data"].as_array()).into_iter().flatten();
    let loaded = models.flat_map(|entry| {
        entry["loaded_instances"].as_array().into_iter().flatten().map(move |one| (entry, one))
    });
    let mut named = loaded.filter(|(entry, one)| {
        model == PLACEHOLDER_NAME
            || [&entry["key"], &entry["id"], &one["id"]].iter().any(|name| **name == model)
    });
    named.next().map_or_else(Reported::default, |(entry, one)| {
        self_hosted(tokens(&one["config"]["context_length"]), entry["capabilities"]["vision"].as_bool())
    })
}

fn in_ollama(answer: &Value, model: &str) -> Reported {
    let is_named = |name: &Value| {
        name.as_str().is_some_and(|name| {
            [name, name.trim_end_matches(":latest")].iter().any(|name| name.eq_ignore_ascii_case(model))
        })
    };
    let mut loaded = answer["models"].as_array().into_iter().flatten();
    let entry = loaded.find(|entry| is_named(&entry["name"]) || is_named(&entry["model"]));
    self_hosted(entry.and_then(|entry| tokens(&entry["context_length"])), None)
}
