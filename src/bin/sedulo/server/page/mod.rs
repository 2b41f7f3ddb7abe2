//! Serves the web page's files, which are built into the binary.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// The page's content security policy. It forbids loading from other hosts, inline code, and turning text into
/// markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub fn files<S: Clone + Send + Sync + 'static>() -> Router<S> {
    macro_rules! files {
        ($kind:literal: $($name:literal),+) => { [$((concat!("/page/", $name), $kind, include_str!($name))),+] };
    }
    let scripts = files!("text/javascript; charset=utf-8":
        "api.js", "app.js", "dom.js", "learned.js", "memory.js", "session.js", "sessions.js", "skills.js", "usage.js");
    let files = [("/", "text/html; charset=utf-8", include_str!("index.html"))].into_iter();
    let files = files
        .chain(scripts)
        .chain(files!("text/css; charset=utf-8": "style.css"))
        .chain(files!("image/svg+xml": "icon.svg"));
    files.fold(Router::new(), |router, (path, kind, text)| {
        router.route(
            path,
            get(async move || {
                ([(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)], text)
            }),
        )
    })
}
