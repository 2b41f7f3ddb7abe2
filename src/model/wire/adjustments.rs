//! Records what a server's refusals have shown about it, and changes later requests to suit.
//!
//! A change is never tried twice, so a series of refusals always ends.

use super::effort::{EffortField, Levels, NONE};
use super::parameters::max_tokens_name;
use super::{Encoding, Fault, Parameters, pattern};
use crate::base::model_error::{ModelErrorKind, Omission};
use crate::config::{Format, MaxTokensField, ReasoningReplay};

/// A field that a request can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum OptionalField {
    StreamOptions,
    Include,
    CacheKey,
    Temperature,
    ToolChoice,
    ResponseFormat,
}

impl OptionalField {
    pub(super) const ALL: [Self; 6] = [
        Self::StreamOptions,
        Self::Include,
        Self::CacheKey,
        Self::Temperature,
        Self::ToolChoice,
        Self::ResponseFormat,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::StreamOptions => "stream_options",
            Self::Include => "include",
            Self::CacheKey => "prompt_cache_key",
            Self::Temperature => "temperature",
            Self::ToolChoice => "tool_choice",
            Self::ResponseFormat => "response_format",
        }
    }
}

/// The ways to switch thinking off through the field `thinking`, in the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ThinkingOff {
    Disabled,
    BetweenTools,
}

/// Whether requests may switch from the chat format to the Responses format when the server asks for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FormatChoice {
    Fixed,
    MayMove,
    Moved,
}

/// How requests to one model are currently written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::model) struct Adjustments {
    pub(in crate::model) encoding: Encoding,
    pub(in crate::model) max_output_tokens: Option<u32>,
    pub(super) max_tokens_field: MaxTokensField,
    pub(super) effort_field: EffortField,
    pub(super) levels: Levels,
    pub(super) thinking_off: ThinkingOff,
    pub(super) tools_need_no_reasoning: bool,
    format_choice: FormatChoice,
    has_renamed_max_tokens: bool,
    /// The fields that the server has refused, as one bit for each [`OptionalField`].
    refused_fields: u8,
}

/// What to do about a refusal.
#[derive(Debug, PartialEq)]
pub(in crate::model) enum Refusal {
    /// The adjustments have changed, so the request is sent again. If the change affects what the user gets, this holds
    /// a warning.
    Adjusted(Option<String>),
    /// The server refuses a part of this conversation. That says nothing about other conversations.
    LeaveOut(Omission),
    /// No change would help, so the refusal is reported as an error.
    Stands,
}

impl Adjustments {
    /// `format_is_set` says that the user chose the format, in which case it is never changed.
    pub(in crate::model) fn new(
        encoding: Encoding,
        format_is_set: bool,
        max_tokens_field: MaxTokensField,
        effort_field: EffortField,
    ) -> Self {
        let stops_at_xhigh = effort_field == EffortField::OpenRouter && encoding.format != Format::Messages;
        Self {
            encoding,
            max_output_tokens: None,
            max_tokens_field,
            effort_field,
            levels: match (stops_at_xhigh, encoding.format) {
                (true, _) => Levels::ALL.without("max"),
                (_, Format::Messages) => Levels::ALL.without("minimal"),
                _ => Levels::ALL,
            },
            thinking_off: ThinkingOff::Disabled,
            tools_need_no_reasoning: false,
            format_choice: if format_is_set { FormatChoice::Fixed } else { FormatChoice::MayMove },
            has_renamed_max_tokens: false,
            refused_fields: 0,
        }
    }

    pub(super) fn refuses(&self, field: OptionalField) -> bool {
        self.refused_fields & 1 << field as u8 != 0
    }

    /// From now on each of the model's chat messages gets `reasoning_content`, unless the user chose otherwise.
    pub(in crate::model) fn require_reasoning_content(&mut self) {
        let replay = self.encoding.reasoning_replay;
        self.encoding.always_reasoning_content = self.encoding.format == Format::Chat
            && matches!(replay, ReasoningReplay::Auto | ReasoningReplay::ReasoningContent);
    }

