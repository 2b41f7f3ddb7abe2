//! Tests which files, variables, processes and sockets a command can reach.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use serde_json::json;

use super::machine::Machine;
use crate::support::assert_has;

#[tokio::test]
async fn credentials_histories_and_the_home_are_closed_and_the_rest_is_readable() {
    let closed = [
        ".ssh/id_ed25519",
        ".aws/credentials",
        ".bash_history",
        ".config/gh/hosts.yml",
        ".cargo/credentials.toml",
        ".cache/huggingface/token",
        ".docker/config.json",
        "dotfiles/netrc",
        "home/profiles/other/memories/MEMORY.md",
    ];
    let open = [".gitconfig", ".npmrc", ".config/tool/settings", "sibling/file", "home/skills/a/notes.md"];
    for mut machine in Machine::all().await {
        closed.iter().for_each(|path| machine.write(&format!("../{path}"), "private words"));
        open.iter().for_each(|path| machine.write(&format!("../{path}"), "# open words\n"));
        machine.write("../.bashrc", "export DEPLOY_TOKEN=a8Hq27LmZp0vXc4T\n");
        machine.variables.push(("DEPLOY_TOKEN".into(), "a8Hq27LmZp0vXc4T".into()));
        machine.outside("ln -s dotfiles/netrc ~/.netrc").await;
        let mut session = machine.session().await;
        assert_has!(session.refused("cat ~/.ssh/id_ed25519").await, "`sandbox.readable`", ".ssh");
        assert_has!(session.refused("cat $SEDULO_HOME/state.db").await, "sedulo's home");
        session.refused("base64 ~/.bashrc").await;
        let all = session
            .run(&format!("cd; cat {}; ln .aws/credentials work/; cat work/credentials", closed.join(" ")))
            .await;
        assert!(!all.contains("private words"), "{all}");
        assert_eq!(
            session
                .ok(&format!("cd; ls >/dev/null; cat {}", open.join(" ")))
                .await
                .matches("open words")
                .count(),
            5
        );

        // The rules follow the files that the user makes while the session is open.
        machine.write("../.git-credentials", "private words");
        machine.write("../later.txt", "open words");
        session.refused("cat ~/.git-credentials").await;
        session.ok("cat ~/later.txt").await;
        session.end().await;

        machine
            .variables
            .push(("SEDULO_SANDBOX__READABLE".into(), "~/.git-credentials,~/.ssh/id_ed25519,~".into()));
        let mut session = machine.session().await;
        session.ok("cat ~/.git-credentials ~/.ssh/id_ed25519").await;
        session.refused("cat ~/.aws/credentials").await;
        session.end().await;
    }
}

#[tokio::test]
async fn a_secret_variable_cannot_be_read_from_any_process_unless_it_is_passed() {
    for mut machine in Machine::all().await {
        let variables = [
            ("GITHUB_TOKEN", "w8Hq27LmZp0vXc4T"),
            ("DB_PASSWORD", "k2Jd93NfQr5s"),
            ("RUSTFLAGS", "-Dwarnings"),
        ];
        machine.variables.extend(variables.map(|(name, value)| (name.into(), value.into())));
        machine.variables.push(("NPM_TOKEN".into(), "n5Yt61BvHs8d".into()));
        machine.write("../.npmrc", "//registry.example.com/:_authToken=${NPM_TOKEN}\n");
        machine.write(".npmrc", "//registry.example.com/:_authToken=${GITHUB_TOKEN}\n");
        machine.variables.push(("SEDULO_SANDBOX__PASS_ENV".into(), "DB_PASSWORD".into()));
        let mut session = machine.session().await;
        let pid = session.process.id();
        session
            .ok(&format!("{{ env; cat /proc/{pid}/environ /proc/*/environ; }} > seen 2>/dev/null; true"))
            .await;
        let seen =
            String::from_utf8_lossy(&std::fs::read(machine.workspace.join("seen")).unwrap()).into_owned();
        assert!(!seen.contains("w8Hq27"));
        assert_has!(seen, "k2Jd93NfQr5s", "n5Yt61BvHs8d", "-Dwarnings");
        assert_has!(
            session.refused("test -n \"$GITHUB_TOKEN\"").await,
            "withholds GITHUB_TOKEN",
            "`sandbox.pass_env`"
        );
        session.end().await;
    }
}

