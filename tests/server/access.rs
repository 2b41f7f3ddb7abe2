//! Tests what each token, host and origin may reach.

use serde_json::json;

use super::served::{Client, OWNER, P, Served};
use crate::support::{Answer, Ran, World, assert_has, skill_text, soon};

#[tokio::test]
async fn every_route_refuses_no_token_a_wrong_one_and_another_profiles() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let (session, other) = (server.open().await, server.member("other").await);
    let id = session.rsplit('/').next().unwrap();
    let document = server.get("/openapi.json").await.is(200);
    let mut routes = vec![("get", "/metrics"), ("get", "/openapi.json")];
    for (path, methods) in document["paths"].as_object().unwrap() {
        routes.extend(methods.as_object().unwrap().keys().map(|method| (method.as_str(), path.as_str())));
    }
    assert!(routes.len() > 45);
    let chat = json!({"model": "default", "messages": [{"role": "user", "content": "hi"}]});
    for (method, pattern) in routes {
        let fill = |profile| {
            pattern
                .replace("{profile}", profile)
                .replace("{model}", "default")
                .replace("{session}", id)
                .replace(['{', '}'], "")
        };
        let send = async |client: &Client, path: &str, body: &str| {
            let body = if method == "post" { body } else { "" };
            client.send(method.to_uppercase().parse().unwrap(), path, body).await
        };
        for stranger in
            [server.with("authorization", ""), server.with_token("wrong"), server.with_token(&OWNER[1..])]
        {
            send(&stranger, &fill("default"), "").await.is(401);
        }
        let got = send(&other, &fill("default"), &chat.to_string()).await;
        match pattern {
            "/v1/profiles" | "/v1/models" => {
                assert!(got.text.contains("other") && !got.text.contains("default"), "{got:?}")
            }
            "/openapi.json" => drop(got.is(200)),
            _ => drop(got.is(403)),
        }
        // A profile that asks for another profile's session under its own path is told that there is no such session.
        if pattern.contains("{session}") {
            let needs_text = ["/messages", "/goal", "/criteria"].iter().any(|end| pattern.ends_with(end));
            assert_has!(
                send(&other, &fill("other"), if needs_text { r#"{"text": "x"}"# } else { "" }).await.is(404)
                    ["detail"],
                "no session"
            );
        }
    }
    assert_eq!(server.get(&session).await.is(200)["turns"], 0);
    for open in ["/health", "/", "/page/app.js"] {
        server.with("authorization", "").get(open).await.is(200);
    }
}

#[tokio::test]
async fn a_token_is_stored_as_a_hash_and_revoking_it_ends_its_streams() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let made = world.run(&["tokens", "create", "--profile", "ann", "--label", "laptop"]).await.exited(0);
    let (token, listed) = (made.out.trim(), world.run(&["tokens", "list", "--json"]).await.json());
    assert_eq!(listed, json!(server.items("/v1/tokens").await));
    assert!(
        crate::support::tree(&world.home).values().all(|(_, bytes)| memchr::memmem::find(
            bytes,
            token.as_bytes()
        )
        .is_none())
    );
    server.with_token(&format!("{}x", &token[..token.len() - 1])).get("/v1/profiles").await.is(401);

    let ann = server.with_token(token);
    let mut events = ann.follow(&ann.open_in("ann").await).await;
    server.delete(&format!("/v1/tokens/{}", listed[0]["id"].as_str().unwrap())).await.is(204);
    ann.get("/v1/profiles").await.is(401);
    assert_eq!(soon(events.next()).await, None);
    assert_has!(world.run(&["tokens", "revoke", "x"]).await.exited(2).err, "no token with this id");
}

#[tokio::test]
async fn the_owners_token_is_made_on_first_start_and_kept_private() {
    let (world, mut tokens) = (World::new().await, Vec::new());
    for _ in 0..2 {
        let server = Served::start(world.serve_command(&[]).env_remove("SEDULO_SERVER__TOKEN")).await;
        let file = world.home.join("server.token");
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);
        tokens.push(std::fs::read_to_string(file).unwrap());
        server.with_token(tokens[0].trim()).get("/v1/tokens").await.is(200);
        server.get("/v1/tokens").await.is(401);
    }
    assert!(tokens[0] == tokens[1] && tokens[0].len() > 60);
}

