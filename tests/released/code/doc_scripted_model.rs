//! The example of `ScriptedModel` in the API reference, inside the `main` that rustdoc adds.

fn main() {
    use sedulo::{Reply, testing::ScriptedModel};

    let model = ScriptedModel::new()
        .then(Reply::call("write_file", r#"{"path": "hello.txt", "content": "hi"}"#))
        .then(Reply::text("Written."))
        .then_judge(Reply::text(r#"{"verdict": "done", "reason": "The file was written."}"#));
}
