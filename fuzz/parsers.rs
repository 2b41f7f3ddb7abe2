//! The fuzz target for the parsers. To fuzz only one parser, set `PARSER` to its letter in `src/fuzzing.rs`.

#![no_main]

use std::sync::LazyLock;

static ONLY: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if input.starts_with(ONLY.as_bytes()) {
        sedulo::fuzzing::check(input);
    }
});
