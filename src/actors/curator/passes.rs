//! The curator's passes that are one question to a model. None of them writes.

use super::run::Pass;
use crate::actors::shared::background::Leash;
use crate::base::error::{Error, Result};
use crate::base::secrets::REDACTED;
use crate::base::text::one_line;
use crate::journal::Record;
use crate::learning::changes::Citation;
use crate::learning::reviews::digest;
use crate::learning::skills::Dispute;
use crate::library::curator::{Papers, Part, Reach, Rewrite};
use crate::model::{Call, Conversation};
use crate::prompts::curator as prompts;
use crate::prompts::curator::{Cited, Shown};
use crate::storage::Listing;
use crate::transcript::{Message, Prefix, Purpose};

const RECENT_SESSIONS: usize = 8;

pub(crate) async fn settle(pass: Pass, leash: Leash, dispute: Dispute) -> Result<String> {
    let merged = prompts::file(&ask(&pass, &leash, prompts::merge(&dispute.path, &dispute.marked)).await?);
    dispute.admits(&merged).map(|()| merged).map_err(Error::InvalidInput)
}

pub(crate) async fn tidy(pass: Pass, leash: Leash, reach: Reach) -> Result<Option<Part>> {
    let papers = papers(&pass, reach).await?;
    if papers.0.values().all(|paper| paper.text.trim().is_empty()) {
        return Ok(None);
    }
    let answer = ask(&pass, &leash, prompts::tidy(&shown(&papers))).await?;
    Ok(revise(&papers, &answer)?.map(|(rewrite, _)| Part::Tidying(rewrite)))
}

/// Reads the sessions since the last run. A suggestion that cites none of their turns is dropped.
pub(crate) async fn instructions(pass: Pass, leash: Leash) -> Result<Option<Part>> {
    let (storage, profile) = (&pass.services.storage, &pass.learner.name);
    let (since, room) = (storage.timetable(profile).await?.curated, pass.endpoint()?.room_for_output());
    let (mut sessions, mut digests) = (Vec::new(), String::new());
    for session in storage.list(profile, Listing::Page { before: None, limit: RECENT_SESSIONS }).await? {
        if session.turns == 0 || Some(session.updated) < since {
            continue;
        }
        let stored = storage.read(profile, &session.id).await?;
        // Instructions hold for every thread, so what was said in one is no ground for them.
        if stored.header.scope.thread.is_none() {
            let records: &[Record] = &stored.records;
            digests += &format!(
                "Session {}\n{}\n",
                session.id,
                digest::render(records, (1, session.turns), room / 4)
            );
            sessions.push(session);
        }
    }
    if sessions.is_empty() {
        return Ok(None);
    }
    let papers = papers(&pass, Reach::Instructions).await?;
    let answer = ask(&pass, &leash, prompts::instructions(&shown(&papers), &digests)).await?;
    let Some((mut rewrite, cited)) = revise(&papers, &answer)? else { return Ok(None) };
    let is_real = |cited: &Cited| {
        sessions.iter().any(|it| it.id == cited.session && (1..=it.turns).contains(&cited.turn))
    };
    let cited = cited.into_iter().filter(is_real).take(20);
    rewrite.citations =
        cited.map(|Cited { session, turn }| Citation { session, turns: (turn, turn) }).collect();
    if rewrite.citations.is_empty() {
        return Err(Error::InvalidInput("the suggestion cites no real turn, and is dropped".to_owned()));
    }
    Ok(Some(Part::Instructions(rewrite)))
}

async fn papers(pass: &Pass, reach: Reach) -> Result<Papers> {
    let (now, room) = (pass.now, pass.endpoint()?.room_for_output());
    pass.learner.with_library(move |library| library.papers(reach, now, room)).await
}

fn shown(papers: &Papers) -> Vec<Shown<'_>> {
    papers.0.iter().map(|(name, paper)| (name.as_str(), paper.text.as_str(), paper.limit)).collect()
}

fn revise(papers: &Papers, answer: &str) -> Result<Option<(Rewrite, Vec<Cited>)>> {
    let unfit = |why: &str| Error::InvalidInput(format!("the model's answer was not used: {why}"));
    let revision: prompts::Revision = crate::prompts::object_in(answer)
        .ok_or_else(|| unfit("it is not the JSON object that was asked for"))?;
    let reason = one_line(&crate::learning::strip(&revision.reason), 300);
    Ok(papers
        .revise(revision.files, reason)
        .map_err(|why| unfit(&why))?
        .map(|rewrite| (rewrite, revision.turns)))
}

async fn ask(pass: &Pass, leash: &Leash, question: String) -> Result<String> {
    if pass.services.secrets.appear_in(&question) {
        return Err(Error::InvalidInput(format!(
            "a file holds a model key, which a rewrite would turn into {REDACTED}"
        )));
    }
    let mut conversation =
        Conversation::new(pass.endpoint()?, &Prefix { system: prompts::SYSTEM.into(), ..Prefix::default() });
    conversation.push(&Message::from_runtime(question));
    let session = Pass::session();
    let call = Call {
        observer: &|progress| leash.deadline.observe(&progress),
        ..Call::quiet(Purpose::Curator, &pass.learner.name, &session)
    };
    let reply = conversation.ask(call).await?;
    pass.notes.lock().usage += reply.usage;
    if reply.cut_off {
        return Err(Error::InvalidInput(
            "the answer was cut off; raise `auxiliary.curator.max_output_tokens`".to_owned(),
        ));
    }
    Ok(reply.text)
}
