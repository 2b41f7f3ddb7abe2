//! The parts of a report that is one HTML file. It loads nothing and runs no script.

use std::fmt::Write;

use super::output::harmless;

const STYLE: &str = "\
:root{color-scheme:light dark}\
body{font:15px/1.5 system-ui,sans-serif;max-width:62rem;margin:2rem auto;padding:0 1rem}\
.wide{overflow-x:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums}\
th,td{text-align:left;vertical-align:top;padding:.3rem 1.2rem .3rem 0;border-bottom:1px solid #8884}\
pre{white-space:pre-wrap;overflow-wrap:anywhere;background:#8882;padding:.6rem}\
svg{width:100%;max-width:48rem}svg text{fill:currentColor;font-size:13px}";
const COLOURS: [&str; 6] = ["#d9730d", "#2f7ed8", "#2a9d6f", "#c2549d", "#8a6fdf", "#888888"];
/// Lines also differ in their dashes, for readers who cannot tell the colours apart.
const DASHES: [&str; 4] = ["7 4", "none", "2 4", "10 3 2 3"];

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

/// Draws named series of shares, from 0 to 1, against their positions, from 1.
pub fn share_plot(description: &str, x_label: &str, series: &[(&str, &[f64])]) -> String {
    const LEFT: f64 = 50.0;
    const RIGHT: f64 = 700.0;
    const TOP: f64 = 12.0;
    const BOTTOM: f64 = 272.0;
    let count = series.iter().map(|(_, shares)| shares.len()).max().unwrap_or_default();
    let x = |index: usize| LEFT + (RIGHT - LEFT) * index as f64 / count.saturating_sub(1).max(1) as f64;
    let y = |share: f64| BOTTOM - (BOTTOM - TOP) * share;
    let text = |x: f64, y: f64, anchor: &str, text: &str| {
        format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{}</text>\n", escape(text))
    };
    let height = BOTTOM + 56.0 + 22.0 * series.len() as f64;
    let mut svg =
        format!("<svg viewBox=\"0 0 720 {height}\" role=\"img\" aria-label=\"{}\">\n", escape(description));
    for percent in [0, 25, 50, 75, 100] {
        let level = y(f64::from(percent) / 100.0);
        let _ = write!(svg, "<path d=\"M{LEFT} {level}H{RIGHT}\" stroke=\"#8885\"/>");
        svg += &text(LEFT - 8.0, level + 4.0, "end", &format!("{percent}%"));
    }
    for index in (0..count).step_by(count.div_ceil(12).max(1)) {
        svg += &text(x(index), BOTTOM + 20.0, "middle", &(index + 1).to_string());
    }
    svg += &text(f64::midpoint(LEFT, RIGHT), BOTTOM + 40.0, "middle", x_label);
    for (number, (name, shares)) in series.iter().enumerate() {
        let (colour, dashes) = (COLOURS[number % COLOURS.len()], DASHES[number % DASHES.len()]);
        let stroke =
            format!("fill=\"none\" stroke=\"{colour}\" stroke-width=\"2.5\" stroke-dasharray=\"{dashes}\"");
        let mut points = String::new();
        for (index, share) in shares.iter().enumerate() {
            let (x, y) = (x(index), y(*share));
            let _ = write!(points, "{x:.1},{y:.1} ");
            let _ = write!(svg, "<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"3\" fill=\"{colour}\"/>");
        }
        let legend = BOTTOM + 60.0 + 22.0 * number as f64;
        let _ =
            write!(svg, "<polyline points=\"{points}\" {stroke}/><path d=\"M{LEFT} {legend}h36\" {stroke}/>");
        svg += &text(LEFT + 46.0, legend + 4.0, "start", name);
    }
    svg + "</svg>\n"
}