#[tokio::test]
async fn host_and_origin_are_checked() {
    let world = World::new().await;
    let server =
        world.serve(&["server.allowed_hosts=agents.test", "server.allowed_origins=https://chat.test"]).await;
    for (host, status) in [
        ("localhost:1", 200),
        ("[::1]:8700", 200),
        ("Agents.test", 200),
        ("evil.test", 403),
        ("localhost.evil.test", 403),
        ("evil.test@localhost", 403),
    ] {
        server.with("host", host).get("/v1/profiles").await.is(status);
    }
    for (origin, status) in [
        (server.url.as_str(), 200),
        ("https://chat.test", 200),
        ("https://evil.test", 403),
        ("null", 403),
        ("http://127.0.0.1:1", 403),
    ] {
        server.with("origin", origin).get("/v1/profiles").await.is(status);
    }
    let preflight = server
        .with("authorization", "")
        .with("origin", "https://chat.test")
        .with("access-control-request-method", "POST");
    assert_eq!(
        preflight.send(reqwest::Method::OPTIONS, "/v1/chat/completions", "").await.headers["access-control-allow-origin"],
        "https://chat.test"
    );
}

#[tokio::test]
async fn workspaces_lie_under_the_roots_and_a_profiles_token_has_only_its_own() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let (ann, root) = (server.member("ann").await, world.served_folder(""));
    server.open().await;
    ann.open_in("ann").await;
    std::os::unix::fs::symlink(root.join("default/default"), root.join("ann/link")).unwrap();
    let open = async |client: &Client, workspace: &str| {
        client
            .post(
                "/v1/profiles/ann/sessions",
                json!({"workspace": workspace.replace("ROOT/", root.to_str().unwrap())}),
            )
            .await
    };
    for (workspace, status) in [
        ("site", 201),
        ("ROOT/ann/site", 201),
        ("..", 400),
        ("a/b", 400),
        ("link", 403),
        ("ROOT/ann", 403),
        ("ROOT/ann/..", 403),
        ("ROOT/default/default", 403),
        ("ROOT/default/missing", 403),
        ("ROOT/ann/site/below", 403),
    ] {
        assert_eq!(open(&ann, workspace).await.status, status, "{workspace}");
    }
    for outside in [&world.workspace, &world.home] {
        open(&server, outside.to_str().unwrap()).await.is(403);
    }
    let wide = open(&server, "ROOT/").await.is(201);
    ann.post(
        &format!("/v1/profiles/ann/sessions/{}/messages", wide["id"].as_str().unwrap()),
        json!({"text": "x"}),
    )
    .await
    .is(403);
    assert_has!(
        Ran::of(world.serve_command(&[]).args(["--workspace-root", ".."])).await.exited(2).err,
        "overlaps sedulo's home"
    );
}

