//! Picks the few skills, memory entries and notes that match a goal or a failed check, by the words that they share
//! with it.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::quality::FixedState;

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
const COMMON: &str = "add agent assert assertion bash call check code command error exit expected fail failure \
    false file first fix found get goal last let line load make need new output pass procedure project recent \
    repository result return run see skill status step task test traceback true use used user using value want work \
    write";
/// More such words, which count only as they are written. Their roots are also those of `note`, `theme` and `setting`.
const COMMON_AS_WRITTEN: &str = "about after all also always and any are because been before bin but can could did \
    does done each for from got has have here how into its just may more most must never none not now off one only \
    other out please same set sets should some such sure than that the their them then there these they this too two \
    until usr was were what when where which while who why will with without would you your";

static COMMON_TERMS: LazyLock<Terms> = LazyLock::new(|| COMMON.split_whitespace().map(root).collect());
static COMMON_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| COMMON_AS_WRITTEN.split_whitespace().collect());

type Terms = HashSet<String>;

/// The telling words of a skill, in a form that is quick to compare with each topic.
#[derive(Clone, Debug)]
pub(crate) struct SkillTerms(Box<[SkillTerm]>);

#[derive(Clone, Copy, Debug)]
struct SkillTerm {
    hash: u64,
    weight: u8,
    is_in_name: bool,
    is_in_description: bool,
}

impl SkillTerms {
    pub(super) fn of(name: &str, description: &str) -> Self {
        let (name, description) = (terms(name), terms(description));
        let term = |term: &String| SkillTerm {
            hash: hash(term),
            weight: weight(term),
            is_in_name: name.contains(term),
            is_in_description: description.contains(term),
        };
        Self(name.union(&description).map(term).collect())
    }
}

fn hash(term: &str) -> u64 {
    FixedState::default().hash_one(term)
}

/// A word such as `E0502` or `sha256` is seldom shared by chance.
fn weight(term: &str) -> u8 {
    1 + u8::from(term.contains(|c: char| c.is_ascii_digit()))
}

/// Whether a text of this many terms shares enough with a topic. A longer text must share more, because it does so by
/// chance.
fn shares_enough(shared_weight: usize, terms: usize) -> bool {
    shared_weight >= (terms / 5).clamp(2, 5)
}

/// Returns the roots of the telling words. In a script without spaces, each pair of characters is one.
fn terms(text: &str) -> Terms {
    let words = words(&clip(text, MAX_TEXT_BYTES));
    let words = Vec::from_iter(words.split_whitespace());
    let is_character = |word: &&str| !word.is_ascii() && word.chars().count() == 1;
    let pairs = words.windows(2).filter(|pair| pair.iter().all(is_character)).map(|pair| pair.concat());
    let long = words.iter().filter(|word| word.chars().count() >= 3 && word.contains(char::is_alphabetic));
    let long = long.filter(|word| !COMMON_WORDS.contains(**word));
    long.map(|word| root(word)).filter(|term| !COMMON_TERMS.contains(term)).chain(pairs).collect()
}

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
    pub(crate) fn find(
        topic: &Topic,
        skills: &[(&Skill, &SkillTerms)],
        entries: &[&MemoryEntry],
        notes: &[&str],
    ) -> Self {
        if skills.is_empty() && entries.is_empty() && notes.is_empty() {
            return Self::default();
        }
        let matcher = Matcher::new(topic);
        let entry_terms = Vec::from_iter(entries.iter().map(|entry| terms(&entry.text)));
        // A note holds what has left memory. If an entry says much the same, that entry has replaced it.
        let is_replaced =
            |note: &Terms| entry_terms.iter().any(|entry| entry.intersection(note).count() * 2 >= note.len());
        let note_score = |note: &str| {
            let terms = terms(without_label(note));
            matcher.score_text(&terms).filter(|_| !is_replaced(&terms))
        };
        let skills =
            best(skills.iter().map(|(skill, terms)| (matcher.score_skill(terms), skill)), MAX_SKILLS);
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
    in_goal: Terms,
    in_topic: Terms,
    /// The hashes of the topic's terms, each with whether the goal has it.
    hashes: foldhash::HashMap<u64, bool>,
}

impl Matcher {
    fn new(topic: &Topic) -> Self {
        let in_goal = terms(&topic.goal);
        let in_topic = &terms(&topic.failures) | &in_goal;
        let hashes = in_topic.iter().map(|term| (hash(term), in_goal.contains(term))).collect();
        Self { in_goal, in_topic, hashes }
    }

    /// Scores a text that shares enough with the topic.
    fn score_text(&self, terms: &Terms) -> Option<usize> {
        let shared = terms.intersection(&self.in_topic).map(|term| usize::from(weight(term))).sum();
        shares_enough(shared, terms.len()).then_some(shared)
    }

    /// An entry of the project is about this work already, so one word of the goal is enough.
    fn score_entry(&self, entry: &MemoryEntry, terms: &Terms) -> Option<usize> {
        let is_near = entry.target == MemoryTarget::Project && !terms.is_disjoint(&self.in_goal);
        self.score_text(terms).or(is_near.then_some(1))
    }

    fn score_skill(&self, SkillTerms(terms): &SkillTerms) -> Option<usize> {
        let (mut shared, mut shared_weight, mut in_name, mut is_about_goal) = (0, 0, 0, false);
        for term in terms {
            let Some(&is_in_goal) = self.hashes.get(&term.hash) else { continue };
            shared += 1;
            shared_weight += usize::from(term.weight);
            in_name += usize::from(term.is_in_name);
            // An output has many words, so one of them is not enough. One word of the goal is, if the skill is about it.
            is_about_goal |= is_in_goal && term.is_in_name && term.is_in_description;
        }
        let is_named =
            in_name > 0 && (shared >= 2 || in_name == terms.iter().filter(|it| it.is_in_name).count());
        (is_named || is_about_goal || shares_enough(shared_weight, terms.len()))
            .then_some(shared + 2 * in_name)
    }
}
