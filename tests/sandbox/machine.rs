//! Runs the binary on each kind of machine that this one can imitate: as root and as an ordinary user, with namespaces
//! and without.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::Path;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{Answer, Process, World};

const NOBODY: u32 = 65534;

pub struct Machine {
    world: World,
    pub has_namespaces: bool,
    /// The user to switch to, if the tests run as root.
    user: Option<u32>,
    pub variables: Vec<(String, String)>,
}

impl Deref for Machine {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Machine {
    pub async fn all() -> Vec<Self> {
        let users = [None].into_iter().chain(rustix::process::geteuid().is_root().then_some(Some(NOBODY)));
        let mut machines = Vec::new();
        for user in users {
            for has_namespaces in [true, false] {
                let machine =
                    Self { world: World::on(None).await, has_namespaces, user, variables: Vec::new() };
                let mut probe = machine.as_user("unshare");
                probe.args(["--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", "true"]);
                if !has_namespaces || probe.output().await.unwrap().status.success() {
                    machines.push(machine);
                }
            }
        }
        machines
    }

    /// Makes `folder` the workspace of later sessions and scripts.
    pub fn move_to(&mut self, folder: &Path) {
        self.world.workspace = folder.canonicalize().unwrap();
    }

    /// Makes a command that runs outside the sandbox, as the user who owns this test's files.
    pub fn as_user(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.program(program.as_ref().to_str().unwrap());
        command.envs(self.variables.iter().cloned()).env("SEDULO_LEARNING__ENABLED", "false");
        if let Some(user) = self.user {
            // The link to the binary is left out, because it is the same file as the one that cargo built.
            let mut chown = std::process::Command::new("find");
            chown.arg(&self.root).args([
                "!",
                "-name",
                "sedulo",
                "-exec",
                "chown",
                "-h",
                &format!("{user}:{user}"),
                "{}",
                "+",
            ]);
            assert!(chown.status().unwrap().success());
            command.uid(user).gid(user);
        }
        command
    }

    /// Runs a script outside the sandbox, and gives its output.
    pub async fn outside(&self, script: &str) -> String {
        let output = self.as_user("bash").args(["-ec", script]).output().await.unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn start(&self, args: &[&str]) -> Process {
        println!("user {:?}, namespaces {}", self.user, self.has_namespaces);
        // An ordinary user may be unable to enter the folder in which cargo built the binary.
        let (built, binary) = (env!("CARGO_BIN_EXE_sedulo"), self.root.join("sedulo"));
        if !binary.exists() && std::fs::hard_link(built, &binary).is_err() {
            std::fs::copy(built, &binary).unwrap();
        }
        let (mut command, runtime) = (self.as_user(binary), tokio::runtime::Handle::current());
        let has_namespaces = self.has_namespaces;
        command.args(args);
        let spawn = move || {
            let _entered = runtime.enter();
            if !has_namespaces {
                let (calls, refusal) =
                    (BTreeMap::from([(libc::SYS_unshare, Vec::new())]), SeccompAction::Errno(1));
                let arch = std::env::consts::ARCH.try_into().unwrap();
                let filter = SeccompFilter::new(calls, SeccompAction::Allow, refusal, arch).unwrap();
                seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
            }
            Process::spawn(&mut command)
        };
        std::thread::spawn(spawn).join().unwrap()
    }

    /// What `doctor` says of the sandbox.
    pub async fn doctor(&self) -> String {
        self.server.queue([Answer::call("ping", json!({"word": "hello"}))]);
        let ran = self.start(&["doctor"]).finish().await.exited(0);
        assert_eq!(ran.out.contains("with namespaces"), self.has_namespaces, "{}", ran.out);
        ran.out
    }

    /// Opens a session in a new process. The test then makes the model's calls one by one.
    pub async fn session(&self) -> Calls<'_> {
        let process = self.start(&["ask", "go"]);
        Calls { world: &self.world, process, request: Some(self.server.next("main").await) }
    }
}

pub struct Calls<'a> {
    world: &'a World,
    pub process: Process,
    request: Option<crate::support::Exchange>,
}

impl Calls<'_> {
    pub async fn call(&mut self, tool: &str, arguments: Value) -> String {
        self.request.take().unwrap().answer(Answer::call(tool, arguments)).await;
        self.request.insert(self.world.server.next("main").await).last_text().to_owned()
    }

    pub async fn run(&mut self, command: &str) -> String {
        self.call("terminal", json!({"command": command})).await
    }

    pub async fn ok(&mut self, command: &str) -> String {
        let result = self.run(command).await;
        assert!(result.starts_with("exit code 0"), "{command}: {result}");
        result
    }

    pub async fn refused(&mut self, command: &str) -> String {
        let result = self.run(command).await;
        assert!(result.starts_with("error: exit code"), "{command}: {result}");
        result
    }

    pub async fn end(mut self) {
        self.request.take().unwrap().answer(Answer::text("Done.")).await;
        self.process.finish().await.exited(0);
    }
}
