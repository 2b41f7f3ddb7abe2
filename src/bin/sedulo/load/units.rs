//! Rounds the load test's figures, and writes them with their units.

/// Rounds to this many places after the point.
pub fn round(number: f64, places: i32) -> f64 {
    let scale = 10_f64.powi(places);
    (number * scale).round() / scale
}

/// Rounds to three significant digits, but never within the whole part.
pub fn short(number: f64) -> f64 {
    if number.is_normal() {
        round(number, (2 - number.abs().log10().floor() as i32).clamp(0, 9))
    } else {
        0.0
    }
}

pub fn time(milliseconds: f64) -> String {
    match milliseconds < 1e4 {
        true => format!("{} ms", short(round(milliseconds, 1))),
        false => format!("{} s", short(milliseconds / 1e3)),
    }
}

pub fn percent(share: f64) -> String {
    format!("{}%", short(round(share * 100.0, 3)))
}

/// Divides, or returns `None` if there is nothing to divide by.
pub fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}
