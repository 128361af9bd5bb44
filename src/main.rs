//! The `toolmux` command.

/// A tool round makes hundreds of small allocations, on which the system's spends a tenth of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    toolmux::cli::main()
}
