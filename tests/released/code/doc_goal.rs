//! The example of `Goal` in the API reference, inside the `main` that rustdoc adds.

fn main() {
    use sedulo::{Budget, Goal};

    let goal = Goal::new("make the tests pass")
        .check("pytest -q")
        .protect("tests/**")
        .budget(Budget::new().turns(10));
}
