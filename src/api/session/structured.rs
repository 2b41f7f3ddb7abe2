//! The methods of `Session` whose answer is JSON that matches a schema, or a value of the host's own type.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Running, Session};
use crate::actors::shared::messages::Request;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::goal::{Goal, GoalOutcome};
use crate::journal::UserMessage;
use crate::transcript::{AnswerSchema, Image, Turn, TurnEnding};

impl Session {
    /// Sends a message and returns the answer as a `T`. The model may call tools first, and is shown what is wrong with
    /// an answer that does not fit. It fails with [`Error::InvalidAnswer`] if the turn ends with no usable answer.
    pub async fn ask_for<T: DeserializeOwned + JsonSchema>(&self, text: impl Into<String>) -> Result<T> {
        let schema = AnswerSchema::of::<T>();
        let output = self.ask_with_schema(text.into(), &schema).await?;
        self.convert(output, &schema).await
    }

    /// Runs a goal that is not done until its final answer is a `T`. The value is `None` unless the goal ends as done.
    pub async fn run_goal_for<T: DeserializeOwned + JsonSchema>(
        &self,
        goal: Goal,
    ) -> Result<(GoalOutcome, Option<T>)> {
        let schema = AnswerSchema::of::<T>();
        let outcome = self.run_goal(goal.schema(schema.clone())).await?;
        let Some(output) = outcome.output.clone() else { return Ok((outcome, None)) };
        Ok((outcome, Some(self.convert(output, &schema).await?)))
    }

    /// Works like [`Session::send_with_images`], for an answer that must match a schema. [`Turn::output`] holds it.
    pub async fn send_with_schema(
        &self,
        text: impl Into<String>,
        images: impl IntoIterator<Item = Image>,
        schema: AnswerSchema,
    ) -> Result<Running<Turn>> {
        let (text, images) = (text.into(), Vec::from_iter(images));
        let schema = self.entry.worker.blocking(move || schema.verify().map(|()| schema)).await?;
        let schema = Some(schema.map_err(Error::InvalidInput)?);
        let message = UserMessage { schema, ..self.prepare_message(text, images).await? };
        self.run(|waiter| Request::UserMessage(message, waiter)).await
    }

    async fn ask_with_schema(&self, text: String, schema: &AnswerSchema) -> Result<Value> {
        match self.send_with_schema(text, [], schema.clone()).await?.await? {
            Turn { output: Some(output), .. } => Ok(output),
            Turn { error: Some(error), .. } => Err(error.into()),
            Turn { ending: TurnEnding::InvalidAnswer, text, .. } => {
                let schema = schema.clone();
                let fault = self.entry.worker.blocking(move || schema.read(&text).err()).await?;
                Err(invalid_answer(&fault.unwrap_or_default()))
            }
            Turn { ending, .. } => Err(Error::InvalidAnswer(format!(
                "the turn ended before it had an answer ({ending:?}); ask again once the cause is gone"
            ))),
        }
    }

    /// A type may have rules that its schema does not state. Only this process knows those, so one more turn asks the
    /// model to keep to them.
    async fn convert<T: DeserializeOwned>(&self, output: Value, schema: &AnswerSchema) -> Result<T> {
        let read = |output: Value| {
            serde_path_to_error::deserialize::<_, T>(output)
                .map_err(|cause| format!("the program refuses it: {}", one_line(&cause.to_string(), 600)))
        };
        let fault = match read(output) {
            Ok(value) => return Ok(value),
            Err(fault) => fault,
        };
        let output = self.ask_with_schema(crate::prompts::answer::correction(&fault), schema).await?;
        read(output).map_err(|fault| invalid_answer(&fault))
    }
}

fn invalid_answer(fault: &str) -> Error {
    Error::InvalidAnswer(format!(
        "the model was asked to correct its answer, and still {}; simplify the schema, or use a stronger model",
        one_line(fault, 600)
    ))
}
