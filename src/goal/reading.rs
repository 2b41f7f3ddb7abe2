//! Reads a score from what a metric's command prints.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::verdict::CheckResult;
use crate::base::text::one_line;

/// A unit that tools such as `timeit` and `du -h` choose by the size of the number, so that it changes between runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    Seconds(f64),
    Bytes(f64),
}

/// A number, and the unit that followed it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Reading {
    pub(crate) number: f64,
    pub(crate) unit: Option<Unit>,
}

impl Unit {
    fn named(word: &str) -> Option<Self> {
        Some(match word {
            "ns" | "nsec" => Self::Seconds(1e-9),
            "us" | "µs" | "μs" | "usec" => Self::Seconds(1e-6),
            "ms" | "msec" => Self::Seconds(1e-3),
            "s" | "sec" | "secs" | "second" | "seconds" => Self::Seconds(1.0),
            "min" | "minute" | "minutes" => Self::Seconds(60.0),
            "B" | "byte" | "bytes" => Self::Bytes(1.0),
            "kB" | "KB" => Self::Bytes(1e3),
            "MB" => Self::Bytes(1e6),
            "GB" => Self::Bytes(1e9),
            "K" | "KiB" => Self::Bytes(1024.0),
            "M" | "MiB" => Self::Bytes(1024f64.powi(2)),
            "G" | "GiB" => Self::Bytes(1024f64.powi(3)),
            _ => return None,
        })
    }
}

impl Reading {
    /// Reads the last number of a run. The output's first line says how the command ended.
    pub(crate) fn of(run: &CheckResult) -> Result<Self, String> {
        static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
            let plain = r"-?(?:\d{1,3}(?:,\d{3})+(?:\.\d+)?\b|\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?";
            // The rest of a form such as `0m1.250s`, `1:02.50`, `3,14` or `1_000`.
            let rest = r"(?:[hm:,_]\d+(?:\.\d+)?)*";
            Regex::new(&format!(r"(?:^|[^\w.]|\.\.+)({plain}|(?i:nan|-?inf(?:inity)?)\b)({rest})"))
                .expect("the pattern is valid")
        });
        let (ending, output) = run.output.split_once('\n').unwrap_or((&run.output, ""));
        let last_line =
            one_line(output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default(), 200);
        let last = NUMBER.captures_iter(output).last().and_then(|found| found.get(1).zip(found.get(2)));
        // `grep -c` fails when it counts nothing, but the numbers in an error's message are no score.
        let is_count =
            ending == "exit code 1" && last.is_some_and(|(number, _)| number.as_str() == output.trim());
        if !run.passed && !is_count {
            return Err(format!("it failed ({ending}): {last_line}"));
        }
        let no_number =
            || format!("it printed no number{}{last_line}", if last_line.is_empty() { "" } else { ": " });
        let (number, rest) = last.ok_or_else(no_number)?;
        if !rest.is_empty() {
            let whole = one_line(&output[number.start()..rest.end()], 80);
            return Err(format!("its last number, {whole}, can be read in more than one way"));
        }
        let word =
            output[number.end()..].trim_start_matches(' ').split(|it: char| !it.is_alphabetic()).next();
        let number = number.as_str().replace(',', "").parse().ok().filter(|number: &f64| number.is_finite());
        Ok(Self { number: number.ok_or_else(no_number)?, unit: word.and_then(Unit::named) })
    }

    /// Gives the number in the unit of an earlier reading.
    pub(crate) fn in_unit(self, earlier: Option<Unit>) -> Result<f64, String> {
        match (self.unit, earlier) {
            (now, earlier) if now == earlier => Ok(self.number),
            (Some(Unit::Seconds(now)), Some(Unit::Seconds(earlier)))
            | (Some(Unit::Bytes(now)), Some(Unit::Bytes(earlier))) => {
                // Twelve digits keep the rounding error of the division out of the score.
                let converted = format!("{:.11e}", self.number * now / earlier).parse();
                converted
                    .ok()
                    .filter(|number: &f64| number.is_finite())
                    .ok_or("its number is too large".to_owned())
            }
            _ => Err(format!("its last number, {}, is not in the unit of the first score", self.number)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{CheckResult, Reading};

    fn read(output: &str) -> Option<Reading> {
        Reading::of(&CheckResult::new("m", output.starts_with("exit code 0"), output.to_owned())).ok()
    }

    #[test]
    fn the_score_is_the_last_number_of_a_command_that_works() {
        let cases = [
            ("exit code 0\nran 3 times\nbest: 12.5 ms", Some(12.5)),
            ("exit code 0\nloss=-1.5e-3", Some(-0.0015)),
            ("exit code 0\n1,234,567 ops/s (p99, v1.2.3)", Some(1_234_567.0)),
            ("exit code 0\n1, 2, 34", Some(34.0)),
            ("exit code 0\n{\"runs\":3,\"p99\":42}", Some(42.0)),
            ("exit code 0\np99:42", Some(42.0)),
            ("exit code 0\nat 12:00:01 it took 4ms", Some(4.0)),
            ("exit code 0\nrange 3-7.", Some(7.0)),
            ("exit code 0\ntook .25s", Some(0.25)),
            ("exit code 0\nscore...87%", Some(87.0)),
            ("exit code 0\nreal 0m1.250s", None),
            ("exit code 0\n1:02.50", None),
            ("exit code 0\n3,14", None),
            ("exit code 0\n1_000", None),
            ("exit code 0\nepoch 3 loss NaN", None),
            ("exit code 0\nall fine", None),
            ("exit code 0", None),
            ("exit code 1\n0", Some(0.0)),
            ("exit code 1\nFile a.py, line 3", None),
            ("timed out after 1s and was ended\n5", None),
        ];
        for (output, expected) in cases {
            assert_eq!(read(output).map(|reading| reading.number), expected, "{output}");
        }
    }

    #[test]
    fn a_score_is_converted_into_the_unit_of_the_first() {
        let cases = [
            ("900 msec per loop", "1.2 sec per loop", Some(1200.0)),
            ("1.1 ms", "950 µs", Some(0.95)),
            ("900K", "1.5M", Some(1536.0)),
            ("2 errors", "1 error", Some(1.0)),
            ("900 ms", "line 3", None),
            ("900", "1.2K", None),
        ];
        for (first, later, expected) in cases {
            let [first, later] = [first, later].map(|text| read(&format!("exit code 0\n{text}")).unwrap());
            assert_eq!(later.in_unit(first.unit).ok(), expected, "{later:?}");
        }
    }
}
