//! libc's functions for threads and for the destructors of their thread-locals.

#![expect(unsafe_code, reason = "defines and calls C functions")]

use super::calls::inside;
use super::symbols::libc_own;
use crate::os::pthreads::Joined;
use crate::os::{World, here};
use crate::threads::destructors::{self, Destructor};
use crate::threads::{Engine, interposing, lineage};
use libc::{c_char, c_int, c_void, pthread_attr_t, pthread_t};
use reloop::platform::{Internal, ThreadBody};
use reloop_model::ThreadId;
use std::cell::Cell;
use std::ffi::CStr;
use std::sync::Arc;

type Start = extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// The handle of a "thread" that [`as_std_thread`] made.
const NO_THREAD: pthread_t = 1;

thread_local! {
    /// Set from when [`as_std_thread`] asks std for a thread until its body begins.
    static IS_BECOMING_STD_THREAD: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn all() -> [*const (); 8] {
    [
        pthread_create as _,
        pthread_join as _,
        pthread_detach as _,
        pthread_exit as _,
        pthread_setname_np as _,
        pthread_getattr_np as _,
        pthread_key_create as _,
        __cxa_thread_atexit_impl as _,
    ]
}

/// Runs `body` on the calling thread, which std then knows by `name`. Interposing must be on, and
/// std must not know the thread yet.
///
/// Only a thread that std starts can have a name. So we ask std for one, and when it calls
/// `pthread_create`, we run the start routine then and there.
pub(crate) fn as_std_thread(name: String, body: impl FnOnce()) {
    struct Staying<F>(F);
    // SAFETY: it is called on the thread that made it.
    unsafe impl<F> Send for Staying<F> {}

    // What std does round the body is no part of the program.
    let internal = Internal::begin();
    let body = Staying(|| internal.suspend(body));
    let run = move || {
        IS_BECOMING_STD_THREAD.set(false);
        let whole = body;
        whole.0();
    };
    assert!(interposing::is_on(), "with interposing off, this would start a real thread");
    IS_BECOMING_STD_THREAD.set(true);
    // With a size, std does not read the environment for one.
    let thread = std::thread::Builder::new().name(name).stack_size(0);
    // SAFETY: `run` has ended when this returns.
    _ = unsafe { thread.spawn_unchecked(run) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    handle: *mut pthread_t,
    attributes: *const pthread_attr_t,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    let create_for_real = |start: Start, argument: *mut c_void| {
        libc_own!(pthread_create(handle, attributes, start, argument)
            as unsafe extern "C" fn(_, _, _, _) -> c_int)
    };
    if !interposing::is_on() {
        return start_with_lineage(start, argument, create_for_real);
    }
    if IS_BECOMING_STD_THREAD.get() {
        // SAFETY: invariant 1.
        unsafe { handle.write(NO_THREAD) };
        start(argument);
        return 0;
    }
    let created = inside(|world| {
        let (id, address) = (world.register_pthread()?, argument as usize);
        let body: ThreadBody = Box::new(move || {
            let exit_value = start(address as *mut c_void) as usize;
            here::with(|world| world.set_exit_value(exit_value));
        });
        // SAFETY: invariant 1. Where libc makes the thread, it has written the handle.
        unsafe {
            if world.setting.engine == Engine::Kernel {
                let mut size = 0;
                if !attributes.is_null() {
                    libc::pthread_attr_getstacksize(attributes, &mut size);
                }
                handle.write(world.begin_coroutine(id, size, body)? as pthread_t);
            } else {
                start_os_thread(world, id, body, create_for_real)?;
                world.begin_os_thread(id, handle.read() as usize);
            }
        }
        world.let_pthread_start();
        Ok(())
    });
    created.map_or_else(|| create_for_real(start, argument), |created| created.err().unwrap_or(0))
}

/// Starts a real thread of the test's, and tells it where it comes from.
fn start_with_lineage(
    start: Start,
    argument: *mut c_void,
    create: impl FnOnce(Start, *mut c_void) -> c_int,
) -> c_int {
    type Thread = (lineage::Lineage, Start, *mut c_void);
    extern "C-unwind" fn begin(thread: *mut c_void) -> *mut c_void {
        // SAFETY: it is the box made below, which only this thread is given.
        let (lineage, start, argument) = *unsafe { Box::from_raw(thread.cast::<Thread>()) };
        lineage.adopt();
        #[cfg(kernel)]
        super::set_up::enter();
        start(argument)
    }
    // The threads that a sealed process starts must leave their thread-locals untouched.
    #[cfg(kernel)]
    if super::heap::is_sealed() {
        return create(start, argument);
    }
    let lineage = lineage::of_next_child().unwrap_or_default();
    let thread = Box::into_raw(Box::<Thread>::new((lineage, start, argument)));
    let error = create(begin, thread.cast());
    if error != 0 {
        // SAFETY: no thread was given the box.
        drop(unsafe { Box::from_raw(thread) });
    }
    error
}

fn start_os_thread(
    world: &Arc<World>,
    id: ThreadId,
    body: ThreadBody,
    create: impl FnOnce(Start, *mut c_void) -> c_int,
) -> Result<(), c_int> {
    type Thread = (Arc<World>, ThreadId, ThreadBody);
    extern "C-unwind" fn live(thread: *mut c_void) -> *mut c_void {
        // SAFETY: it is the box made below, which only this thread is given.
        let (world, id, body) = *unsafe { Box::from_raw(thread.cast::<Thread>()) };
        world.live_on_os_thread(id, body);
        world.exit_value(id) as *mut c_void
    }
    let thread = Box::into_raw(Box::<Thread>::new((world.clone(), id, body)));
    match create(live, thread.cast()) {
        0 => Ok(()),
        error => {
            // SAFETY: no thread was given the box.
            drop(unsafe { Box::from_raw(thread) });
            Err(error)
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_join(thread: pthread_t, result: *mut usize) -> c_int {
    match interposing::is_on()
        .then(|| inside(|world| world.join_pthread(thread as usize)))
        .flatten()
    {
        Some(Joined::Ended { exit_value }) => {
            if !result.is_null() {
                // SAFETY: invariant 1.
                unsafe { result.write(exit_value) };
            }
            0
        }
        Some(Joined::Never) => libc::EDEADLK,
        Some(Joined::ForReal) | None => {
            let _interposing = interposing::off();
            libc_own!(pthread_join(thread, result) as unsafe extern "C" fn(_, _) -> c_int)
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_detach(thread: pthread_t) -> c_int {
    let is_coroutine = || inside(|world| world.detach_pthread(thread as usize)) == Some(true);
    if thread == NO_THREAD || (interposing::is_on() && is_coroutine()) {
        return 0;
    }
    libc_own!(pthread_detach(thread) as unsafe extern "C" fn(_) -> c_int)
}

/// libc would unwind to where the thread began, which a simulated one never did.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn pthread_exit(value: usize) -> ! {
    if interposing::is_on() {
        destructors::run_down_to(0);
        destructors::run_keyed();
        inside(|world| {
            world.set_exit_value(value);
            world.abandon_thread()
        });
    }
    libc_own!(pthread_exit(value) as unsafe extern "C-unwind" fn(_) -> !)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_setname_np(thread: pthread_t, name: *const c_char) -> c_int {
    if !interposing::is_on() {
        return libc_own!(pthread_setname_np(thread, name) as unsafe extern "C" fn(_, _) -> c_int);
    }
    // SAFETY: invariant 1.
    let (own, name) = unsafe { (libc::pthread_self(), CStr::from_ptr(name)) };
    if thread == own && !IS_BECOMING_STD_THREAD.get() {
        inside(|world| world.name_own_thread(&name.to_string_lossy()));
    }
    0
}

/// libc would describe the stack of the thread that once owned a coroutine's thread-locals.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_getattr_np(thread: pthread_t, answer: *mut pthread_attr_t) -> c_int {
    const GUARD: usize = 4_096;
    // With an answer, std would enter the thread in a table that all runs of the process share.
    if IS_BECOMING_STD_THREAD.get() {
        return libc::ENOSYS;
    }
    // SAFETY: invariant 1.
    unsafe {
        let is_own = interposing::is_on() && thread == libc::pthread_self();
        if let Some(stack) = is_own.then(|| inside(|world| world.own_stack())).flatten().flatten() {
            libc::pthread_attr_init(answer);
            let start = (stack.start + GUARD) as *mut c_void;
            return libc::pthread_attr_setstack(answer, start, stack.len() - GUARD);
        }
    }
    let _interposing = interposing::off();
    libc_own!(pthread_getattr_np(thread, answer) as unsafe extern "C" fn(_, _) -> c_int)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_key_create(
    key: *mut libc::pthread_key_t,
    destructor: Option<Destructor>,
) -> c_int {
    let error =
        libc_own!(pthread_key_create(key, destructor) as unsafe extern "C" fn(_, _) -> c_int);
    if error == 0 {
        // SAFETY: this is `pthread_key_create`, and it has written the key.
        unsafe { destructors::note_key(key.read(), destructor) };
    }
    error
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cxa_thread_atexit_impl(
    destructor: Destructor,
    object: *mut c_void,
    library: *mut c_void,
) -> c_int {
    if destructors::are_ours() {
        // SAFETY: invariant 1.
        unsafe { destructors::register(destructor, object) };
        return 0;
    }
    let _interposing = interposing::off();
    libc_own!(__cxa_thread_atexit_impl(destructor, object, library)
        as unsafe extern "C" fn(_, _, _) -> c_int)
}
