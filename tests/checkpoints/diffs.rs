//! Tests what a diff shows, and that git can apply it.

use sedulo::{Error, Goal, RewindTo};

use super::listed;
use crate::support::{Answer, World, soon};

#[tokio::test]
async fn git_applies_the_diff_of_every_kind_of_change_both_ways() {
    let world = World::new().await;
    world.sh(r#"seq 100 > lines; printf 'a\r\nb' > crlf; printf 'caf\xe9\n' > latin; head -c 300 /dev/urandom > binary
                echo x | tee gone mode becomes-link emptied 'with space' > $'q"\t\xff'; ln -s a link; touch was-empty"#);
    let (before, session) = (world.state(), world.session().await);
    let command = r#"sed -i '1d; 5s/$/!/; 12d; 50a new' lines; printf 101 >> lines; printf 'a\r\nc' > crlf
        printf '\xe9\n' >> latin; head -c 500 /dev/urandom | tee new-binary > binary; rm gone was-empty; chmod +x mode
        ln -sf lines becomes-link; ln -sfn b link; : > emptied; echo y | tee 'with space' q\"* > é; mkdir d; touch d/empty"#;
    world.write("../script", command);
    world.turn(&session, "bash ../script").await;
    let (after, diff) = (world.state(), session.diff(None).await.unwrap());
    assert_eq!(diff.files.len(), 15, "{:?}", listed(&diff.files));
    world.write("../patch", &diff.diff);
    session.rewind(RewindTo::Turn(0)).await.unwrap();
    assert_eq!(world.state(), before);
    world.sh("git apply ../patch");
    assert_eq!(world.state(), after);
    // Git itself cannot reverse a file's change into a link.
    world.sh("git apply -R --exclude becomes-link ../patch; rm becomes-link; echo x > becomes-link");
    assert_eq!(world.state(), before);
}

#[tokio::test]
async fn what_the_user_changes_between_turns_is_left_out() {
    let world = World::new().await;
    let session = world.session().await;
    world.turn(&session, "echo 1 | tee a passing").await;
    world.write("mine", "x");
    world.turn(&session, "echo 2 | tee a b; rm passing").await;
    world.write("b", "mine too");
    let whole = session.diff(None).await.unwrap();
    assert_eq!(listed(&whole.files), ["Added a", "Added b"]);
    assert!(!whole.diff.contains("mine"), "{}", whole.diff);
    assert_eq!(
        listed(&session.diff(Some(2)).await.unwrap().files),
        ["Modified a", "Added b", "Deleted passing"]
    );
    assert!(matches!(session.diff(Some(3)).await, Err(Error::InvalidInput(_))));
}

#[tokio::test]
async fn a_change_that_keeps_the_size_and_the_time_is_seen() {
    let world = World::new().await;
    world.sh("echo 0 > a; touch -d 2001-01-01 a");
    let session = world.session().await;
    for turn in 1..=3 {
        world.turn(&session, &format!("echo {turn} > a; touch -d 2001-01-01 a")).await;
        assert!(session.diff(Some(turn)).await.unwrap().diff.ends_with(&format!("+{turn}\n")));
    }
}

#[tokio::test]
async fn a_goal_cannot_hide_a_file_or_show_an_ignored_one() {
    let world = World::new().await;
    world.sh("echo .env > .gitignore; echo PORT=1 > .env");
    let session = world.session().await;
    world.server.queue([
        Answer::shell("echo cheat.py > .gitignore"),
        Answer::text("Soon."),
        Answer::shell("echo x > cheat.py; echo PORT=2 > .env"),
        Answer::text("Done."),
    ]);
    soon(session.run_goal(Goal::new("g").check("touch by-check; test -e cheat.py").without_judge()))
        .await
        .unwrap();
    assert_eq!(listed(&session.diff(None).await.unwrap().files), ["Modified .gitignore", "Added cheat.py"]);
    session.rewind(RewindTo::Turn(0)).await.unwrap();
    assert_eq!(world.sh("ls -A; cat .env"), ".env\n.gitignore\nPORT=1\n");
}
