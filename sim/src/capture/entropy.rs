//! Random bytes for a test's own code, which must draw the same ones when its child repeats it.
//!
//! Otherwise a loop over a `HashMap`, or a case of proptest's, would differ there, and the runs would
//! test another input than the test believes. So each thread has a stream of ChaCha20, under a key
//! that Linux gave the test's process.

use crate::search::random::mix_text;
use crate::threads::lineage;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use rustc_hash::FxHashSet;
use std::cell::{OnceCell, RefCell};
use std::sync::{Mutex, OnceLock};

pub(crate) type Key = [u8; 32];

/// With the process that may use it. A fork must not repeat its parent's bytes.
static KEY: OnceLock<(u32, Key)> = OnceLock::new();

thread_local! {
    static STREAM: OnceCell<Option<RefCell<ChaCha20Rng>>> = const { OnceCell::new() };
}

/// A child gives its test's key.
pub(crate) fn begin(inherited: Option<Key>) {
    let fresh = || {
        let mut key = Key::default();
        let filled = rustix::rand::getrandom(&mut key, rustix::rand::GetRandomFlags::NONBLOCK);
        (filled == Ok(key.len())).then_some(key)
    };
    _ = inherited.or_else(fresh).map(|key| KEY.set((std::process::id(), key)));
}

pub(crate) fn key() -> Option<Key> {
    KEY.get().map(|(_, key)| *key)
}

/// `None` if another thread has had this one's name. No two may share a stream.
fn open_stream(key: Key) -> Option<ChaCha20Rng> {
    static TAKEN: Mutex<Option<FxHashSet<u64>>> = Mutex::new(None);
    let number = mix_text(0, &lineage::with(|own| own.name())?);
    TAKEN.lock().ok()?.get_or_insert_default().insert(number).then(|| {
        let mut stream = ChaCha20Rng::from_seed(key);
        stream.set_stream(number);
        stream
    })
}

/// Returns false if the caller is not the test's own code, and so must ask Linux.
pub(super) fn fill(bytes: &mut [u8]) -> bool {
    let key = KEY.get().filter(|(process, _)| *process == std::process::id());
    let is_tests = !lineage::is_in_harness() && lineage::native_run().is_none();
    let Some((_, key)) = key.filter(|_| is_tests) else { return false };
    STREAM.with(|stream| {
        let stream = stream.get_or_init(|| open_stream(*key).map(RefCell::new)).as_ref();
        stream.and_then(|it| it.try_borrow_mut().ok()).map(|mut it| it.fill_bytes(bytes)).is_some()
    })
}
