//! The properties that the decoder must have for any response, which the fuzzer checks.

use super::{Decoder, Dialect};
use crate::config::Format;

/// Checks that a response gives the same reply however its bytes are split, and that the streamed text is the reply's
/// text.
pub(crate) fn fuzz_stream(flags: u8, response: &[u8]) {
    let format = match (flags & 1, flags & 64) {
        (0, 0) => Format::Chat,
        (0, _) => Format::Responses,
        _ => Format::Messages,
    };
    let dialect = Dialect {
        source: "fuzz".into(),
        think_tags: flags & 2 == 0,
        accept_eof: flags & 4 == 0,
        marks_cache: false,
    };
    let [whole, split] = [response.len().max(1), usize::from(flags >> 3 & 7) + 1].map(|size| {
        let (mut decoder, mut streamed) = (Decoder::new(&dialect, format), String::new());
        let mut on_text = |text: &str| streamed.push_str(text);
        response.chunks(size).try_for_each(|piece| decoder.feed(piece, &mut on_text).map(drop)).ok()?;
        let reply = decoder.finish(&mut on_text).ok()?;
        // In the Responses format the whole item counts, whatever its deltas said.
        assert!(format == Format::Responses || streamed == reply.text);
        assert!(reply.calls.iter().all(|call| !call.name.is_empty() && !call.arguments.is_empty()));
        Some(reply)
    });
    assert_eq!(whole, split);
}
