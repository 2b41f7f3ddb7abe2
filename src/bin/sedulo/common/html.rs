//! The parts of a report that is one HTML file. It loads nothing and runs no script.

use std::fmt::Write;

use super::output::harmless;

const STYLE: &str = "\
:root{color-scheme:light dark}\
body{font:15px/1.5 system-ui,sans-serif;max-width:62rem;margin:2rem auto;padding:0 1rem}\
.wide{overflow-x:auto;margin-bottom:1.2rem}table{border-collapse:collapse;font-variant-numeric:tabular-nums}\
th,td{text-align:left;vertical-align:top;padding:.3rem 1.2rem .3rem 0;border-bottom:1px solid #8884}\
th:first-child{white-space:nowrap}\
pre{white-space:pre-wrap;overflow-wrap:anywhere;background:#8882;padding:.6rem}\
svg{width:100%;max-width:48rem}svg text{fill:currentColor;font-size:13px}";

pub fn escape(text: &str) -> String {
    harmless(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Makes an element that holds only text.
pub fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>\n", escape(text))
}

/// Makes a whole page around `body`, which is HTML.
pub fn page(title: &str, body: &str) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         {}<style>{STYLE}</style>\n{}{body}</html>\n",
        element("title", title),
        element("h1", title)
    )
}

/// Makes a table of texts. The first row holds the headings.
pub fn table(rows: &[Vec<String>]) -> String {
    let mut html = "<div class=\"wide\"><table>\n".to_owned();
    for (index, row) in rows.iter().enumerate() {
        let tag = if index == 0 { "th" } else { "td" };
        let _ = writeln!(html, "<tr>{}</tr>", String::from_iter(row.iter().map(|cell| element(tag, cell))));
    }
    html + "</table></div>\n"
}

/// Makes a table in which each row is a label and a text.
pub fn labelled(rows: &[(&str, String)]) -> String {
    let rows = rows
        .iter()
        .map(|(label, text)| format!("<tr>{}{}</tr>\n", element("th", label), element("td", text)));
    format!("<div class=\"wide\"><table>\n{}</table></div>\n", String::from_iter(rows))
}
