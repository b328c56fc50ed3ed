//! Compiles `injection/` for the library to embed, since `cargo install` installs no shared library.

use std::env;
use std::error::Error;
use std::path::Path;
use std::process::Command;

fn compile(source: &str, crate_type: &str, output: &str) -> Result<(), Box<dyn Error>> {
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc
        .args([source, "--edition=2024", "--crate-type", crate_type])
        .args(["--target", &env::var("TARGET")?])
        .args(["-Copt-level=2", "-Cstrip=symbols", "-o"])
        .arg(Path::new(&env::var("OUT_DIR")?).join(output));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    if !rustc.status()?.success() {
        return Err(format!("{source} does not compile").into());
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=injection");
    compile("injection/lib.rs", "cdylib", "injection.so")?;
    compile("injection/survey.rs", "bin", "survey")
}
