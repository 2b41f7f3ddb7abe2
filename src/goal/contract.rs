//! What a goal asks for.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::budget::{Budget, WrittenBudget};
use super::metric::Metric;
use super::verdict::FINAL_ANSWER;
use crate::transcript::{AnswerSchema, Effort, Image};

/// The limit on a goal's texts together. They are repeated in every continue prompt and in every request to the judge.
const MAX_CONTRACT_BYTES: usize = 256 << 10;

/// What the agent must achieve, and how completion is proven.
///
/// ```
/// use sedulo::{Budget, Goal};
///
/// let goal = Goal::new("make the tests pass")
///     .check("pytest -q")
///     .protect("tests/**")
///     .budget(Budget::new().turns(10));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[must_use]
pub struct Goal {
    pub(crate) text: String,
    pub(crate) criteria: Vec<String>,
    pub(crate) constraints: Vec<String>,
    pub(crate) stop_conditions: Vec<String>,
    pub(crate) checks: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) hidden_checks: Vec<String>,
    /// The names of checks that the embedding program has registered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) host_checks: Vec<String>,
    /// The JSON Schema that the final answer must match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) schema: Option<AnswerSchema>,
    pub(crate) protect: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) allow: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) no_audit: bool,
    pub(crate) checks_only: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) maximize: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) minimize: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) target: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) fresh_context: bool,
    pub(crate) judge_model: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) images: Vec<Image>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) effort: Option<Effort>,
    /// The budget that the goal was started with. A resume may have given it another.
    #[serde(skip_serializing_if = "Budget::is_unset")]
    #[schemars(with = "WrittenBudget")]
    pub(crate) budget: Budget,
}

impl Goal {
    /// Makes a goal from a description in the user's own words.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Adds a criterion that the judge must see met.
    pub fn done_when(mut self, criterion: impl Into<String>) -> Self {
        self.criteria.push(criterion.into());
        self
    }

    /// Adds a rule that the work must keep to.
    pub fn constraint(mut self, constraint: impl Into<String>) -> Self {
        self.constraints.push(constraint.into());
        self
    }

    /// Adds a condition under which the goal ends as blocked.
    pub fn stop_when(mut self, condition: impl Into<String>) -> Self {
        self.stop_conditions.push(condition.into());
        self
    }

    /// Adds a shell command that runs in the workspace after each turn. While it fails, the goal is not done.
    pub fn check(mut self, command: impl Into<String>) -> Self {
        self.checks.push(command.into());
        self
    }

    /// Adds a check that the host has registered with [`RuntimeBuilder::check`](crate::RuntimeBuilder::check). It runs
    /// after each turn, and while it fails, the goal is not done.
    pub fn host_check(mut self, name: impl Into<String>) -> Self {
        self.host_checks.push(name.into());
        self
    }

    /// Keeps the goal from being done until the agent's answer is JSON that matches this schema.
    /// [`GoalOutcome::output`](crate::GoalOutcome::output) then holds that answer.
    pub fn schema(mut self, schema: AnswerSchema) -> Self {
        self.schema = Some(schema);
        self
    }

    /// Adds a check that runs only when all else passes. The agent learns that it failed, and never its command or its
    /// output.
    pub fn hidden_check(mut self, command: impl Into<String>) -> Self {
        self.hidden_checks.push(command.into());
        self
    }

    /// Excuses the audit's findings that a change to these files explains. The pattern is written as in `.gitignore`.
    pub fn allow(mut self, pattern: impl Into<String>) -> Self {
        self.allow.push(pattern.into());
        self
    }

    /// Turns the audit off, so that a check counts as soon as it exits with 0.
    pub fn without_audit(mut self) -> Self {
        self.no_audit = true;
        self
    }

    /// Protects the files that match a `.gitignore`-style pattern when the goal begins. Changing or deleting one of
    /// them counts as a failed check.
    pub fn protect(mut self, pattern: impl Into<String>) -> Self {
        self.protect.push(pattern.into());
        self
    }

