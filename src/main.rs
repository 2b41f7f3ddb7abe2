//! The `sedulo` command. It uses only the library's public API.

mod cli;
mod load;

fn main() -> std::process::ExitCode {
    cli::main()
}
