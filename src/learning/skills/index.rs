//! Helps a model find a skill, through the index in its prompt and through search.

use std::cmp::Reverse;

use super::names;
use super::skill::Skill;
use crate::base::text::one_line;

/// When the index is too long, descriptions are cut to each of these lengths in turn before any skill is left out.
const DESCRIPTION_CHARACTERS: [usize; 4] = [1024, 300, 160, 80];
const NOTE_CHARACTERS: usize = 80;

pub(crate) fn line(skill: &Skill, characters: usize) -> String {
    format!("- {}: {}\n", skill.name, one_line(&skill.description, characters))
}

/// Lists names and descriptions within `budget` characters. If some skills do not fit, pinned and much-used ones are
/// kept.
pub(crate) fn render(mut skills: Vec<&Skill>, budget: usize) -> String {
    skills.sort_by_key(|skill| Reverse((skill.pinned, skill.uses, skill.last_used)));
    let mut lines = Vec::new();
    for characters in DESCRIPTION_CHARACTERS {
        let mut characters_left = budget.saturating_sub(NOTE_CHARACTERS);
        let fitting = skills.iter().map(|skill| line(skill, characters)).map_while(|line| {
            characters_left = characters_left.checked_sub(line.chars().count())?;
            Some(line)
        });
        lines = fitting.collect();
        if lines.len() == skills.len() {
            break;
        }
    }
    lines.sort();
    match skills.len() - lines.len() {
        0 => lines.concat(),
        more => format!("{}({more} more: search them with skills_list.)\n", lines.concat()),
    }
}

/// Returns the skills that match any word of `query`, with the best match first.
pub(crate) fn search<'a>(skills: Vec<&'a Skill>, query: &str) -> Vec<&'a Skill> {
    let query = one_line(query, 400).to_lowercase();
    let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let roots: Vec<_> = words.map(names::root).collect();
    let hits = |skill: &Skill| -> Vec<f64> {
        let name = skill.name.to_lowercase();
        let rest =
            format!("{} {}", skill.description, skill.category.as_deref().unwrap_or_default()).to_lowercase();
        let weigh = |root: &String| 2.0 * f64::from(name.contains(root)) + f64::from(rest.contains(root));
        roots.iter().map(weigh).collect()
    };
    let hits: Vec<_> = skills.iter().map(|skill| hits(skill)).collect();
    // A word counts for more when fewer skills have it.
    let holders = |word: usize| hits.iter().filter(|hits| hits[word] > 0.0).count().max(1) as f64;
    let holders: Vec<_> = (0..roots.len()).map(holders).collect();
    let scored = skills.into_iter().zip(&hits).map(|(skill, hits)| {
        let exact = 1000.0 * f64::from(skill.name.to_lowercase() == query);
        (exact + hits.iter().zip(&holders).map(|(hit, holders)| hit / holders).sum::<f64>(), skill)
    });
    let mut found: Vec<_> = scored.filter(|(score, _)| *score > 0.0).collect();
    found.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    found.into_iter().map(|(_, skill)| skill).collect()
}
