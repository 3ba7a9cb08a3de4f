//! The libc functions that a simulation replaces. Only argument handling is here.
//!
//! Each has the contract of the function that it replaces, and its callers are that function's
//! callers, so every pointer is valid as libc would require. The SAFETY comments call this
//! "the contract". None of them may unwind.

#![expect(unsafe_code, reason = "defines and calls C functions")]

use super::{INSTEAD_OF_ABORT, ON, Word, effects, word};
use libc::{c_char, c_int, c_long, c_uint, c_void, clockid_t, pthread_t, timespec};
use std::hint::black_box;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::time::Duration;
use std::{mem, ptr, slice};

/// Calls libc's own function of this name.
macro_rules! real {
    ($name:ident($($argument:expr),*) as $type:ty) => {{
        static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
        let address = lookup(&ADDRESS, concat!(stringify!($name), "\0"));
        // SAFETY: the type is libc's for this name, and the arguments meet the contract.
        unsafe { mem::transmute::<*mut c_void, $type>(address)($($argument),*) }
    }};
}

fn lookup(cache: &AtomicPtr<c_void>, name: &str) -> *mut c_void {
    let mut address = cache.load(Ordering::Relaxed);
    if address.is_null() {
        // SAFETY: `name` ends in a NUL.
        address = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) };
        if address.is_null() {
            std::process::abort();
        }
        cache.store(address, Ordering::Relaxed);
    }
    address
}

/// A reference from Rust code, without which the linker may leave these definitions out.
pub(super) fn keep_linked() {
    black_box([
        getrandom as *const (),
        clock_gettime as _,
        nanosleep as _,
        clock_nanosleep as _,
        sched_yield as _,
        syscall as _,
        pthread_create as _,
        pthread_join as _,
        socket as _,
        getaddrinfo as _,
        abort as _,
    ]);
}

fn fail<T: From<i8>>(error: c_int) -> T {
    // SAFETY: libc gives each thread a valid errno.
    unsafe { *libc::__errno_location() = error };
    T::from(-1)
}

fn duration(time: &timespec) -> Duration {
    Duration::new(time.tv_sec.max(0) as u64, time.tv_nsec.clamp(0, 999_999_999) as u32)
}

fn to_timespec(time: Duration) -> timespec {
    timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos() as _ }
}

