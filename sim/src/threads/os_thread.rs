//! The real threads that the simulator starts for itself.

#![allow(unsafe_code, reason = "starts a thread through libc")]

use std::io;
use std::time::Duration;

/// Starts a thread that nobody joins. `body` must not unwind.
///
/// A thread that std starts inherits the test runner's capture of `println!`, and hands it on. That
/// would collect the output of every seed, so where we capture output ourselves, libc starts it.
#[cfg(interposing)]
pub(crate) fn spawn(_name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    type Body = Box<dyn FnOnce() + Send>;
    extern "C" fn start(body: *mut libc::c_void) -> *mut libc::c_void {
        // SAFETY: it is the box made below, which only this thread is given.
        let body = unsafe { Box::from_raw(body.cast::<Body>()) };
        body();
        std::ptr::null_mut()
    }

    let _interposing = super::interposing::off();
    let body = Box::into_raw(Box::<Body>::new(Box::new(body)));
    let mut thread = 0;
    // SAFETY: `start` takes the box if the thread starts, and otherwise we take it back.
    unsafe {
        match libc::pthread_create(&mut thread, std::ptr::null(), start, body.cast()) {
            0 => libc::pthread_detach(thread),
            error => {
                drop(Box::from_raw(body));
                return Err(io::Error::from_raw_os_error(error));
            }
        };
    }
    Ok(())
}

/// Starts a thread that nobody joins. `body` must not unwind.
#[cfg(not(interposing))]
pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.replace('\0', " ")).spawn(body).map(drop)
}

pub(crate) fn sleep_for_ever() -> ! {
    super::interposing::set(false);
    loop {
        std::thread::sleep(Duration::MAX);
    }
}

/// The text of `error`, with the limit that is its likely cause, if one is set.
pub(crate) fn explain_refusal(error: &io::Error) -> String {
    let is_of_memory =
        matches!(error.kind(), io::ErrorKind::OutOfMemory | io::ErrorKind::WouldBlock);
    #[cfg(unix)]
    let limit = rustix::process::getrlimit(rustix::process::Resource::As).current;
    #[cfg(not(unix))]
    let limit = None::<u64>;
    match limit.filter(|_| is_of_memory) {
        Some(bytes) => format!("{error}; `ulimit -v` limits each process to {} KiB", bytes / 1_024),
        None => error.to_string(),
    }
}
