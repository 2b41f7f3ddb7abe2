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
        "app.js",
        "lib/actions.js", "lib/api.js", "lib/focus.js", "lib/following.js", "lib/format.js", "lib/history.js",
        "lib/loading.js", "lib/store.js", "lib/stream.js", "lib/tabs.js", "lib/view.js",
        "parts/approvals.js", "parts/calls.js", "parts/composer.js", "parts/controls.js", "parts/diff.js",
        "parts/files.js", "parts/forms.js", "parts/goal-form.js", "parts/goal.js", "parts/markdown.js",
        "parts/navigation.js", "parts/plot.js", "parts/rewind.js", "parts/transcript.js",
        "views/learned.js", "views/memory.js", "views/search.js", "views/session.js", "views/sessions.js",
        "views/sign-in.js", "views/skills.js", "views/usage.js",
        "vendor/hooks.js", "vendor/marked.js", "vendor/preact.js");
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
