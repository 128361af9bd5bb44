//! Has the linker put the functions in `link-order.txt` side by side.
//!
//! Scattered, the third of the code that a daemon runs keeps nearly all of it in memory. A name
//! that no longer matches anything does no harm.

use std::{env, fs, io, path::Path, process::Command};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=link-order.txt");
    let variable = |name| env::var(name).unwrap_or_default();
    // Not every linker reads such a script.
    let has_usual_linker = variable("TARGET") == "x86_64-unknown-linux-gnu"
        && variable("HOST") == variable("TARGET")
        && variable("RUSTC_LINKER").is_empty()
        && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if variable("PROFILE") != "release" || !has_usual_linker {
        return Ok(());
    }

    // Every process reads the relocations, which packed take 15 KB in place of 540.
    if glibc_minor().is_some_and(|minor| minor >= 36) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }

    let order = fs::read_to_string("link-order.txt")?;
    let mut script = String::from("SECTIONS { .text.used : {\n");
    for group in order.split("\n\n") {
        let names = group.lines().filter(|line| !line.starts_with('#'));
        let sections = names.map(|name| format!(".text.{name} .text.unlikely.{name}\n"));
        script += &format!("*({})\n", sections.collect::<String>());
    }
    let path = Path::new(&variable("OUT_DIR")).join("order.ld");
    fs::write(&path, script + "} } INSERT BEFORE .text;\n")?;
    println!("cargo::rustc-link-arg-bins=-T{}", path.display());
    Ok(())
}

fn glibc_minor() -> Option<u32> {
    let version = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    str::from_utf8(&version).ok()?.trim().strip_prefix("glibc 2.")?.parse().ok()
}
