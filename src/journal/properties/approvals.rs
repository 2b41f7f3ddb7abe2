//! The invariants of approvals and of withdrawn messages, checked on a whole journal.

use std::collections::HashSet;

use crate::journal::{Answer, ApprovalRecord, Record, SessionState};
use crate::transcript::{Author, Message};

pub(super) fn check(records: &[Record]) {
    let (mut state, mut started) = (SessionState::default(), HashSet::new());
    // These describe the first open call, and are worked out independently of the state.
    let (mut is_asked, mut answer) = (false, None);
    let (mut withdrawn, mut is_withdrawn_turn) = (0, false);
    for record in records {
        let call = state.open_calls().calls.front().map(|call| call.id.clone());
        match record {
            Record::Approval(ApprovalRecord::Asked(_)) => {
                assert!(!started.contains(&call.unwrap()));
                (is_asked, answer) = (true, None);
            }
            Record::Approval(ApprovalRecord::Answered(given)) => {
                assert!(is_asked && answer.replace(*given).is_none(), "a question has one answer")
            }
            Record::Approval(ApprovalRecord::Started) => {
                assert_eq!(answer, Some(Answer::Allowed), "only an allowed call starts");
                assert!(started.insert(call.unwrap()), "a call starts at most once");
            }
            Record::Message(Message::Tool(result)) if std::mem::take(&mut is_asked) => {
                let says_not_run = result.denied || result.text.starts_with("error: not run.");
                assert_eq!(says_not_run, !started.contains(&result.call_id), "{result:?}");
                assert_eq!(result.denied, answer.take().is_some_and(|answer| answer != Answer::Allowed));
            }
            Record::Message(Message::Assistant(_)) => assert!(!is_withdrawn_turn, "it must not run"),
            Record::Withdrawn => withdrawn = state.queue.len(),
            Record::TurnStarted { author, .. } => {
                is_withdrawn_turn = *author == Author::User && withdrawn > 0;
                withdrawn -= usize::from(is_withdrawn_turn);
            }
            _ => {}
        }
        state.apply(record);
    }
}
