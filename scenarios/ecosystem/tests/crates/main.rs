//! Correct programs on other people's crates. None may fail in any seed.

mod async_runtimes;
mod digests;
mod own_threads;
mod randomness;
mod shared_state;
