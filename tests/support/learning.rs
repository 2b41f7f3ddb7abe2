//! Helpers for the tests of memory and skills.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sedulo::testing::ScriptedModel;
use sedulo::{Message, Profile, Purpose, Reply, Runtime, RuntimeBuilder, Session, ToolResult};
use serde_json::{Value, json};

use super::{World, soon};

pub const DAY: std::time::Duration = std::time::Duration::from_secs(24 * 3600);

pub fn skill_text(name: &str, description: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\n\n{body}\n")
}

/// The arguments of a `memory` call that adds a fact about the user.
pub fn remember(fact: &str) -> Value {
    json!({"target": "user", "action": "add", "content": fact})
}

pub fn shell(command: &str) -> Reply {
    Reply::call("terminal", json!({"command": command}))
}

/// Gives every path under a folder, with its mode and either its bytes or its link's target.
pub fn tree(root: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = pending.pop() {
        for path in folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            let bytes = match path.read_link() {
                Ok(target) => target.into_os_string().into_encoded_bytes(),
                Err(_) if metadata.is_dir() => Vec::new(),
                Err(_) => std::fs::read(&path).unwrap(),
            };
            found.insert(path.strip_prefix(root).unwrap().to_owned(), (metadata.mode(), bytes));
            pending.extend(metadata.is_dir().then_some(path));
        }
    }
    found
}

impl World {
    /// Writes a file at a path relative to the home. With PostgreSQL, a skill or a profile's file goes into the
    /// database.
    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        match self.database.as_ref().filter(|_| path.starts_with("skills/") || path.starts_with("profiles/"))
        {
            Some(database) => super::postgres::put_file(database, path, content.as_ref()),
            None => self.write(self.home.join(path).to_str().unwrap(), content),
        }
    }

    /// Gives the folder that holds `skills` and `profiles`. That is the home, or with PostgreSQL a cache inside the
    /// home.
    pub fn files(&self) -> PathBuf {
        let Some(database) = &self.database else { return self.home.clone() };
        let caches = self.home.join("cache");
        if !caches.exists() {
            super::postgres::open_once(database, &self.home);
        }
        caches.read_dir().unwrap().next().unwrap().unwrap().path()
    }

    /// Gives a path in the folder of the default profile.
    pub fn own(&self, path: &str) -> PathBuf {
        self.files().join("profiles/default").join(path)
    }

    pub fn put_own(&self, path: &str, content: impl AsRef<[u8]>) {
        self.put(&format!("profiles/default/{path}"), content);
    }

    pub fn read_own(&self, path: &str) -> String {
        std::fs::read_to_string(self.own(path)).unwrap()
    }

    pub async fn agent(&self) -> Agent {
        self.agent_with(self.bare()).await
    }

    /// Opens a session on a scripted model. Reviews and the curator run only when the test asks for them.
    pub async fn agent_with(&self, builder: RuntimeBuilder) -> Agent {
        self.learning_agent(builder.set("learning.schedule", "on_request")).await
    }

    /// Opens a session on a scripted model, whose reviews start by themselves.
    pub async fn learning_agent(&self, builder: RuntimeBuilder) -> Agent {
        let model = ScriptedModel::new();
        let runtime = builder.model(model.clone()).build().await.unwrap();
        let profile = runtime.profile("default").unwrap();
        Agent { session: profile.open_session(&self.workspace).await.unwrap(), runtime, profile, model }
    }
}

/// A session whose model makes whatever calls the test names.
pub struct Agent {
    pub runtime: Runtime,
    pub profile: Profile,
    pub session: Session,
    pub model: ScriptedModel,
}

impl Agent {
    /// Opens a new session for `profile`, with the same runtime, model and workspace.
    pub async fn of(&self, profile: Profile) -> Self {
        let session = profile.open_session(self.session.workspace()).await.unwrap();
        Self { runtime: self.runtime.clone(), profile, session, model: self.model.clone() }
    }

