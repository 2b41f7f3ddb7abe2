//! Property tests of edits, run on random files with fixed seeds.

use fastrand::Rng;

use super::apply::apply_hunks;
use super::parse::parse_patch;
use super::replace;

const ROUNDS: u64 = 400;

fn patched(text: &str, patch: &str) -> Result<String, String> {
    apply_hunks(text, &parse_patch(patch)?[0].hunks).map(|(text, _)| text)
}

/// Builds a file from lines that are each given as a depth and a text.
fn render(lines: &[(usize, String)], unit: &str, line_end: &str) -> String {
    lines.iter().map(|(depth, words)| format!("{}{words}{line_end}", unit.repeat(*depth))).collect()
}

#[test]
fn an_edit_in_another_style_of_indentation_gives_the_file_in_its_own_style() {
    for seed in 0..ROUNDS {
        let mut random = Rng::with_seed(seed);
        let mut lines = vec![(0_usize, "first;".to_owned()), (1, "second;".to_owned())];
        for number in 0..random.usize(3..30) {
            let depth = lines[lines.len() - 1].0;
            lines.push((random.usize(depth.saturating_sub(1)..=depth + 1), format!("call({number}, é);")));
        }
        let start = random.usize(..lines.len() - 1);
        let old = start..random.usize(start + 2..=lines.len().min(start + 5));
        let (mut expected, at) = (lines.clone(), random.usize(old.clone()));
        let depth = lines[at].0;
        expected.splice(at..=at, [(depth, "if (ready)".to_owned()), (depth + 1, "go();".to_owned())]);

        let units = ["\t", "  ", "    "];
        let (real, written) = (units[random.usize(..3)], units[random.usize(..3)]);
        let (line_end, trailing) = (["\n", "\r\n"][random.usize(..2)], ["\n", "  \n"][random.usize(..2)]);
        let (text, wanted) = (render(&lines, real, line_end), render(&expected, real, line_end));
        let new = render(&expected[old.start..=old.end], written, "\n");
        let plain = render(&lines[old.clone()], written, "\n");
        // Old lines with no indentation match exactly, so the new lines would not be re-indented.
        if real != written && lines[old].iter().all(|(depth, _)| *depth == 0) {
            continue;
        }
        let marked =
            |sign: &str, text: &str| String::from_iter(text.lines().map(|it| format!("{sign}{it}\n")));
        let diff = format!(
            "@@ -900,1 +900,1 @@\n{}{}",
            marked("-", &plain.replace('\n', trailing)),
            marked("+", &new)
        );
        assert_eq!(patched(&text, &diff).as_ref(), Ok(&wanted), "seed {seed}\n{text}\n{diff}");
        let replaced = replace(&text, &plain, &new, false).map(|(text, _)| text);
        assert_eq!(replaced, Ok(wanted), "seed {seed}\n{text}\n{plain}\n{new}");
    }
}

fn repetitive(random: &mut Rng, lines: usize) -> String {
    let words = ["a", "b", "  a", "", "-- a", "++ b", "}", "1|a", "@@", "```"];
    (0..lines).flat_map(|_| [words[random.usize(..words.len())], "\n"]).collect()
}

#[test]
fn a_true_diff_gives_its_new_side_however_much_the_file_repeats() {
    for seed in 0..ROUNDS {
        let mut random = Rng::with_seed(seed);
        let [top, gone, middle, fresh, end] = [9, 2, 9, 2, 3].map(|lines| repetitive(&mut random, lines));
        let (mut old, mut new) =
            (format!("{top}{gone}{middle}{end}x\n"), format!("{top}{middle}{fresh}{end}y\n"));
        for side in [&mut old, &mut new] {
            side.truncate(side.len() - random.usize(..2));
        }
        let diff = diffy::DiffOptions::new()
            .set_context_len(random.usize(1..4))
            .create_patch(&old, &new)
            .to_string();
        assert_eq!(patched(&old, &diff), Ok(new), "seed {seed}\n{old}\n{diff}");
    }
}

#[test]
fn lines_that_occur_twice_are_never_edited() {
    for seed in 0..ROUNDS {
        let mut random = Rng::with_seed(seed);
        let [top, twice, middle] = [3, 2, random.usize(..3)].map(|lines| repetitive(&mut random, lines));
        let (twice, indent) = (format!("x\n{twice}"), ["", "\t"][random.usize(..2)]);
        let text = format!("{top}{twice}{middle}{twice}");
        let old = String::from_iter(twice.lines().map(|line| format!("{indent}{line}\n")));
        assert!(replace(&text, &old, "new", false).unwrap_err().contains("occurs 2 times"), "seed {seed}");
        let diff = String::from_iter(old.lines().map(|line| format!("-{line}\n")));
        assert!(
            patched(&text, &format!("@@\n{diff}")).unwrap_err().contains("several places"),
            "seed {seed}"
        );
    }
}