/// What a clock reads when a run begins. CPU-time clocks are not captured.
fn origin(clock: clockid_t) -> Option<Duration> {
    match clock {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE => Some(effects::WALL_ORIGIN),
        libc::CLOCK_MONOTONIC
        | libc::CLOCK_MONOTONIC_COARSE
        | libc::CLOCK_MONOTONIC_RAW
        | libc::CLOCK_BOOTTIME => Some(effects::MONOTONIC_ORIGIN),
        _ => None,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut c_void, length: usize, flags: c_uint) -> isize {
    if !ON.get() || length == 0 {
        return real!(getrandom(buffer, length, flags) as unsafe extern "C" fn(_, _, _) -> isize);
    }
    // SAFETY: by the contract `length` bytes can be written; zeroing them makes them a valid slice.
    effects::fill_random(unsafe {
        buffer.write_bytes(0, length);
        slice::from_raw_parts_mut(buffer.cast(), length)
    });
    length as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
    let Some(origin) = origin(clock).filter(|_| ON.get()) else {
        return real!(clock_gettime(clock, time) as unsafe extern "C" fn(_, _) -> c_int);
    };
    // SAFETY: the contract.
    unsafe { time.write(to_timespec(effects::read_clock(origin))) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nanosleep(length: *const timespec, left: *mut timespec) -> c_int {
    if !ON.get() {
        return real!(nanosleep(length, left) as unsafe extern "C" fn(_, _) -> c_int);
    }
    // SAFETY: the contract.
    effects::sleep(duration(unsafe { &*length }));
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_nanosleep(
    clock: clockid_t,
    flags: c_int,
    time: *const timespec,
    left: *mut timespec,
) -> c_int {
    let Some(origin) = origin(clock).filter(|_| ON.get()) else {
        return real!(
            clock_nanosleep(clock, flags, time, left) as unsafe extern "C" fn(_, _, _, _) -> c_int
        );
    };
    // SAFETY: the contract.
    let time = duration(unsafe { &*time });
    let is_absolute = flags & libc::TIMER_ABSTIME != 0;
    effects::sleep(if is_absolute { time.saturating_sub(origin + effects::now()) } else { time });
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sched_yield() -> c_int {
    if !ON.get() {
        return real!(sched_yield() as unsafe extern "C" fn() -> c_int);
    }
    effects::yield_now();
    0
}

fn real_syscall(number: c_long, [a, b, c, d, e, f]: [usize; 6]) -> c_long {
    real!(syscall(number, a, b, c, d, e, f) as unsafe extern "C" fn(c_long, ...) -> c_long)
}

/// libc declares this variadic. On Linux, integer arguments are passed the same either way.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    if number == libc::SYS_futex && is_wake(b as c_int) {
        word::count_wake(a);
    }
    match number {
        libc::SYS_futex if ON.get() => futex([a, b, c, d, e, f]),
        // SAFETY: the system call has the contract of the function.
        libc::SYS_getrandom if ON.get() => unsafe { getrandom(a as _, b, c as _) as c_long },
        _ => real_syscall(number, [a, b, c, d, e, f]),
    }
}

fn read_word(address: usize) -> u32 {
    // SAFETY: a `Word` is read only while a futex call on it is in progress; see the contract.
    unsafe { AtomicU32::from_ptr(address as *mut u32) }.load(Ordering::SeqCst)
}

fn command(operation: c_int) -> c_int {
    operation & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME)
}

fn is_wake(operation: c_int) -> bool {
    matches!(command(operation), libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET)
}

fn futex(arguments: [usize; 6]) -> c_long {
    let [address, operation, value, timeout, ..] = arguments;
    let (operation, value) = (operation as c_int, value as u32);
    let command = command(operation);
    match command {
        _ if is_wake(operation) => {
            // Threads outside the simulation may wait on the same word.
            effects::futex_wake(address, value as usize) as c_long
                + real_syscall(libc::SYS_futex, arguments).max(0)
        }
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if effects::may_block() => {
            // SAFETY: the contract; for these commands the argument is null or a timespec.
            let time = unsafe { (timeout as *const timespec).as_ref() }.map(duration);
            let limit = time.map(|time| match (command, operation & libc::FUTEX_CLOCK_REALTIME) {
                (libc::FUTEX_WAIT, _) => time,
                (_, 0) => time.saturating_sub(effects::MONOTONIC_ORIGIN + effects::now()),
                _ => time.saturating_sub(effects::WALL_ORIGIN + effects::now()),
            });
            let wait_for_real = |patience| {
                let patience = to_timespec(patience);
                let wait = (libc::FUTEX_WAIT | operation & libc::FUTEX_PRIVATE_FLAG) as usize;
                let patience = ptr::from_ref(&patience) as usize;
                real_syscall(libc::SYS_futex, [address, wait, value as usize, patience, 0, 0]) == 0
            };
            let word = Word::new(address, value, read_word);
            if effects::futex_wait(word, limit, wait_for_real) { 0 } else { fail(libc::ETIMEDOUT) }
        }
        _ => real_syscall(libc::SYS_futex, arguments),
    }
}

type Start = extern "C" fn(*mut c_void) -> *mut c_void;

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const libc::pthread_attr_t,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    type Adopted = (effects::Guest, Start, *mut c_void);
    extern "C" fn start_adopted(adopted: *mut c_void) -> *mut c_void {
        // SAFETY: it is the box made below, which only this thread is given.
        let (guest, start, argument) = *unsafe { Box::from_raw(adopted.cast::<Adopted>()) };
        guest.live(|| start(argument))
    }
    let create = |start: Start, argument: *mut c_void| {
        real!(pthread_create(thread, attributes, start, argument)
            as unsafe extern "C" fn(_, _, _, _) -> c_int)
    };

    let Some(guest) = ON.get().then(effects::Guest::invite).flatten() else {
        return create(start, argument);
    };
    let adopted = Box::into_raw(Box::<Adopted>::new((guest.clone(), start, argument)));
    let error = create(start_adopted, adopted.cast());
    if error == 0 {
        // SAFETY: a successful call has written the handle.
        guest.admit(unsafe { *thread } as usize);
    } else {
        // SAFETY: no thread was given the box.
        drop(unsafe { Box::from_raw(adopted) });
    }
    error
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_join(thread: pthread_t, result: *mut *mut c_void) -> c_int {
    if ON.get() && !effects::join(thread as usize) {
        return libc::EDEADLK;
    }
    real!(pthread_join(thread, result) as unsafe extern "C" fn(_, _) -> c_int)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int {
    if ON.get() && matches!(domain, libc::AF_INET | libc::AF_INET6) {
        effects::refuse_network("opened a real socket");
        return fail(libc::EPERM);
    }
    real!(socket(domain, kind, protocol) as unsafe extern "C" fn(_, _, _) -> c_int)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getaddrinfo(
    host: *const c_char,
    service: *const c_char,
    hints: *const libc::addrinfo,
    found: *mut *mut libc::addrinfo,
) -> c_int {
    if ON.get() {
        effects::refuse_network("looked up a real host name");
        return libc::EAI_FAIL;
    }
    real!(getaddrinfo(host, service, hints, found) as unsafe extern "C" fn(_, _, _, _) -> c_int)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn abort() -> ! {
    if let Some(end) = INSTEAD_OF_ABORT.take() {
        end();
    }
    real!(abort() as unsafe extern "C" fn() -> !)
}
