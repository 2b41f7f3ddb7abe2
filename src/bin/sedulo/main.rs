//! The `sedulo` command. It uses only the library's public API.

mod cli;
mod load;
#[cfg(feature = "server")]
mod server;

fn main() -> std::process::ExitCode {
    cli::main()
}
