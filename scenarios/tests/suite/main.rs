//! Tests written as a user would write them: with the public API of `reloop` and `reloop-sim` alone.
//!
//! They are one binary, since each binary costs a link.

mod cluster;
mod dispatch;
mod failures;
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
mod files;
mod histories;
mod http;
mod lab_commands;
mod layers;
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
mod linux;
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64", feature = "capture"))]
mod locks;
mod network;
mod oracle;
mod ordinary;
mod readme;
mod released;
mod replay;
mod runtime;
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
mod sealed;
mod search;
mod seats;
mod support;
mod terminal;
mod timelines;
mod variables;
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
mod verdicts;