    pub async fn next_session(&self) -> Self {
        self.of(self.profile.clone()).await
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> ToolResult {
        let _ = self.model.clone().then(Reply::call(tool, arguments)).then(Reply::text("ok"));
        soon(self.session.ask("go")).await.unwrap();
        match self.model.requests(Purpose::Main).pop().unwrap().messages.pop() {
            Some(Message::Tool(result)) => result,
            other => panic!("expected a result, found {other:?}"),
        }
    }

    pub async fn ok(&self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments.clone()).await;
        assert!(!result.failed, "{arguments}: {}", result.text);
        result.text
    }

    pub async fn refused(&self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments.clone()).await;
        assert!(result.failed, "{arguments}: {}", result.text);
        result.text
    }

    pub async fn create(&self, name: &str, body: &str) {
        let content = skill_text(name, "A procedure.", body);
        self.ok("skill_manage", json!({"action": "create", "name": name, "content": content})).await;
    }

    pub async fn patch(&self, name: &str, old: &str, new: &str) {
        self.ok(
            "skill_manage",
            json!({"action": "patch", "name": name, "old_string": old, "new_string": new}),
        )
        .await;
    }

    pub async fn write_file(&self, name: &str, path: &str, content: &str) {
        let arguments =
            json!({"action": "write_file", "name": name, "file_path": path, "file_content": content});
        self.ok("skill_manage", arguments).await;
    }

    /// Runs a turn, and gives the system prompt that the session sent.
    pub async fn prompt(&self) -> String {
        let _ = self.model.clone().then(Reply::text("ok"));
        soon(self.session.ask("hello")).await.unwrap();
        self.model.requests(Purpose::Main).pop().unwrap().system
    }

    pub async fn memory(&self) -> Vec<String> {
        self.profile.memory().list().await.unwrap().into_iter().map(|entry| entry.text).collect()
    }

    pub async fn skill_names(&self) -> Vec<String> {
        let skills = self.profile.skills().in_workspace(self.session.workspace());
        skills.list().await.unwrap().into_iter().map(|skill| skill.name).collect()
    }

    /// Adds replies to the model's script for one purpose, such as a review.
    pub fn script(&self, purpose: Purpose, replies: impl IntoIterator<Item = Reply>) {
        replies.into_iter().for_each(|reply| drop(self.model.clone().then_for(purpose, Ok(reply))));
    }

    /// Runs a goal whose agent makes each call in a turn of its own, with as many turns as there are calls.
    pub async fn work(&self, goal: sedulo::Goal, calls: Vec<Reply>) -> sedulo::GoalOutcome {
        let budget = sedulo::Budget::new().turns(calls.len() as u32);
        self.script(Purpose::Main, calls.into_iter().flat_map(|call| [call, Reply::text("Done.")]));
        self.script(Purpose::Judge, [Reply::text(r#"{"verdict": "done", "reason": "It is met."}"#)]);
        soon(self.session.run_goal(goal.budget(budget))).await.unwrap()
    }

    /// Gives the message that opened the latest review, and the result of each of its calls.
    pub fn last_review(&self) -> (String, Vec<String>) {
        let messages = self.model.requests(Purpose::Review).pop().expect("no review ran").messages;
        let opening = messages.iter().rposition(|message| matches!(message, Message::User { .. })).unwrap();
        let results = messages[opening..].iter().filter(|message| matches!(message, Message::Tool(_)));
        (messages[opening].text().to_owned(), results.map(|result| result.text().to_owned()).collect())
    }

    /// Runs the curator, and gives each action as `kind subject`.
    pub async fn curate(&self) -> Vec<String> {
        Self::actions(&soon(self.profile.curator().run()).await.unwrap())
    }

    pub fn actions(run: &sedulo::CuratorRun) -> Vec<String> {
        run.actions
            .iter()
            .map(|it| format!("{} {}", json!(it.action).as_str().unwrap(), it.subject))
            .collect()
    }

    /// Gives each listed skill as `name origin state`.
    pub async fn library(&self) -> Vec<String> {
        let skills = self.profile.skills().list().await.unwrap();
        skills
            .iter()
            .map(|skill| format!("{} {:?} {:?}", skill.name, skill.origin, skill.state).to_lowercase())
            .collect()
    }

    pub async fn last_change(&self) -> sedulo::ChangeInfo {
        self.profile.changes().list(None, 1).await.unwrap().remove(0)
    }
}