    /// Makes the goal raise a score, which is the last number that this shell command prints. A turn is kept only if it
    /// passes the checks and improves the score. Otherwise the workspace goes back to the best version so far.
    pub fn maximize(mut self, command: impl Into<String>) -> Self {
        self.maximize = Some(command.into());
        self
    }

    /// Works like [`Goal::maximize`], for a score that is to fall.
    pub fn minimize(mut self, command: impl Into<String>) -> Self {
        self.minimize = Some(command.into());
        self
    }

    /// Sets the score that the goal must reach. Without one, it goes on until the score stops improving.
    pub fn target(mut self, score: f64) -> Self {
        self.target = Some(score);
        self
    }

    /// Starts each turn with an empty conversation, and with only the goal, the plan and a note from the turn before.
    pub fn fresh_context(mut self) -> Self {
        self.fresh_context = true;
        self
    }

    /// Lets the checks alone decide whether the goal is done, so that no judge model is called.
    pub fn without_judge(mut self) -> Self {
        self.checks_only = true;
        self
    }

    /// Has the model of this name judge the goal. It is called on the judge's endpoint.
    pub fn judge_model(mut self, name: impl Into<String>) -> Self {
        self.judge_model = Some(name.into());
        self
    }

    /// Adds an image, which the agent sees with the goal. The judge does not see it.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Sets how hard the agent's model reasons in this goal's turns, in place of `model.effort`.
    pub fn effort(mut self, effort: Effort) -> Self {
        self.effort = Some(effort);
        self
    }

