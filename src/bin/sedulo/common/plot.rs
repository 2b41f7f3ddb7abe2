//! Draws series of points as an SVG picture, for a report's page.

use std::fmt::Write;

use super::html::escape;

const COLOURS: [&str; 6] = ["#d9730d", "#2f7ed8", "#2a9d6f", "#c2549d", "#8a6fdf", "#888888"];
/// Lines also differ in their dashes, for readers who cannot tell the colours apart.
const DASHES: [&str; 4] = ["7 4", "none", "2 4", "10 3 2 3"];
const LEFT: f64 = 62.0;
const RIGHT: f64 = 696.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 252.0;
/// The points of a longer line are not marked, since the marks would hide it.
const MAX_MARKED_POINTS: usize = 100;

/// A name, and the points that it stands for.
pub type Series<'a> = (&'a str, Vec<(f64, f64)>);

pub struct Plot<'a> {
    description: &'a str,
    x_label: &'a str,
    series: Vec<Series<'a>>,
    x: Axis,
    y: Axis,
    is_joined: bool,
}

struct Axis {
    from: f64,
    to: f64,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Runs from zero to a round number that is no less than any of the values.
    fn around(values: impl Iterator<Item = f64>) -> Self {
        let largest = Some(values.fold(0.0, f64::max)).filter(|largest| largest.is_normal()).unwrap_or(1.0);
        let exponent = (largest / 6.0).log10().floor();
        let steps = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * 10_f64.powf(exponent));
        let step = steps.into_iter().find(|step| largest / step <= 6.0).unwrap_or(largest);
        let (count, places) = ((largest / step).ceil() as u32, (-step.log10().floor()).max(0.0) as usize);
        let ticks =
            (0..=count).map(|tick| step * f64::from(tick)).map(|value| (value, format!("{value:.places$}")));
        Self { from: 0.0, to: step * f64::from(count), ticks: ticks.collect() }
    }

    fn share(&self, value: f64) -> f64 {
        (value - self.from) / (self.to - self.from)
    }
}

impl<'a> Plot<'a> {
    /// Plots values that are not negative, on axes that fit them.
    pub fn fitted(description: &'a str, x_label: &'a str, series: Vec<Series<'a>>) -> Self {
        let points = || series.iter().flat_map(|(_, points)| points);
        let (x, y) = (Axis::around(points().map(|(x, _)| *x)), Axis::around(points().map(|(_, y)| *y)));
        Self { description, x_label, series, x, y, is_joined: true }
    }

    /// Plots shares, from 0 to 1, against their positions, from 1.
    pub fn of_shares(description: &'a str, x_label: &'a str, series: &[(&'a str, &[f64])]) -> Self {
        let count = series.iter().map(|(_, shares)| shares.len()).max().unwrap_or_default();
        let positions = (1..=count)
            .step_by(count.div_ceil(12).max(1))
            .map(|position| (position as f64, position.to_string()));
        let percents =
            [0, 25, 50, 75, 100].map(|percent| (f64::from(percent) / 100.0, format!("{percent}%")));
        let series = series
            .iter()
            .map(|(name, shares)| (*name, (1_u32..).map(f64::from).zip(shares.iter().copied()).collect()));
        let x = Axis { from: 1.0, to: count.max(2) as f64, ticks: positions.collect() };
        let y = Axis { from: 0.0, to: 1.0, ticks: percents.into() };
        Self { description, x_label, series: series.collect(), x, y, is_joined: true }
    }

    /// Says whether a line joins the points of a series.
    pub fn joined(self, is_joined: bool) -> Self {
        Self { is_joined, ..self }
    }

    pub fn svg(&self) -> String {
        let x = |value: f64| LEFT + (RIGHT - LEFT) * self.x.share(value);
        let y = |value: f64| BOTTOM - (BOTTOM - TOP) * self.y.share(value);
        let height = BOTTOM + 56.0 + 22.0 * self.series.len() as f64;
        let mut svg = format!(
            "<svg viewBox=\"0 0 720 {height}\" role=\"img\" aria-label=\"{}\">\n",
            escape(self.description)
        );
        for (value, label) in &self.y.ticks {
            let _ = write!(svg, "<path d=\"M{LEFT} {:.1}H{RIGHT}\" stroke=\"#8885\"/>", y(*value));
            svg += &text(LEFT - 8.0, y(*value) + 4.0, "end", label);
        }
        for (value, label) in &self.x.ticks {
            svg += &text(x(*value), BOTTOM + 20.0, "middle", label);
        }
        svg += &text(f64::midpoint(LEFT, RIGHT), BOTTOM + 40.0, "middle", self.x_label);
        for (number, (name, points)) in self.series.iter().enumerate() {
            let points = Vec::from_iter(points.iter().map(|point| (x(point.0), y(point.1))));
            let legend = BOTTOM + 60.0 + 22.0 * number as f64;
            svg +=
                &if self.is_joined { line(number, &points, legend) } else { marks(number, &points, legend) };
            svg += &text(LEFT + 46.0, legend + 4.0, "start", name);
        }
        svg + "</svg>\n"
    }
}

fn text(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{}</text>\n", escape(text))
}

/// Draws the series with this number as a line, and a piece of it in the legend at the height `legend`.
fn line(number: usize, points: &[(f64, f64)], legend: f64) -> String {
    let (colour, dashes) = (COLOURS[number % COLOURS.len()], DASHES[number % DASHES.len()]);
    let stroke =
        format!("fill=\"none\" stroke=\"{colour}\" stroke-width=\"2.5\" stroke-dasharray=\"{dashes}\"");
    let (mut svg, mut path) = (String::new(), String::new());
    for (x, y) in points {
        let _ = write!(path, "{x:.1},{y:.1} ");
        if points.len() <= MAX_MARKED_POINTS {
            let _ = write!(svg, "<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"3\" fill=\"{colour}\"/>");
        }
    }
    svg + &format!("<polyline points=\"{path}\" {stroke}/><path d=\"M{LEFT} {legend}h36\" {stroke}/>")
}

/// Draws a series as rings or as dots, by turns, and one of them in the legend.
fn marks(number: usize, points: &[(f64, f64)], legend: f64) -> String {
    let colour = COLOURS[number % COLOURS.len()];
    let (radius, fill) = if number.is_multiple_of(2) { (4.5, "none") } else { (2.0, colour) };
    let mut svg = format!("<g fill=\"{fill}\" stroke=\"{colour}\" stroke-width=\"1.5\">");
    for (x, y) in points.iter().chain([&(LEFT + 18.0, legend)]) {
        let _ = write!(svg, "<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{radius}\"/>");
    }
    svg + "</g>"
}