#[tokio::test]
async fn other_processes_and_sockets_are_out_of_reach_but_the_sessions_own_are_not() {
    for mut machine in Machine::all().await {
        machine.write("../outside.txt", "");
        let _listener = UnixListener::bind(machine.root.join("service.sock")).unwrap();
        let connect = |path: &str| {
            format!("perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => $ARGV[0]) or die $!' {path}")
        };
        let mut other = machine.as_user("sleep").arg("600").kill_on_drop(true).spawn().unwrap();
        let doctor = machine.doctor().await;
        let mut session = machine.session().await;
        if !doctor.contains("signal your other processes") {
            session.refused(&format!("kill {}", other.id().unwrap())).await;
            assert!(other.try_wait().unwrap().is_none());
        }
        assert_has!(session.refused(&connect("~/service.sock")).await, "own sockets");
        assert_eq!(doctor.contains("change the modes"), !machine.has_namespaces, "{doctor}");
        if machine.has_namespaces {
            session
                .refused("chmod 000 ~/outside.txt || chmod 777 $SEDULO_HOME/state.db || touch ~/outside.txt")
                .await;
            assert_ne!(machine.root.join("outside.txt").metadata().unwrap().permissions().mode() & 0o777, 0);
        }
        let started = session.call("terminal", json!({"command": "sleep 600", "background": true})).await;
        let pid = started.split("(pid ").nth(1).unwrap().split(')').next().unwrap();
        session.ok(&format!("kill {pid}")).await;
        let id = &started[started.find("proc_").unwrap()..][..11];
        assert_has!(session.call("process", json!({"action": "wait", "session_id": id})).await, "signal 15");
        session.end().await;

        machine.variables.push(("SEDULO_SANDBOX__READABLE".into(), "~/service.sock".into()));
        let mut session = machine.session().await;
        session.ok(&connect("~/service.sock")).await;
        session.end().await;
    }
}

#[tokio::test]
async fn an_isolated_command_reaches_only_the_listeners_of_its_own_session() {
    let serve = "perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => \"127.0.0.1:8123\", Listen => 1) or die $!; \
                 open F, \">listening\"; $s->accept'";
    for mut machine in Machine::all().await {
        machine.variables.push(("SEDULO_SANDBOX__ISOLATE".into(), "true".into()));
        machine.write("../home-workspaces/other/file", "private words");
        let port = machine.server.url.rsplit(':').next().unwrap().trim_end_matches("/v1");
        let mut session = machine.session().await;
        assert_has!(
            session.refused(&format!("exec 3<>/dev/tcp/127.0.0.1/{port}")).await,
            "`sandbox.network`"
        );
        session.refused("cat ../home-workspaces/other/file").await;
        if machine.has_namespaces {
            session.refused("chmod 000 ../home-workspaces/other/file || chmod 777 ../home/state.db").await;
            session.call("terminal", json!({"command": serve, "background": true})).await;
            session.ok("until [ -e listening ]; do sleep 0.01; done; exec 3<>/dev/tcp/127.0.0.1/8123").await;
        }
        session.end().await;
    }
}

#[tokio::test]
async fn a_command_behaves_as_in_a_shell_and_cannot_break_the_next_one() {
    for machine in Machine::all().await {
        let mut session = machine.session().await;
        assert_eq!(
            session.run("echo 'é \"$x\"\\' > /dev/stderr; exit 7").await,
            "error: exit code 7\né \"$x\"\\"
        );
        assert_has!(session.refused("kill -INT $$").await, "signal 2");
        session.ok("trap 'trap \"\" TERM; kill 0' EXIT; true").await;
        assert_has!(session.refused("kill -KILL 0").await, "signal 9");
        session
            .ok("script -qec 'test -t 1' /dev/null && echo > /dev/shm/sedulo-$$ && rm /dev/shm/sedulo-$$")
            .await;
        session.refused("echo > /dev/tty").await;
        // Without namespaces, the parent of the command's parent is the shell that starts all commands.
        if !machine.has_namespaces {
            session.run("kill -KILL $(cut -d' ' -f4 /proc/$PPID/stat)").await;
            session.run("true").await;
        }
        session.ok("true").await;
        session.end().await;
    }
}

#[tokio::test]
async fn in_the_users_own_folder_the_file_tools_keep_out_of_credentials_and_settings() {
    let world = crate::support::World::new().await;
    for path in [".ssh/id_ed25519", ".bashrc", ".gitconfig", "notes.txt"] {
        world.write(path, format!("words of {path}"));
    }
    let agent =
        world.agent_with(world.bare().environment([("HOME", world.workspace.to_str().unwrap())])).await;
    for path in [".ssh/id_ed25519", ".bashrc"] {
        assert_has!(agent.refused("read_file", json!({"path": path})).await, "`sandbox.readable`");
    }
    for path in [".bashrc", ".zshenv", ".gitconfig", ".ssh/authorized_keys", ".config/autostart/a.desktop"] {
        agent.refused("write_file", json!({"path": path, "content": "x"})).await;
    }
    let found = agent.ok("search_files", json!({"pattern": "words of"})).await;
    assert!(found.contains("notes.txt") && !found.contains(".ssh") && !found.contains(".bashrc"), "{found}");
    agent.ok("write_file", json!({"path": "more.txt", "content": "x"})).await;
    assert_has!(agent.refused("terminal", json!({"command": "true"})).await, "nobody is there to approve");
}