    /// Learns from the refusal of a request that was written with these adjustments.
    pub(in crate::model) fn learn(
        &mut self,
        fault: &Fault,
        sent: &Parameters<'_>,
        had_images: bool,
    ) -> Refusal {
        let before = *self;
        // llama.cpp and Ollama refuse an image with the status 500, so that status is examined too.
        let may_be_about_images = had_images
            && self.encoding.sees_images
            && matches!(fault.kind, ModelErrorKind::Rejected | ModelErrorKind::Unavailable);
        let refusal = may_be_about_images.then(|| self.learn_of_images(fault)).flatten().or_else(|| {
            if fault.kind != ModelErrorKind::Rejected && fault.status != Some(501) {
                return None;
            }
            (self.learn_of_format(fault))
                .or_else(|| self.learn_of_reasoning(&fault.said))
                .or_else(|| self.learn_of_fields(&fault.said, sent))
                .or_else(|| self.learn_of_output_limit(&fault.said, sent))
                .or_else(|| self.learn_of_effort(&fault.said, sent))
        });
        match refusal {
            Some(Refusal::Adjusted(_)) if *self == before => Refusal::Stands,
            other => other.unwrap_or(Refusal::Stands),
        }
    }

    fn learn_of_images(&mut self, fault: &Fault) -> Option<Refusal> {
        let names_images = pattern!(r"image|vision|multi-?modal|mmproj").is_match(&fault.said);
        let names_one_picture = pattern!(
            r"process|decod|corrupt|too (large|small|many)|exceed|dimension|unsupported image\b|media.type|valid image"
        );
        let lacks_sight = pattern!(
            r"support|unknown variant|no endpoints|not (a )?(multi-?modal|vision)|not enabled|not allowed|missing data required|text.only"
        );
        let wants_text =
            pattern!(r"content.{0,40}(must be|expected|should be)( a| of type)?( valid)? string");
        let is_refusal = fault.kind == ModelErrorKind::Rejected;
        if names_images && is_refusal && names_one_picture.is_match(&fault.said) {
            Some(Refusal::LeaveOut(Omission::Images))
        } else if (names_images && lacks_sight.is_match(&fault.said)) || wants_text.is_match(&fault.said) {
            self.encoding.sees_images = false;
            Some(Refusal::Adjusted(None))
        } else {
            (names_images && is_refusal).then_some(Refusal::LeaveOut(Omission::Images))
        }
    }

    fn learn_of_format(&mut self, fault: &Fault) -> Option<Refusal> {
        let wants_responses = self.encoding.format == Format::Chat
            && pattern!(r"/responses\b|responses api|function tools with reasoning_effort")
                .is_match(&fault.said);
        let lacks_responses =
            self.format_choice == FormatChoice::Moved && matches!(fault.status, Some(404 | 405 | 501));
        if wants_responses && self.format_choice == FormatChoice::MayMove {
            (self.encoding.format, self.format_choice) = (Format::Responses, FormatChoice::Moved);
            Some(Refusal::Adjusted(None))
        } else if lacks_responses {
            (self.encoding.format, self.format_choice) = (Format::Chat, FormatChoice::Fixed);
            Some(Refusal::Adjusted(None))
        } else if wants_responses {
            self.tools_need_no_reasoning |= fault.said.contains("reasoning_effort");
            let warning = "takes tools in the chat format only with its reasoning off, so that is now off; \
                           with `model.api = \"responses\"` it can reason";
            Some(Refusal::Adjusted(Some(warning.to_owned())))
        } else {
            None
        }
    }

