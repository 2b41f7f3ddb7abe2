//! Recognises secrets by their format: the tokens of well-known services, private keys and passwords in URLs.
//!
//! Every format has a fixed start. One pass finds all the starts, and only the text after those is examined.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};
use memchr::memmem;

use super::{Found, Origin, ends_word, run_length};

/// What follows a format's start.
#[derive(Clone, Copy)]
enum Body {
    /// At least this many letters and digits.
    Plain(usize),
    /// At least this many letters, digits, `_` and `-`.
    Dashed(usize),
    /// The same in several parts, with dots between them.
    Dotted(usize),
    /// Like `Dashed`, but with a long run of letters and digits, which a name such as `sk-learn-tutorial` lacks.
    Unbroken,
    /// Exactly 16 capitals and digits.
    AwsId,
    /// The rest of a webhook's path.
    Path,
    /// The value of a package manager's setting. Commands may read those settings, or they could install nothing.
    Setting,
    PrivateKey,
    Url,
}

const PEM_START: &str = "-----BEGIN ";

/// Where one start begins with another, the longer comes first. The vectorised search takes at most 48 on some
/// processors.
const FORMATS: [(&str, Body); 48] = [
    // GitHub and GitLab
    ("ghp_", Body::Plain(20)),
    ("gho_", Body::Plain(20)),
    ("ghu_", Body::Plain(20)),
    ("ghs_", Body::Plain(20)),
    ("ghr_", Body::Plain(20)),
    ("github_pat_", Body::Dashed(30)),
    ("glpat-", Body::Dashed(20)),
    ("glrt-", Body::Dashed(20)),
    ("gldt-", Body::Dashed(20)),
    // AWS and Google
    ("AKIA", Body::AwsId),
    ("ASIA", Body::AwsId),
    ("AIza", Body::Dashed(30)),
    ("ya29.", Body::Dashed(20)),
    ("GOCSPX-", Body::Dashed(20)),
    // Slack
    ("xoxb-", Body::Dashed(20)),
    ("xoxp-", Body::Dashed(20)),
    ("xoxa-", Body::Dashed(20)),
    ("xoxr-", Body::Dashed(20)),
    ("xoxs-", Body::Dashed(20)),
    ("xapp-", Body::Dashed(20)),
    ("hooks.slack.com/services/", Body::Path),
    // Stripe
    ("sk_live_", Body::Plain(16)),
    ("sk_test_", Body::Plain(16)),
    ("rk_live_", Body::Plain(16)),
    ("rk_test_", Body::Plain(16)),
    ("whsec_", Body::Plain(20)),
    // Anthropic, OpenAI and those who copy its format, Groq, xAI and Hugging Face
    ("sk-ant-", Body::Dashed(20)),
    ("sk-proj-", Body::Dashed(20)),
    ("sk-", Body::Unbroken),
    ("gsk_", Body::Plain(40)),
    ("xai-", Body::Plain(40)),
    ("hf_", Body::Plain(30)),
    // npm, PyPI, RubyGems and Docker Hub
    ("npm_", Body::Plain(30)),
    ("pypi-Ag", Body::Dashed(20)),
    ("rubygems_", Body::Plain(40)),
    ("dckr_pat_", Body::Dashed(20)),
    ("_authToken=", Body::Setting),
    ("_auth=", Body::Setting),
    ("_password=", Body::Setting),
    ("npmAuthToken: ", Body::Setting),
    // DigitalOcean, Shopify, Vault, SendGrid and age
    ("dop_v1_", Body::Plain(40)),
    ("shpat_", Body::Plain(30)),
    ("hvs.", Body::Dashed(24)),
    ("SG.", Body::Dotted(2)),
    ("AGE-SECRET-KEY-", Body::Plain(40)),
    // A JSON Web Token starts with `{"` in base64.
    ("eyJ", Body::Dotted(3)),
    (PEM_START, Body::PrivateKey),
    ("://", Body::Url),
];