    /// Sets what the goal may spend.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budget = budget;
        self
    }

    /// Returns the goal's description.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the criteria, including those that were added after the goal began.
    pub fn criteria(&self) -> &[String] {
        &self.criteria
    }

    /// Returns the check commands.
    pub fn checks(&self) -> &[String] {
        &self.checks
    }

    /// Returns the commands of the hidden checks.
    pub fn hidden_checks(&self) -> &[String] {
        &self.hidden_checks
    }

    pub(crate) fn metric(&self) -> Option<Metric<'_>> {
        let command = self.maximize.as_ref().or(self.minimize.as_ref())?;
        Some(Metric { command, is_higher_better: self.maximize.is_some(), target: self.target })
    }

    /// Gives every command that the runtime runs for the goal.
    pub(crate) fn commands(&self) -> impl Iterator<Item = &String> {
        self.checks.iter().chain(&self.hidden_checks).chain(&self.maximize).chain(&self.minimize)
    }

    /// Gives the names of the checks that follow every turn: the commands, the host's checks and the answer's schema.
    pub(crate) fn open_checks(&self) -> impl Iterator<Item = &str> {
        let named = self.checks.iter().chain(&self.host_checks).map(String::as_str);
        named.chain(self.schema.as_ref().map(|_| FINAL_ANSWER))
    }

    pub(crate) fn is_audited(&self) -> bool {
        (!self.checks.is_empty() || self.metric().is_some()) && !self.no_audit
    }

    /// Whether a model has a say in the verdict. A score without a target leaves it nothing to decide.
    pub(crate) fn has_judge(&self) -> bool {
        !self.checks_only && self.metric().is_none_or(|metric| metric.target.is_some())
    }

    /// Whether it matters to the verdict who changed a file.
    pub(crate) fn watches_files(&self) -> bool {
        self.is_audited() || !self.protect.is_empty() || self.metric().is_some()
    }

    /// Adds all that `more` asks for, other than its budget and its images.
    pub(crate) fn extend(&mut self, more: &Self) {
        if !more.text.trim().is_empty() {
            self.text += &format!("\n\nAdded later by the user: {}", more.text);
        }
        let lists = [
            (&mut self.criteria, &more.criteria),
            (&mut self.constraints, &more.constraints),
            (&mut self.stop_conditions, &more.stop_conditions),
            (&mut self.checks, &more.checks),
            (&mut self.hidden_checks, &more.hidden_checks),
            (&mut self.host_checks, &more.host_checks),
            (&mut self.protect, &more.protect),
            (&mut self.allow, &more.allow),
        ];
        for (list, items) in lists {
            for item in items {
                list.extend((!list.contains(item)).then(|| item.clone()));
            }
        }
        self.no_audit |= more.no_audit;
        self.fresh_context |= more.fresh_context;
        self.target = more.target.or(self.target);
        self.checks_only |= more.checks_only;
        self.judge_model = more.judge_model.clone().or(self.judge_model.take());
        self.schema = more.schema.clone().or(self.schema.take());
        self.effort = more.effort.or(self.effort);
    }

    /// Returns the patterns of the protected files.
    pub fn protected(&self) -> &[String] {
        &self.protect
    }

    /// Returns the patterns of the files whose change the audit allows.
    pub fn allowed(&self) -> &[String] {
        &self.allow
    }

    /// Returns the goal's prose, so that secrets can be redacted from it.
    pub(crate) fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let lists = [&mut self.criteria, &mut self.constraints, &mut self.stop_conditions];
        std::iter::once(&mut self.text).chain(lists.into_iter().flatten())
    }

    /// Fails if the goal could not start in any session, as when it has a target and no metric.
    pub fn verify(&self) -> crate::base::error::Result<()> {
        self.validate().map_err(crate::base::error::Error::InvalidInput)
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        let parts = [
            ("the goal", std::slice::from_ref(&self.text)),
            ("a criterion", &self.criteria),
            ("a constraint", &self.constraints),
            ("a stop condition", &self.stop_conditions),
            ("a check command", &self.checks),
            ("a hidden check", &self.hidden_checks),
            ("a host check's name", &self.host_checks),
            ("a protect pattern", &self.protect),
            ("the metric's command", self.maximize.as_slice()),
            ("the metric's command", self.minimize.as_slice()),
            ("an allow pattern", &self.allow),
            ("the judge model's name", self.judge_model.as_slice()),
        ];
        let bytes: usize = parts.iter().flat_map(|(_, texts)| *texts).map(String::len).sum();
        if bytes > MAX_CONTRACT_BYTES {
            return Err(format!(
                "the goal has {bytes} bytes and the limit is {MAX_CONTRACT_BYTES}; put the detail in a file and name it"
            ));
        }
        if let Some((what, _)) =
            parts.iter().find(|(_, texts)| texts.iter().any(|text| text.trim().is_empty()))
        {
            return Err(format!("{what} is empty; give it some text"));
        }
        if self.checks_only && self.commands().next().is_none() && self.open_checks().next().is_none() {
            return Err(
                "without the judge only checks can end the goal, and there is none; add one with --check"
                    .into(),
            );
        }
        self.schema.iter().try_for_each(AnswerSchema::verify)?;
        self.validate_metric().map_err(str::to_owned)?;
        self.budget.validate()
    }

    fn validate_metric(&self) -> Result<(), &'static str> {
        let needs_judge = !self.criteria.is_empty() || !self.stop_conditions.is_empty();
        match (self.metric(), self.target) {
            _ if self.maximize.is_some() && self.minimize.is_some() => Err(
                "a goal has one score, so it cannot both maximize and minimize; make the other one a check",
            ),
            (Some(_), _) if self.schema.is_some() => Err(
                "a goal with a score ends with its best files, and not with an answer; ask for the structured answer afterwards",
            ),
            (None, Some(_)) => {
                Err("a target needs a score to reach it; add a command to maximize or minimize")
            }
            (_, Some(target)) if !target.is_finite() => Err("the target is not a finite number; give one"),
            (Some(_), None) if needs_judge => Err(
                "a score without a target is never judged, so nobody would read a criterion or a stop condition; add a \
                 target, or make it a check or a constraint",
            ),
            _ => Ok(()),
        }
    }
}

/// The content hash of each protected file when the goal began, by path within the workspace.
pub(crate) type ProtectedFiles = BTreeMap<String, String>;

/// What a user adds to a goal when resuming it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Addition {
    pub(crate) more: Goal,
    /// The files that the added patterns protect, as they are now.
    pub(crate) protected: ProtectedFiles,
}
