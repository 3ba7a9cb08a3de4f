//! Names the two things that a target may support, so that the source need not spell them out.

use std::env;

fn main() {
    let is = |name: &str, value: &str| env::var(name).is_ok_and(|found| found == value);
    let can_interpose = env::var_os("CARGO_FEATURE_CAPTURE").is_some()
        && is("CARGO_CFG_TARGET_OS", "linux")
        && is("CARGO_CFG_TARGET_ENV", "gnu")
        && is("CARGO_CFG_TARGET_POINTER_WIDTH", "64");
    println!("cargo::rustc-check-cfg=cfg(interposing, kernel)");
    println!("cargo::rerun-if-changed=build.rs");
    if can_interpose {
        println!("cargo::rustc-cfg=interposing");
    }
    if can_interpose && is("CARGO_CFG_TARGET_ARCH", "x86_64") {
        println!("cargo::rustc-cfg=kernel");
    }
}
