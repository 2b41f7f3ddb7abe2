//! The parameters that close a request, and what to change when a server refuses one.

use std::fmt::Write;

use super::{Fault, Format};
use crate::config::MaxTokensField;
use crate::transcript::ModelErrorKind;

#[derive(Clone, Copy, Debug)]
pub(in crate::model) struct Parameters {
    pub(in crate::model) max_tokens: Option<u32>,
    pub(in crate::model) max_tokens_field: MaxTokensField,
    pub(in crate::model) temperature: Option<f64>,
    /// The [`Workaround`]s in force, as bits.
    pub(in crate::model) workarounds: u8,
}

/// A change that is made once, when an OpenAI-compatible server's error names the parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::model) enum Workaround {
    OtherMaxTokensField = 1,
    NoStreamOptions = 2,
    NoReasoning = 4,
}

impl Parameters {
    fn has(&self, workaround: Workaround) -> bool {
        self.workarounds & workaround as u8 != 0
    }

    fn max_tokens_name(&self, format: Format) -> &'static str {
        let newer = self.max_tokens_field == MaxTokensField::MaxCompletionTokens;
        if format == Format::OpenAi && newer != self.has(Workaround::OtherMaxTokensField) {
            "max_completion_tokens"
        } else {
            "max_tokens"
        }
    }

    pub(super) fn closing(&self, format: Format) -> String {
        let mut json = String::with_capacity(128);
        json.push_str(r#","stream":true"#);
        if format == Format::OpenAi && !self.has(Workaround::NoStreamOptions) {
            json.push_str(r#","stream_options":{"include_usage":true}"#);
        }
        if self.has(Workaround::NoReasoning) {
            json.push_str(r#","reasoning_effort":"none""#);
        }
        if let Some(tokens) = self.max_tokens {
            let _ = write!(json, r#","{}":{tokens}"#, self.max_tokens_name(format));
        }
        if let Some(temperature) = self.temperature.filter(|temperature| temperature.is_finite()) {
            let _ = write!(json, r#","temperature":{temperature}"#);
        }
        json + "}"
    }

    pub(in crate::model) fn workaround_for(&self, format: Format, fault: &Fault) -> Option<Workaround> {
        if format != Format::OpenAi || fault.kind != ModelErrorKind::Rejected {
            return None;
        }
        let says = |words: &str| fault.detail.contains(words);
        let about_value = ["too large", "at most", "less than", "exceed"].into_iter().any(says);
        let asked_for = [
            (
                Workaround::OtherMaxTokensField,
                self.max_tokens.is_some() && says(self.max_tokens_name(format)) && !about_value,
            ),
            (Workaround::NoStreamOptions, says("stream_options")),
            (Workaround::NoReasoning, says("reasoning_effort") && says("none")),
        ];
        asked_for
            .into_iter()
            .find(|(workaround, asked)| *asked && !self.has(*workaround))
            .map(|(workaround, _)| workaround)
    }
}
