//! `PARSER` names the one to fuzz by its letter in `src/fuzzing.rs`. Without it, all are.

#![no_main]

use std::sync::LazyLock;

static ONLY: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if input.starts_with(ONLY.as_bytes()) {
        sedulo::fuzzing::check(input);
    }
});
