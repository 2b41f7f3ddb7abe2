//! Asks the model servers on this machine which models they have. It runs only when the user asks for that.

use std::time::Duration;

use futures_util::future::join_all;
use serde::Deserialize;

/// The ports of Ollama, llama.cpp, LM Studio and vLLM.
pub const USUAL_PORTS: [u16; 4] = [OLLAMA_PORT, 8080, 1234, 8000];
const OLLAMA_PORT: u16 = 11434;
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_LIST_BYTES: usize = 1 << 20;
const MAX_MODELS_OF_SERVER: usize = 30;
const MAX_NAME_BYTES: usize = 512;

pub struct LocalModel {
    /// The provider, unless it is just a server that is compatible with OpenAI's API.
    pub provider: Option<&'static str>,
    pub base_url: String,
    pub name: String,
}

#[derive(Deserialize)]
struct List {
    data: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    id: String,
    owned_by: Option<String>,
}

pub async fn models(ports: &[u16]) -> Vec<LocalModel> {
    join_all(ports.iter().copied().map(models_at)).await.into_iter().flatten().flatten().collect()
}

/// Returns `None` if nothing listens at the port, or something other than a model server.
async fn models_at(port: u16) -> Option<Vec<LocalModel>> {
    let base_url = format!("http://127.0.0.1:{port}/v1");
    let client =
        reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    let mut response =
        client.timeout(TIMEOUT).build().ok()?.get(format!("{base_url}/models")).send().await.ok()?;
    let mut body = Vec::new();
    while let Some(piece) = response.chunk().await.ok()?.filter(|_| body.len() < MAX_LIST_BYTES) {
        body.extend(piece);
    }
    let entries = serde_json::from_slice::<List>(&body).ok()?.data.into_iter().filter(Entry::is_usable);
    let models = entries.take(MAX_MODELS_OF_SERVER).map(|Entry { id, owned_by }| LocalModel {
        provider: (port == OLLAMA_PORT || owned_by.as_deref() == Some("library")).then_some("ollama"),
        base_url: base_url.clone(),
        name: id,
    });
    Some(models.collect())
}

impl Entry {
    /// An embedding model cannot chat. A name goes into the settings, where `${NAME}` would send the server a variable.
    fn is_usable(&self) -> bool {
        (1..=MAX_NAME_BYTES).contains(&self.id.len())
            && self.id.chars().all(|c| c.is_alphanumeric() || " -_.:/@+".contains(c))
            && !self.id.to_lowercase().contains("embed")
    }
}
