//! Tests images that the user attaches or that `read_file` reads.

use base64::Engine;
use sedulo::{Goal, Image};
use serde_json::json;

use crate::support::{Answer, Api, Ran, Say, World, assert_has, soon, warnings};

/// Makes the header of an 800 by 600 PNG, followed by `filler` bytes that cannot be mistaken for text.
pub fn png(filler: usize) -> Vec<u8> {
    let head = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x03\x20\0\0\x02\x58\x08\x02\0\0\0".iter().copied();
    head.chain(b"\xfe\x01pixel".iter().copied().cycle().take(filler)).collect()
}

pub fn encoded(bytes: &[u8]) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

fn picture(filler: usize) -> Image {
    Image::new("shot.png", png(filler)).unwrap()
}

#[tokio::test]
async fn pictures_reach_the_model_in_every_format_and_again_after_a_restart() {
    for api in Api::ALL {
        let world = World::new().await;
        let (given, read) = (png(100), b"GIF89a\x02\0\x03\0\x80\0\0 and more".to_vec());
        world.write("given.png", &given);
        world.write("found.dat", &read);
        world.play([Say::read("found.dat")]);
        let run = async |args: &[&str]| {
            Ran::of(world.command(args).env("SEDULO_MODEL__API", api.word())).await.exited(0)
        };
        let ran = run(&["goal", "look", "--image", "given.png", "--json"]).await;
        assert!(!ran.out.contains(&encoded(&given)));
        std::fs::remove_file(world.workspace.join("given.png")).unwrap();
        world.write("found.dat", "changed");
        world.write("later.png", png(200));
        run(&["ask", "and this", "--image", "later.png", "--session", &ran.session()]).await;

        let last = world.server.seen("main").pop().unwrap();
        assert_eq!(
            [given, read, png(200)].map(|bytes| last.body.matches(&format!("{}\"", encoded(&bytes))).count()),
            [1; 3],
            "{api:?}"
        );
        assert_has!(last.body, "image/png", "image/gif");
        assert_eq!(world.refusals(), [""; 0], "{api:?}");
        assert_has!(run(&["sessions", "show", &ran.session()]).await.out, "given.png (image/png, 800x600)");
    }
}

#[tokio::test]
async fn in_chat_the_pictures_of_several_calls_follow_the_last_result() {
    let world = World::new().await;
    world.write("a.png", png(1));
    world.write("b", "text");
    let call = |index: usize, path| json!({"index": index, "id": path, "function": {"name": "read_file", "arguments": json!({"path": path}).to_string()}});
    world.play([Say::Raw(
        Answer::unfinished([json!({"tool_calls": [call(0, "a.png"), call(1, "b")]})]).finish("tool_calls"),
    )]);
    soon(world.session().await.ask("look")).await.unwrap();
    assert_eq!(world.refusals(), [""; 0]);
    assert_has!(
        world.server.seen("main")[1].messages().last().unwrap()["content"][0]["image_url"]["url"],
        &encoded(&png(1))
    );
}

#[tokio::test]
async fn a_picture_is_stored_once_counts_by_its_area_and_goes_with_its_session() {
    let (world, size) = (World::on(None).await, 2 << 20);
    world.write("big.png", png(size));
    world.play([Say::read("big.png"), Say::read("./big.png")]);
    let runtime = world.builder().set("model.context_length", 16_000).build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    soon(session.send_with_images("look", [picture(size)]).await.unwrap()).await.unwrap();
    assert_eq!(
        world.server.seen("main")[2].body.matches("data:image/png").count(),
        3,
        "nothing was compacted"
    );
    assert!(session.usage().await.unwrap().context_tokens < 8000);
    runtime.shutdown(std::time::Duration::from_secs(30)).await.unwrap();

    let database = || std::fs::read(world.home.join("state.db")).unwrap();
    assert!((size..size * 2).contains(&database().len()));
    world.run(&["sessions", "delete", session.id().as_str()]).await.exited(0);
    assert_eq!(memchr::memmem::find(&database(), b"pixel\xfe\x01pixel"), None);
}

