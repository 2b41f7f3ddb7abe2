//! Picks the few skills, memory entries and notes that match a goal or a failed check, by the words that they share
//! with it.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::names::root;
use super::skill::Skill;
use crate::base::text::clip;
use crate::learning::search::words;
use crate::learning::{MemoryEntry, MemoryTarget};

const MAX_SKILLS: usize = 3;
const MAX_ENTRIES: usize = 3;
const MAX_NOTES: usize = 2;
const MAX_TEXT_BYTES: usize = 16 << 10;

/// Words that nearly any goal, output or description may have, and that so say nothing about a match.
const COMMON: &str = "about add after agent all also always and any are assert assertion bash because been before bin but call can \
    check code command could did does done each error exit expected fail failure false file first fix for found from get goal got \
    has have here how into its just last let line load make may more most must need never new none not now off one only other out \
    output pass please procedure project recent repository result return run same see set should skill some status step such \
    sure task test than that the their them then there these they this too traceback true two until use used user using usr \
    value want was were what when where which while who why will with without work would write you your";

type Terms = HashSet<String>;

/// What an agent is about to work on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Topic {
    /// The goal in the user's words.
    pub(crate) goal: String,
    /// What the failed checks have printed.
    pub(crate) failures: String,
}

/// What matches a topic, with the best match of each kind first.
#[derive(Debug, Default)]
pub(crate) struct Hints {
    /// The name and the description of each skill.
    pub(crate) skills: Vec<(String, String)>,
    pub(crate) entries: Vec<String>,
    pub(crate) notes: Vec<String>,
}

impl Hints {
    /// Among equally good matches, the earlier candidate wins.
    pub(crate) fn find(topic: &Topic, skills: &[&Skill], entries: &[&MemoryEntry], notes: &[&str]) -> Self {
        if skills.is_empty() && entries.is_empty() && notes.is_empty() {
            return Self::default();
        }
        let matcher = Matcher::new(topic);
        let entry_terms = Vec::from_iter(entries.iter().map(|entry| matcher.terms(&entry.text)));
        // A note holds what has left memory. If an entry says much the same, that entry has replaced it.
        let is_replaced =
            |note: &Terms| entry_terms.iter().any(|entry| entry.intersection(note).count() * 2 >= note.len());
        let note_score = |note: &str| {
            let terms = matcher.terms(without_label(note));
            matcher.score_text(&terms).filter(|_| !is_replaced(&terms))
        };
        let skills = best(skills.iter().map(|skill| (matcher.score_skill(skill), skill)), MAX_SKILLS);
        let entries =
            entry_terms.iter().zip(entries).map(|(terms, entry)| (matcher.score_entry(entry, terms), entry));
        let notes = best(notes.iter().map(|note| (note_score(note), note)), MAX_NOTES);
        Self {
            skills: skills.map(|skill| (skill.name.clone(), skill.description.clone())).collect(),
            entries: best(entries, MAX_ENTRIES).map(|entry| entry.text.clone()).collect(),
            notes: notes.map(|note| without_label(note).to_owned()).collect(),
        }
    }
}

fn best<T>(scored: impl Iterator<Item = (Option<usize>, T)>, count: usize) -> impl Iterator<Item = T> {
    let mut matches = Vec::from_iter(scored.filter_map(|(score, item)| Some((score?, item))));
    matches.sort_by_key(|(score, _)| Reverse(*score));
    matches.into_iter().take(count).map(|(_, item)| item)
}

/// Returns a note without the words that say when it left memory.
fn without_label(note: &str) -> &str {
    note.strip_prefix("Left ").and_then(|rest| rest.split_once(" UTC: ")).map_or(note, |(_, text)| text)
}

struct Matcher {
    common: Terms,
    in_goal: Terms,
    in_topic: Terms,
}

impl Matcher {
    fn new(topic: &Topic) -> Self {
        let common = COMMON.split_whitespace().map(root).collect();
        let mut matcher = Self { common, in_goal: Terms::new(), in_topic: Terms::new() };
        matcher.in_goal = matcher.terms(&topic.goal);
        matcher.in_topic = &matcher.terms(&topic.failures) | &matcher.in_goal;
        matcher
    }

    /// Returns the roots of the telling words. In a script without spaces, each pair of characters is one.
    fn terms(&self, text: &str) -> Terms {
        let words = words(&clip(text, MAX_TEXT_BYTES));
        let words = Vec::from_iter(words.split_whitespace());
        let is_character = |word: &&str| !word.is_ascii() && word.chars().count() == 1;
        let pairs = words.windows(2).filter(|pair| pair.iter().all(is_character)).map(|pair| pair.concat());
        let long =
            words.iter().filter(|word| word.chars().count() >= 3 && word.contains(char::is_alphabetic));
        long.map(|word| root(word)).filter(|term| !self.common.contains(term)).chain(pairs).collect()
    }

    /// Scores a text that shares enough with the topic. A longer text must share more, because it does so by chance.
    fn score_text(&self, terms: &Terms) -> Option<usize> {
        // A word such as `E0502` or `sha256` is seldom shared by chance.
        let weight = |term: &String| 1 + usize::from(term.contains(|c: char| c.is_ascii_digit()));
        let shared: usize = terms.intersection(&self.in_topic).map(weight).sum();
        (shared >= (terms.len() / 5).clamp(2, 5)).then_some(shared)
    }

    /// An entry of the project is about this work already, so one word of the goal is enough.
    fn score_entry(&self, entry: &MemoryEntry, terms: &Terms) -> Option<usize> {
        let is_near = entry.target == MemoryTarget::Project && !terms.is_disjoint(&self.in_goal);
        self.score_text(terms).or(is_near.then_some(1))
    }

    fn score_skill(&self, skill: &Skill) -> Option<usize> {
        let (name, description) = (self.terms(&skill.name), self.terms(&skill.description));
        let all = &name | &description;
        let in_name = name.intersection(&self.in_topic).count();
        let shared = all.intersection(&self.in_topic).count();
        let is_named = in_name > 0 && (in_name == name.len() || shared >= 2);
        // An output has many words, so one of them is not enough. One word of the goal is, if the skill is about it.
        let is_about_goal = name.intersection(&description).any(|term| self.in_goal.contains(term));
        (is_named || is_about_goal || self.score_text(&all).is_some()).then_some(shared + 2 * in_name)
    }
}
