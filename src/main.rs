//! The `toolmux` command.

fn main() -> std::process::ExitCode {
    toolmux::cli::main()
}