#[tokio::test]
async fn a_picture_that_waited_in_the_queue_through_a_restart_is_sent() {
    let world = World::new().await;
    let session = world.session().await;
    drop(session.send("first").await.unwrap());
    let _held = world.server.next("main").await;
    drop(session.send_with_images("look", [picture(10)]).await.unwrap());
    session.close().await.unwrap();

    world.play([]);
    let session = world.builder().build().await.unwrap().resume_session(session.id()).await.unwrap();
    soon(session.ask("well?")).await.unwrap();
    assert_has!(world.server.seen("main")[1].body, &encoded(&png(10)));
    assert_eq!(world.refusals(), [""; 0]);
}

#[tokio::test]
async fn a_model_that_cannot_see_gets_a_note_and_the_user_a_warning() {
    let refusals = [
        Answer::error(
            500,
            "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj",
        ),
        Answer::error(400, "Invalid content type. image_url is only supported by certain models."),
        Answer::error(404, "No endpoints found that support image input"),
        Answer::error(400, "messages[1].content must be a string"),
    ];
    for refusal in refusals.into_iter().map(Some).chain([None]) {
        let (world, requests) = (World::new().await, if refusal.is_some() { 3 } else { 2 });
        if refusal.is_none() {
            world.server.page(
                "/props?model=default",
                json!({"default_generation_settings": {"n_ctx": 20_000}, "modalities": {"vision": false}}),
            );
        }
        world.server.always(move |seen| {
            refusal.clone().filter(|_| seen.body.contains("image_url")).unwrap_or(Answer::text("Hi."))
        });
        let session = world.session().await;
        let mut events = session.events();
        for _ in 0..2 {
            assert_eq!(
                soon(session.send_with_images("look", [picture(1)]).await.unwrap()).await.unwrap().text,
                "Hi."
            );
        }
        let seen = world.server.seen("main");
        assert_eq!(seen.len(), requests);
        assert_has!(seen[requests - 1].last_text(), "look", "shot.png", "cannot see images");
        assert_has!(warnings(&mut events).concat(), "cannot see images");
    }
}

#[tokio::test]
async fn one_picture_that_the_server_refuses_does_not_spoil_the_session() {
    let world = World::new().await;
    world.write("bad.png", png(1));
    let mut script = [Say::read("bad.png")].into_iter();
    world.server.always(move |seen| match seen.body.contains(&format!("{}\"", encoded(&png(1)))) {
        true => Answer::error(400, "messages.2.content.0: Could not process image"),
        false => Api::respond(seen, || script.next().unwrap_or(Say::text("Done."))),
    });
    let session = world.open(world.speaking(Api::Messages)).await;
    assert_eq!(soon(session.ask("look")).await.unwrap().text, "Done.");
    soon(session.run_goal(Goal::new("look again").image(picture(9)).check("true").without_judge()))
        .await
        .unwrap();
    assert_has!(world.server.seen("main").pop().unwrap().body, "server refused it", &encoded(&png(9)));
    assert_eq!(world.refusals(), [""; 0]);
}

#[tokio::test]
async fn a_file_that_is_no_usable_picture_is_refused_before_any_session_opens() {
    let world = World::new().await;
    world.write("text.png", "GIF8 is not a picture");
    world.write("cut.png", &png(0)[..14]);
    world.write("huge.png", png(Image::MAX_BYTES));
    for (file, cause) in [
        ("text.png", "not a PNG"),
        ("cut.png", "damaged"),
        ("huge.png", "10 MiB"),
        ("none.png", "cannot read"),
    ] {
        assert_has!(world.run(&["ask", "hi", "--image", file]).await.exited(2).err, file, cause);
    }
    assert_eq!(world.run(&["sessions", "list", "--json"]).await.json(), json!([]));
}