#[tokio::test]
async fn a_profiles_tools_and_checks_read_neither_another_profiles_files_nor_the_home() {
    let world = World::new().await;
    world.put("skills/shared/SKILL.md", skill_text("shared", "For all.", "shared-text"));
    world.put_own("learned/own/SKILL.md", skill_text("own", "Private.", "MARKER"));
    // The files must stay closed even when a setting makes the folder around them readable.
    let readable = format!("sandbox.readable={}", world.root.display());
    let server = Served::start(world.serve_command(&[&readable]).env("OPERATOR_SECRET", "MARKER")).await;
    server.post(&format!("{P}/memory"), json!({"target": "user", "text": "MARKER"})).await.is(200);
    let call = async |client: &Client, session: &str, answer: Answer| {
        world.server.queue([answer, Answer::text("ok")]);
        client.ask(session, "go").await;
        world.server.seen("main").pop().unwrap().last_text().to_owned()
    };
    let planted = call(
        &server,
        &server.open().await,
        Answer::shell("echo MARKER | tee secret > $TMPDIR/secret; echo $TMPDIR"),
    )
    .await;
    let (home, theirs, scratch) = (
        world.home.display(),
        world.served_folder("default/default/secret"),
        planted.lines().last().unwrap(),
    );
    let files = world.files().display().to_string();
    let _socket = std::os::unix::net::UnixListener::bind(world.workspace.join("socket")).unwrap();

    let ann = server.member("ann").await;
    let (session, pid) = (ann.open_in("ann").await, server.process.id());
    for command in [
        format!("cat {}", theirs.display()),
        "ls ../..".to_owned(),
        "ln -s ../../default/default/secret link; cat link".to_owned(),
        "ln ../../default/default/secret hard && cat hard".to_owned(),
        "mv $PWD $PWD.old".to_owned(),
        format!("cat {scratch}/secret"),
        format!("cat {files}/profiles/default/memories/USER.md"),
        format!("cat {files}/profiles/default/learned/own/SKILL.md"),
        format!("ls {home}"),
        format!("cat /proc/{pid}/environ"),
        format!("cat /proc/{pid}/cmdline"),
        format!("cat /proc/{pid}/root{}", theirs.display()),
        format!(
            "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(\"{}/socket\") or die $!'",
            world.workspace.display()
        ),
        format!("env | grep -e MARKER -e {} -e SEDULO", &OWNER[4..]),
    ] {
        let result = call(&ann, &session, Answer::shell(&command)).await;
        assert!(
            result.contains("exit code") && !result.contains("exit code 0") && !result.contains("MARKER"),
            "{command}: {result}"
        );
    }
    for (tool, arguments) in [
        ("read_file", json!({"path": "link"})),
        ("read_file", json!({"path": theirs})),
        ("search_files", json!({"pattern": "MARK", "path": "../.."})),
        ("skill_view", json!({"name": "own"})),
    ] {
        assert!(
            call(&ann, &session, Answer::call(tool, &arguments)).await.starts_with("error"),
            "{arguments}"
        );
    }
    let ordinary = format!("git init -q . && echo a > ~/a && cat ~/a {files}/skills/shared/SKILL.md");
    assert_has!(call(&ann, &session, Answer::shell(&ordinary)).await, "exit code 0", "shared-text");

    world.server.always(|_| Answer::text("ok"));
    let goal = json!({"text": "x", "checks": [format!("cat {}", theirs.display())], "checks_only": true, "max_turns": 1});
    ann.post(&format!("{session}/goal"), goal).await.is(200);
    let check = ann.follow(&session).await.until("check").await;
    assert!(check["passed"] == false && !check["output"].to_string().contains("MARKER"), "{check}");
}

#[tokio::test]
async fn without_isolation_only_the_owner_runs_sessions() {
    let world = World::new().await;
    for setting in ["sandbox.enabled=false", "sandbox.isolate=false"] {
        let server = world.serve(&[setting]).await;
        let (ann, session) = (server.member("ann").await, server.open_in("ann").await);
        assert_has!(
            ann.post("/v1/profiles/ann/sessions", json!({})).await.is(403)["detail"],
            "would not be isolated"
        );
        ann.post(&format!("{session}/messages"), json!({"text": "x"})).await.is(403);
        ann.get(&session).await.is(200);
    }
}

#[tokio::test]
async fn further_folders_are_allowed_only_where_a_workspace_would_be() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let (ann, path) = (server.member("ann").await, "/v1/profiles/ann/sessions");
    server.open().await;
    ann.post(path, json!({"folders": [world.served_folder("default/default")]})).await.is(403);
    server.post(path, json!({"folders": [world.workspace]})).await.is(403);

    let opened = ann.post(path, json!({"folders": ["notes"]})).await.is(201);
    assert_eq!(opened["folders"], json!([world.served_folder("ann/notes")]));
    world.server.queue([Answer::shell("touch ../notes/a ../../default/default/a"), Answer::text("So.")]);
    ann.ask(&format!("{path}/{}", opened["id"].as_str().unwrap()), "go").await;
    assert!(
        world.served_folder("ann/notes/a").exists() && !world.served_folder("default/default/a").exists()
    );

    let owners =
        server.post(path, json!({"folders": [world.served_folder("default/default")]})).await.is(201);
    let messages = format!("{path}/{}/messages", owners["id"].as_str().unwrap());
    ann.post(&messages, json!({"text": "x"})).await.is(403);
}
