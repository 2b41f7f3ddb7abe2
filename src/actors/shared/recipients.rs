//! The way from shared code to a worker's or a profile's actors: one `Recipient` for each message that it sends them.
//! `system.rs` fills these in.

use actix::Recipient;

use super::messages;

/// Declares a struct of recipients, from which `AsRef` picks the one for a message's type.
macro_rules! recipients {
    ($(#[$doc:meta])* $name:ident { $($field:ident: $message:ident),+ $(,)? }) => {
        $(#[$doc])*
        pub(crate) struct $name {
            $(pub(crate) $field: Recipient<messages::$message>),+
        }

        $(impl AsRef<Recipient<messages::$message>> for $name {
            fn as_ref(&self) -> &Recipient<messages::$message> {
                &self.$field
            }
        })+
    };
}

recipients! {
    /// Reaches one thread's GoalJudge, and the supervisor of all reviews.
    WorkerRecipients {
        take_baseline: TakeBaseline,
        assess: Assess,
        run_checks: RunChecks,
        draft_goal: DraftGoal,
        review_due: ReviewDue,
        catch_up: CatchUp,
        drain: Drain,
    }
}

recipients! {
    /// Reaches one profile's Curator, MemoryStore and SkillStore.
    ProfileRecipients {
        check_schedule: CheckSchedule,
        run_curation: RunCuration,
        wait_until_idle: WaitUntilIdle,
        read_memory: ReadMemory,
        read_project_memory: ReadProjectMemory,
        find_hints: FindHints,
        edit_memory: EditMemory,
        edit_memory_together: EditMemoryTogether,
        set_instructions: SetInstructions,
        read_instructions: ReadInstructions,
        read_notes: ReadNotes,
        search: Search,
        look_up: LookUp,
        read_tidy_files: ReadTidyFiles,
        edit_skill: EditSkill,
        edit_skills_together: EditSkillsTogether,
        set_skill_state: SetSkillState,
        read_catalog: ReadCatalog,
        list_skills: ListSkills,
        check_skills: CheckSkills,
        read_skill: ReadSkill,
        view_skill: ViewSkill,
        read_drift: ReadDrift,
        read_lessons: ReadLessons,
        record_goal_ending: RecordGoalEnding,
        read_trial_input: ReadTrialInput,
        list_trial_candidates: ListTrialCandidates,
        read_curator_trial_input: ReadCuratorTrialInput,
        read_merge_conflicts: ReadMergeConflicts,
        stage_skills: StageSkills,
        use_staged: UseStaged,
        apply_curation: ApplyCuration,
        edit_files: EditFiles,
        install_skills: InstallSkills,
        resolve_fork: ResolveFork,
        list_proposals: ListProposals,
        read_proposal: ReadProposal,
        decide_proposal: DecideProposal,
        undo: Undo,
        restore_snapshot: RestoreSnapshot,
        import_hermes: ImportHermes,
        wait_for_writes: WaitForWrites,
    }
}
