//! The example of `Tool` in the API reference, inside the `main` that rustdoc adds.

fn main() {
    use sedulo::{Tool, ToolContext, ToolError};

    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Args {
        /// The text to measure.
        text: String,
    }

    struct CountWords;

    impl Tool for CountWords {
        const NAME: &str = "count_words";
        const DESCRIPTION: &str = "Count the words in a text.";
        const READ_ONLY: bool = true;
        type Args = Args;
        type Output = usize;

        async fn call(&self, args: Args, _: &ToolContext) -> Result<usize, ToolError> {
            Ok(args.text.split_whitespace().count())
        }
    }
}
