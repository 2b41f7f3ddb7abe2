//! Tests `sedulo storage copy`.

use serde_json::{Value, json};

use crate::support::postgres::new_database;
use crate::support::{Answer, Ran, World, assert_has, remember, skill_text, tree};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_home_goes_to_postgres_and_back_whole_and_works_in_each() {
    let (world, database) = (World::on(None).await, new_database());
    world.put("skills/tool/SKILL.md", skill_text("tool", "Greets.", "Run skills/tool/run.sh"));
    world.put("skills/tool/logo.bin", [0, 255, 1]);
    let patch =
        json!({"action": "patch", "name": "tool", "old_string": "Greets.", "new_string": "Greets all."});
    let reads = (0..70).map(|offset| Answer::call("skills_list", json!({"offset": offset})));
    world.server.queue(
        [Answer::call("skill_manage", patch), Answer::call("memory", remember("Likes tea."))]
            .into_iter()
            .chain(reads)
            .chain([Answer::text("A zebra.")]),
    );
    let mut goal =
        world.command(&["goal", "x", "--check", "test -e a", "--no-judge", "--max-turns", "1", "--json"]);
    let id = Ran::of(goal.env("SEDULO_LEARNING__ENABLED", "false")).await.exited(3).session();
    world.run(&["memory", "instructions", "--set", "Be brief."]).await.exited(0);
    world.run(&["tokens", "create"]).await.exited(0);

    let back = world.root.join("back");
    let places = [
        ("SEDULO_HOME", world.home.to_str().unwrap()),
        ("SEDULO_STORAGE__URL", &database),
        ("SEDULO_HOME", back.to_str().unwrap()),
    ];
    let run = async |place: usize, args: &[&str]| {
        Ran::of(
            world
                .command(args)
                .arg("--json")
                .env("SEDULO_LEARNING__ENABLED", "false")
                .env(places[place].0, places[place].1),
        )
        .await
    };
    let there = run(0, &["storage", "copy", "--to", &database]).await.exited(0).json();
    assert_eq!(run(1, &["storage", "copy", "--to", back.to_str().unwrap()]).await.exited(0).json(), there);
    for (from, to) in [(0, 1), (1, 2), (0, 0), (1, 1)] {
        assert_has!(
            run(from, &["storage", "copy", "--to", places[to].1]).await.exited(2).err,
            "already holds"
        );
    }
    assert_eq!(tree(&back.join("skills")), tree(&world.home.join("skills")));
    assert_has!(
        std::fs::read_to_string(back.join("profiles/default/learned/tool/SKILL.md")).unwrap(),
        "/back/profiles/default/learned/tool/run.sh"
    );

    for args in [
        &["sessions", "list"][..],
        &["sessions", "show", &id],
        &["sessions", "search", "zebra"],
        &["memory", "list"],
        &["memory", "instructions"],
        &["changes", "list"],
        &["tokens", "list"],
    ] {
        let original: Value = run(0, args).await.exited(0).json();
        assert_ne!(original, json!([]));
        for place in [1, 2] {
            assert_eq!(run(place, args).await.exited(0).json(), original, "{args:?}");
        }
    }
    world.write("a", "");
    world.server.always(|_| Answer::text("Done."));
    for place in [1, 2] {
        run(place, &["goal", "--resume", &id]).await.exited(0);
        run(place, &["ask", "a new one"]).await.exited(0);
        run(place, &["changes", "undo", "1"]).await.exited(0);
        assert_eq!(run(place, &["skills", "list"]).await.json()[0]["origin"], "installed");
    }
}