static STARTS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    // This kind of automaton is quick to build, and the vectorised search before it does nearly all the work.
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .kind(Some(AhoCorasickKind::NoncontiguousNFA))
        .build(FORMATS.map(|(start, _)| start))
        .expect("the starts are few and short")
});

/// No secret of any format is shorter than this many bytes, with its start.
const SHORTEST: usize = "://:p@".len();
/// In a private key, at most this many bytes of other text lie between two lines, such as headers or a file's name.
const MAX_KEY_GAP: usize = 200;
/// A URL with one of these passwords is an example.
const PLACEHOLDERS: [&str; 12] = [
    "password",
    "passwd",
    "pass",
    "pwd",
    "pw",
    "secret",
    "token",
    "changeme",
    "mypassword",
    "test",
    "postgres",
    "example",
];

pub(super) fn find(text: &str, found: &mut Vec<Found>) {
    let mut add = |range| found.push(Found { range, origin: Origin::Text });
    let mut from = 0;
    while text.len() - from >= SHORTEST
        && let Some(start) = STARTS.find(Input::new(text).range(from..))
    {
        let rest = &text[start.end()..];
        from = start.end();
        match FORMATS[start.pattern().as_usize()].1 {
            Body::PrivateKey => from = read_private_key(text, from, &mut add),
            Body::Url => {
                if let Some((user, Some(password))) = credentials_in_url(rest)
                    && !is_placeholder(user, password)
                {
                    let at = from + user.len() + 1;
                    add(at..at + password.len());
                }
            }
            Body::Setting => {
                let at = from + usize::from(rest.starts_with(['"', '\'']));
                let value = &text[at..at
                    + run_length(&text[at..], |byte| {
                        byte.is_ascii_alphanumeric() || b"+/=_-.".contains(&byte)
                    })];
                // In code, these starts are the end of a longer name, or their value is another name.
                let is_key =
                    text[..start.start()].chars().next_back().is_none_or(|before| ":|\n ".contains(before));
                if is_key && value.len() >= 12 && value.contains(|it: char| it.is_ascii_digit() || it == '=')
                {
                    add(at..at + value.len());
                }
            }
            body if ends_word(&text[..start.start()]) => {
                let (length, is_token) = body.read(rest);
                from += length;
                if is_token && !rest[..length].bytes().all(|byte| b"xX-_".contains(&byte)) {
                    add(start.start()..from);
                }
            }
            _ => {}
        }
    }
}

impl Body {
    /// Returns how many bytes of `text` could belong to a token, and whether they are one.
    fn read(self, text: &str) -> (usize, bool) {
        let run = |more: &[u8]| run_length(text, |byte| byte.is_ascii_alphanumeric() || more.contains(&byte));
        let body = match self {
            Self::Plain(_) | Self::AwsId => &text[..run(b"")],
            Self::Dotted(_) => text[..run(b"_-.")].trim_end_matches('.'),
            Self::Path => &text[..run(b"/")],
            _ => &text[..run(b"_-")],
        };
        let is_token = match self {
            Self::Plain(least) | Self::Dashed(least) => body.len() >= least,
            Self::Dotted(parts) => {
                body.len() >= 30 && body.split('.').filter(|it| it.len() >= 8).count() >= parts
            }
            Self::Unbroken => body.len() >= 20 && body.split(['_', '-']).any(|part| part.len() >= 16),
            Self::AwsId => body.len() == 16 && !body.bytes().any(|byte| byte.is_ascii_lowercase()),
            Self::Path => body.len() >= 24,
            Self::Setting | Self::PrivateKey | Self::Url => false,
        };
        (body.len(), is_token)
    }
}

