//! Recognises an error that says a request was too long for the model. Each server words this differently, so the
//! patterns match kinds of sentence and not a list of messages. All texts here are in lower case.

use serde_json::Value;

use super::pattern;

/// A number in an error that is smaller than this is not taken for a context window.
const SMALLEST_WINDOW: u32 = 256;

/// Whether an error says that the prompt, input or context is too long, or is beyond a limit.
pub(super) fn is_reported_in(said: &str) -> bool {
    let words = said.replace('_', " ").replace(['`', '\'', '"'], "");
    // "Context deadline exceeded" is how servers written in Go report a timeout.
    let is_about_something_else = pattern!(
        r"deadline|timed? ?out|\btools?\b[^.;]{0,40}(too long|exceed|maximum|array|at most)|(many|number of) (tools|functions)|\bimages?\b[^.;]{0,60}(exceed|too large|dimension|pixels)|(\bid|name|description): string too long"
    );
    let names_the_output = pattern!(r"max ?(completion |output |new )?tokens|(completion|output) tokens");
    let names_the_input =
        pattern!(r"\b(prompt|inputs?|messages|context length exceeded|context size error)\b");
    if is_about_something_else.is_match(&words)
        || (names_the_output.is_match(&words) && !names_the_input.is_match(&words))
    {
        return false;
    }
    let subject_first = pattern!(
        r"\b(prompt|inputs?|context|messages?|conversation|history|sequence|tokens?)\b[^.;]{0,90}?(too (long|large|big)|exceed|overflow|(longer|larger|greater|bigger|more) than|beyond|\b(over|above) (the|its|this|max)|(must|should) (be|have) (less|fewer|at most|no more|under|below|<)|(does not|doesnt|cannot|wont) fit|\b(is full|limit reached)|\d+ tokens > )"
    );
    let subject_last = pattern!(
        r"(exceed|beyond|\bover\b|(longer|larger|greater|bigger) than|reached|overflow|\bfit|out of|too (long|large) for)[^.;]{0,70}?(context|(token|prompt|input|sequence|model)s? (length|limit|size|len\b)|number of (input |prompt )?tokens|\d tokens)"
    );
    let set_phrase = pattern!(
        r"max(imum)? (allowed )?(prompt|input|context|sequence|model) (length|len|size|window)|range of input length|(reduce|shorten) (the length of )?(the |your )?(messages|prompt|input|conversation)|too many (input |prompt |total )?(text bytes|tokens)|(request|payload|request entity|request body) (is )?too large"
    );
    subject_first.is_match(&words) || subject_last.is_match(&words) || set_phrase.is_match(&words)
}

/// Whether one request is larger than all that a rate limit allows in a minute, so that waiting can never help.
pub(super) fn exceeds_an_allowance_alone(said: &str) -> bool {
    said.contains("request too large") && !pattern!(r"\bused \d").is_match(said)
}

/// The limit in tokens that an overflow error states.
pub(super) fn limit_in(error: &Value, said: &str) -> Option<u32> {
    let worded = pattern!(
        r"(?:(?:length|len|size|window|limit|maximum|allowed)(?: is| of only| of|:)? \(?|should be \[\d+, ?| > |<= ?|at most )(\d[\d,]*\d)\b( ?(?:bytes|[kmg]i?b|char))?"
    );
    // These phrases give the size of the request, and not the limit.
    let size_sent = pattern!(
        r"(?:^|[.;:] |\b(?:the|your) )(?:input|prompt|request|message)s?(?: token)? (?:length|size)(?: is| of|:)? \(?\d[\d,]*"
    );
    let in_words = || {
        let said = size_sent.replace_all(said, " ");
        let in_tokens = worded.captures_iter(&said).filter(|found| found.get(2).is_none());
        in_tokens
            .filter_map(|found| found[1].replace(',', "").parse().ok())
            .filter(|limit| *limit >= SMALLEST_WINDOW)
            .min()
    };
    let in_field = error["n_ctx"].as_u64().and_then(|tokens| u32::try_from(tokens).ok());
    in_field.filter(|limit| *limit >= SMALLEST_WINDOW).or_else(in_words)
}