    fn learn_of_reasoning(&mut self, said: &str) -> Option<Refusal> {
        let is_spoiled = pattern!(
            r"signature.{0,40}thinking|thinking.{0,60}(signature|cannot be modified)|bound to a different conversation|invalid.encrypted.content|encrypted content.{0,80}(verif|decrypt|pars)|without its required|item with id .?rs_|(corrupted|invalid) thought.signature|invalid .?data.? in .?redacted_thinking"
        );
        let is_missing = pattern!(
            r"reasoning_content.{0,80}(must be passed back|missing|required)|missing.{0,20}reasoning_content"
        );
        let is_unknown = pattern!(r"reasoning_content|reasoning_details|messages.{0,30}\breasoning\b");
        if is_spoiled.is_match(said) {
            return Some(Refusal::LeaveOut(Omission::Reasoning));
        } else if self.encoding.format != Format::Chat {
            return None;
        } else if is_missing.is_match(said) {
            self.require_reasoning_content();
        } else if is_unknown.is_match(said) && self.encoding.reasoning_replay == ReasoningReplay::Auto {
            (self.encoding.reasoning_replay, self.encoding.always_reasoning_content) =
                (ReasoningReplay::None, false);
        } else {
            return None;
        }
        Some(Refusal::Adjusted(None))
    }

    fn learn_of_fields(&mut self, said: &str, sent: &Parameters<'_>) -> Option<Refusal> {
        let is_named = |field: OptionalField| match field {
            // The word "include" alone is too common in error messages to identify the field.
            OptionalField::Include => pattern!(r#"['"`; ]include['"`;\[:]|encrypted.content"#).is_match(said),
            _ => said.contains(field.name()),
        };
        let field =
            OptionalField::ALL.into_iter().find(|field| sent.sends(*field, self) && is_named(*field))?;
        self.refused_fields |= 1 << field as u8;
        let warning = "does not take that temperature, so `model.temperature` is ignored";
        Some(Refusal::Adjusted((field == OptionalField::Temperature).then(|| warning.to_owned())))
    }

    fn learn_of_output_limit(&mut self, said: &str, sent: &Parameters<'_>) -> Option<Refusal> {
        let tokens = sent.output_limit(self).filter(|_| said.contains(max_tokens_name(self)))?;
        if pattern!(r"too large|at most|less than|exceed|maximum|range| > |<=").is_match(said) {
            let numbers =
                pattern!(r"\b\d{3,}\b").find_iter(said).filter_map(|number| number.as_str().parse().ok());
            // A number below 600 could be the error's HTTP status.
            self.max_output_tokens = Some(numbers.filter(|limit| (600..tokens).contains(limit)).max()?);
        } else if self.encoding.format == Format::Chat && !self.has_renamed_max_tokens {
            self.has_renamed_max_tokens = true;
            self.max_tokens_field = match self.max_tokens_field {
                MaxTokensField::MaxTokens => MaxTokensField::MaxCompletionTokens,
                MaxTokensField::MaxCompletionTokens => MaxTokensField::MaxTokens,
            };
        }
        Some(Refusal::Adjusted(None))
    }

    fn learn_of_effort(&mut self, said: &str, sent: &Parameters<'_>) -> Option<Refusal> {
        let (asked, level) = (sent.effort?.as_str(), sent.level(self)?);
        let (field, _) =
            sent.effort_field(self).filter(|(field, value)| !sent.extra.replaces(field, value))?;
        if !pattern!(r"effort|reasoning|thinking|\bthink\b|output_config").is_match(said)
            && !said.contains(&format!("'{level}'"))
        {
            return None;
        } else if field == "thinking" && self.thinking_off == ThinkingOff::Disabled {
            self.thinking_off = ThinkingOff::BetweenTools;
            return Some(Refusal::Adjusted(None));
        }
        self.levels = if field == "thinking" {
            self.levels.without(NONE)
        } else {
            self.levels.after_refusal(level, said)
        };
        Some(Refusal::Adjusted(Some(match sent.level(self) {
            Some(nearest) => format!("does not take the effort `{asked}`, so it gets `{nearest}`"),
            None => format!("does not accept a reasoning effort, so `{asked}` is ignored"),
        })))
    }
}