/// Returns the user and the password of a URL, given the text after its `://`.
pub(super) fn credentials_in_url(text: &str) -> Option<(&str, Option<&str>)> {
    let authority = &text[..run_length(text, |byte| byte > b' ' && !b"/\"'`<>\\".contains(&byte))];
    // A container image is named as in `docker://app:latest@sha256:…`.
    let (credentials, _) = authority.rsplit_once('@').filter(|(_, host)| !host.starts_with("sha256:"))?;
    let Some((user, password)) = credentials.split_once(':') else { return Some((credentials, None)) };
    // In `host:80?to=me@example.com`, the colon starts a port.
    let after_digits = password.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_port = after_digits.len() < password.len() && after_digits.starts_with(['?', '#', ',', ';']);
    (!is_port && !user.contains(['[', '?'])).then_some((user, Some(password).filter(|it| !it.is_empty())))
}

fn is_placeholder(user: &str, password: &str) -> bool {
    password == user
        || password.starts_with(['$', '{', '[', '*', '.'])
        || password.ends_with('}')
        || password == "%s"
        || password.starts_with("%(")
        || password.bytes().all(|byte| byte.is_ascii_uppercase() || b"_x".contains(&byte))
        || PLACEHOLDERS.iter().any(|word| password.eq_ignore_ascii_case(word))
}

/// Reads the block whose `-----BEGIN ` ends at `from`. If it is a private key, each line of its body goes to `add`, so
/// that the text keeps its line numbers. Returns the offset at which to go on searching.
fn read_private_key(text: &str, from: usize, add: &mut impl FnMut(Range<usize>)) -> usize {
    let label =
        &text[from..from + run_length(&text[from..], |byte| byte.is_ascii_alphanumeric() || byte == b' ')];
    if !label.contains("PRIVATE KEY") {
        return from;
    }
    let bytes = text.as_bytes();
    let (mut at, mut last_end, mut shortest) = (from + label.len(), from + label.len(), 16);
    while at < bytes.len() && at - last_end <= MAX_KEY_GAP && !bytes[at..].starts_with(b"-----END") {
        let length = bytes[at..]
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte))
            .count();
        let after = &bytes[at + length..];
        let ends_line =
            after.first().is_none_or(|next| b"\r\n\\\"' ".contains(next)) || after.starts_with(b"-----");
        if length >= shortest && ends_line {
            add(at..at + length);
            // Only the line after a full one may be short.
            (last_end, shortest) = (at + length, if length >= 40 { 4 } else { 16 });
        }
        // In a string, the `n` of `\n` is not a part of the next line.
        at += if bytes[at] == b'\\' { 2 } else { length.max(1) };
    }
    last_end
}

/// Returns the lines of the private keys in a text, except those that are short enough to occur by chance.
pub(super) fn private_key_lines(text: &str) -> Vec<&str> {
    const MAX_LINES: usize = 512;
    let (mut lines, mut from) = (Vec::new(), 0);
    while lines.len() < MAX_LINES
        && let Some(at) = memmem::find(&text.as_bytes()[from..], PEM_START.as_bytes())
    {
        from = read_private_key(text, from + at + PEM_START.len(), &mut |line| {
            lines.extend((line.len() >= 8 && lines.len() < MAX_LINES).then(|| &text[line]));
        });
    }
    lines
}

/// The offset from which the end of `text` could still turn out to be a secret, if more text follows.
pub(super) fn unfinished(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    if bytes.len() >= PEM_START.len()
        && let Some(at) = memmem::rfind(bytes, PEM_START.as_bytes())
        && !text[at..].contains("-----END")
        && (text[at..].contains("PRIVATE KEY") || !text[at..].contains('\n'))
    {
        return Some(at);
    }
    let word = text.len() - bytes.iter().rev().take_while(|byte| byte.is_ascii_graphic()).count();
    (word..text.len()).find(|&at| {
        let rest = &bytes[at..];
        let agrees =
            |start: &[u8]| start[0] == rest[0] && start.iter().zip(rest).all(|(one, other)| one == other);
        (matches!(rest[0], b':' | b'-') || ends_word(&text[..at]))
            && FORMATS.iter().any(|(start, _)| agrees(start.as_bytes()))
    })
}
