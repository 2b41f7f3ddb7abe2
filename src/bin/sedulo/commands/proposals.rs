//! `sedulo proposals`: lists, shows, approves and rejects the changes that wait for approval.

use clap::Subcommand;
use sedulo::{Profile, Proposal, ProposalId};
use serde_json::json;

use super::changes;
use crate::common::exit::{Exit, Outcome};
use crate::common::flags::Global;
use crate::common::output::{self, BOLD, DIM, ODD, PLAIN, Stream, brief, local_time, word};

#[derive(Subcommand)]
pub enum ProposalsCommand {
    /// List the proposals, oldest first
    List,
    /// Print a proposal's reason, sources and diff
    Show {
        /// The proposal's id
        id: ProposalId,
    },
    /// Apply a proposal, as a change that can be undone
    Approve {
        /// The proposal's id
        id: ProposalId,
    },
    /// Discard a proposal
    Reject {
        /// The proposal's id
        id: ProposalId,
    },
}

pub async fn run(global: &Global, profile: &Profile, command: ProposalsCommand) -> Outcome {
    let proposals = profile.proposals();
    match command {
        ProposalsCommand::List if global.json => output::json(&proposals.list().await?),
        ProposalsCommand::List => list(&proposals.list().await?),
        ProposalsCommand::Show { id } if global.json => output::json(&proposals.show(id).await?),
        ProposalsCommand::Show { id } => show(&proposals.show(id).await?),
        ProposalsCommand::Approve { id } => {
            return changes::report(global, profile, proposals.approve(id).await?, "Nothing changed.").await;
        }
        ProposalsCommand::Reject { id } => {
            proposals.reject(id).await?;
            if global.json {
                output::json(&json!({"rejected": id}))
            } else {
                Stream::Out.line(PLAIN, "Rejected.")
            }
        }
    }
    Ok(Exit::Done)
}

fn list(proposals: &[Proposal]) {
    if proposals.is_empty() {
        return Stream::Err.line(PLAIN, "No proposal is waiting.");
    }
    Stream::Out.line(BOLD, &format!("{:>4}  {:16}  {:7}  SUMMARY", "ID", "WHEN", "BY"));
    for Proposal { id, at, actor, summary, stale, .. } in proposals {
        let (style, mark) = if *stale { (ODD, "(stale) ") } else { (PLAIN, "") };
        Stream::Out.line(
            style,
            &format!("{id:>4}  {}  {:7}  {mark}{}", local_time(*at), word(actor), brief(summary, 120)),
        );
    }
}

fn show(proposal: &Proposal) {
    Stream::Out.line(
        DIM,
        &format!("proposal {} · by {} · {}", proposal.id, word(&proposal.actor), local_time(proposal.at)),
    );
    for cited in &proposal.citations {
        Stream::Out.line(DIM, &format!("from session {}, {}", cited.session, changes::turns(cited.turns)));
    }
    if proposal.stale {
        Stream::Out.line(ODD, "stale: one of its files has changed since, so it can only be rejected");
    }
    Stream::Out.line(BOLD, &format!("\n{}", proposal.summary));
    changes::show_diff(&proposal.diff);
}
