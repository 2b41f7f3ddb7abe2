//! `sedulo skills`: lists, shows, checks, installs and manages skills. `skills trial` is in `trial.rs`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use sedulo::{Profile, Skill, SkillProblem};
use serde::Serialize;

use super::{changes, trial};
use crate::common::exit::{Exit, Outcome};
use crate::common::flags::Global;
use crate::common::output::{self, BAD, BOLD, DIM, ODD, PLAIN, Stream, brief, count, word};

#[derive(Args)]
pub struct SkillsArgs {
    #[command(subcommand)]
    command: SkillsCommand,
    /// Also use the skills of this folder's project
    #[arg(long, global = true, value_name = "DIR", default_value = ".")]
    workspace: PathBuf,
}

#[derive(Subcommand)]
enum SkillsCommand {
    /// List the skills
    List {
        /// Include archived skills
        #[arg(long)]
        all: bool,
    },
    /// Print a skill
    Show {
        /// The skill's name
        name: String,
        /// Print this file of the skill instead of SKILL.md
        file: Option<String>,
    },
    /// Report problems in the skills' files; exits 1 if a skill cannot be loaded
    Check,
    /// Measure whether a skill helps, by running goals with and without it
    Trial(trial::TrialArgs),
    /// Protect a skill from being archived
    Pin(Named),
    /// Allow a pinned skill to be archived again
    Unpin(Named),
    /// Archive a skill, so that sessions no longer see it
    Archive(Named),
    /// Make an archived skill available again
    Restore(Named),
    /// Copy skills from a folder or a git URL; running it again updates them
    Install {
        /// A folder or git URL that holds one skill or several
        source: String,
        /// Install only the skill of this name
        #[arg(long, value_name = "NAME")]
        skill: Option<String>,
        /// Install for this profile alone, and not for all profiles
        #[arg(long)]
        profile_only: bool,
    },
    /// Resolve a fork's conflicts with its original by keeping the fork's files
    Resolve(Named),
}

#[derive(Args)]
struct Named {
    /// The skill's name
    name: String,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    skill: Skill,
    content: String,
}

pub async fn run(global: &Global, profile: &Profile, args: SkillsArgs) -> Outcome {
    let skills = profile.skills().in_workspace(args.workspace);
    let change = match args.command {
        SkillsCommand::List { all } => {
            let mut found = skills.list().await?;
            found.extend(if all { skills.archived().await? } else { Vec::new() });
            let problems = skills.check().await?;
            problems
                .iter()
                .filter(|problem| problem.fatal)
                .for_each(|problem| output::warn(&problem.to_string()));
            if global.json {
                output::json(&found)
            } else {
                list(&found)
            }
            if let minor @ 1.. = problems.iter().filter(|problem| !problem.fatal).count() {
                Stream::Err
                    .line(DIM, &format!("{}; see `sedulo skills check`", count(minor as u64, "warning")));
            }
            return Ok(Exit::Done);
        }
        SkillsCommand::Show { name, file } => {
            let (skill, content) = skills.read(&name, file.as_deref()).await?;
            if global.json {
                output::json(&Shown { skill, content });
            } else {
                Stream::Err.line(DIM, &format!("{} · {}", word(&skill.origin), skill.path.display()));
                let tried = skill.trial.as_ref().map(|trial| format!("trial: {trial}"));
                tried
                    .into_iter()
                    .chain(trial::observed(skill.observed))
                    .for_each(|line| Stream::Err.line(DIM, &line));
                Stream::Out.line(PLAIN, content.trim_end());
            }
            return Ok(Exit::Done);
        }
        SkillsCommand::Check => return Ok(check(global, &skills.check().await?, skills.list().await?.len())),
        SkillsCommand::Trial(args) => return trial::run(global, &skills, args).await,
        SkillsCommand::Install { source, skill, profile_only } => {
            let installed = match profile_only {
                true => skills.install_for_profile(&source, skill.as_deref()).await?,
                false => skills.install(&source, skill.as_deref()).await?,
            };
            installed.warnings.iter().for_each(|warning| output::warn(warning));
            installed.change
        }
        SkillsCommand::Resolve(Named { name }) => skills.resolve(&name).await?,
        SkillsCommand::Pin(Named { name }) => skills.pin(&name).await?,
        SkillsCommand::Unpin(Named { name }) => skills.unpin(&name).await?,
        SkillsCommand::Archive(Named { name }) => skills.archive(&name).await?,
        SkillsCommand::Restore(Named { name }) => skills.restore(&name).await?,
    };
    changes::report(global, profile, change, "The skill is that way already, so nothing changed.").await
}

pub fn list(skills: &[Skill]) {
    if skills.is_empty() {
        return Stream::Err
            .line(PLAIN, "No skills yet. The agent learns them, or put your own in the home's skills/.");
    }
    let width = skills.iter().map(|skill| skill.name.chars().count()).max().unwrap_or(0).clamp(4, 40);
    Stream::Out.line(
        BOLD,
        &format!(
            "{:width$}  {:9}  {:11}  {:>4}  {:8}  DESCRIPTION",
            "NAME", "ORIGIN", "STATE", "USES", "TRIAL"
        ),
    );
    for skill @ Skill { name, uses, .. } in skills {
        let state = if skill.pinned { "pinned".to_owned() } else { word(&skill.state) };
        let (origin, description) = (word(&skill.origin), brief(&skill.description, 60));
        Stream::Out.line(
            PLAIN,
            &format!(
                "{name:width$}  {origin:9}  {state:11}  {uses:4}  {:8}  {description}",
                trial::verdict(skill)
            ),
        );
        trial::observed(skill.observed)
            .into_iter()
            .for_each(|line| Stream::Out.line(DIM, &format!("  {line}")));
        skill.shadows.iter().for_each(|path| Stream::Out.line(DIM, &format!("  shadows {}", path.display())));
    }
}

fn check(global: &Global, problems: &[SkillProblem], loaded: usize) -> Exit {
    let fatal = problems.iter().filter(|problem| problem.fatal).count();
    if global.json {
        output::json(&problems);
    } else {
        for problem in problems {
            let (style, level) = if problem.fatal { (BAD, "error") } else { (ODD, "warning") };
            Stream::Out.line(style, &format!("{level}: {problem}"));
        }
        let counts = [(loaded, "skill"), (fatal, "error"), (problems.len() - fatal, "warning")];
        Stream::Out.line(PLAIN, &counts.map(|(number, noun)| count(number as u64, noun)).join(", "));
    }
    if fatal == 0 { Exit::Done } else { Exit::Failed }
}
