//! The libc functions that lead to the simulated system calls.
//!
//! Under the kernel they are shortcuts past the trap, and past the vDSO, which never traps. Under
//! the other engines they are the only way in.

#![expect(unsafe_code, reason = "defines and calls C functions")]

use super::arguments::Arguments;
use super::{calls, entropy};
use crate::os::clock::Clock;
use crate::os::{Answer, real};
use crate::threads::{self, interposing, lineage};
use libc::{c_int, c_long, c_uint, c_void, clockid_t, timespec};
use std::cell::Cell;
use std::ffi::CStr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// Calls libc's own function of this name. The arguments must meet its contract.
macro_rules! libc_own {
    ($name:ident($($argument:expr),*) as $type:ty) => {{
        use std::sync::atomic::AtomicPtr;
        static ADDRESS: AtomicPtr<libc::c_void> = AtomicPtr::new(std::ptr::null_mut());
        let name = concat!(stringify!($name), "\0").as_bytes();
        let address = $crate::capture::symbols::look_up(&ADDRESS, name);
        // SAFETY: the type is libc's for this name, and invariant 1 holds.
        unsafe { std::mem::transmute::<*mut libc::c_void, $type>(address)($($argument),*) }
    }};
}
pub(super) use libc_own;

#[inline]
pub(super) fn look_up(cache: &AtomicPtr<c_void>, name: &[u8]) -> *mut c_void {
    if cache.load(Relaxed).is_null() {
        let _interposing = interposing::off();
        let name = CStr::from_bytes_with_nul(name).unwrap_or_default();
        // SAFETY: it only reads the name.
        cache.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }, Relaxed);
    }
    cache.load(Relaxed)
}

pub(super) fn errno() -> *mut c_int {
    // SAFETY: libc gives each thread a valid errno.
    unsafe { libc::__errno_location() }
}

/// libc's way to fail: -1, with the number in errno.
#[inline]
fn in_c(answer: Answer) -> isize {
    answer.map(|value| value as isize).unwrap_or_else(|error| {
        // SAFETY: see `errno`.
        unsafe { errno().write(error) };
        -1
    })
}

/// # Safety
/// Invariant 1.
#[inline]
unsafe fn enter<const N: usize>(number: c_long, given: [usize; N]) -> Answer {
    // SAFETY: invariant 1.
    unsafe { calls::answer(number, Arguments::of(given).0) }
}

/// Defines functions whose arguments are those of a system call.
macro_rules! shortcuts {
    ($(
        $number:ident: fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;
    )*) => {
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                if interposing::is_on() {
                    // SAFETY: invariant 1.
                    return in_c(unsafe { enter(libc::$number, [$($argument as usize),*]) }) as _;
                }
                libc_own!($name($($argument),*) as unsafe extern "C" fn($($type),*) -> $result)
            }
        )*
        const SHORTCUTS: &[*const ()] = &[$($name as *const ()),*];
    };
}

shortcuts! {
    SYS_clock_gettime: fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int;
    SYS_gettimeofday: fn gettimeofday(time: *mut libc::timeval, zone: *mut c_void) -> c_int;
    SYS_nanosleep: fn nanosleep(length: *const timespec, left: *mut timespec) -> c_int;
    SYS_sched_yield: fn sched_yield() -> c_int;
    SYS_sigaltstack: fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int;
    SYS_socket: fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int;
    SYS_bind: fn bind(socket: c_int, address: *const c_void, length: c_uint) -> c_int;
    SYS_listen: fn listen(socket: c_int, backlog: c_int) -> c_int;
    SYS_connect: fn connect(socket: c_int, address: *const c_void, length: c_uint) -> c_int;
    SYS_accept: fn accept(socket: c_int, address: *mut c_void, length: *mut c_uint) -> c_int;
    SYS_accept4: fn accept4(socket: c_int, address: *mut c_void, length: *mut c_uint, flags: c_int) -> c_int;
    SYS_shutdown: fn shutdown(socket: c_int, how: c_int) -> c_int;
    SYS_getsockname: fn getsockname(socket: c_int, address: *mut c_void, length: *mut c_uint) -> c_int;
    SYS_getpeername: fn getpeername(socket: c_int, address: *mut c_void, length: *mut c_uint) -> c_int;
    SYS_setsockopt: fn setsockopt(socket: c_int, level: c_int, name: c_int, value: *const c_void, length: c_uint) -> c_int;
    SYS_getsockopt: fn getsockopt(socket: c_int, level: c_int, name: c_int, value: *mut c_void, length: *mut c_uint) -> c_int;
    SYS_sendto: fn send(socket: c_int, bytes: *const c_void, length: usize, flags: c_int) -> isize;
    SYS_sendto: fn sendto(socket: c_int, bytes: *const c_void, length: usize, flags: c_int, to: *const c_void, size: c_uint) -> isize;
    SYS_sendmsg: fn sendmsg(socket: c_int, message: *const c_void, flags: c_int) -> isize;
    SYS_recvfrom: fn recv(socket: c_int, buffer: *mut c_void, length: usize, flags: c_int) -> isize;
    SYS_recvfrom: fn recvfrom(socket: c_int, buffer: *mut c_void, length: usize, flags: c_int, from: *mut c_void, size: *mut c_uint) -> isize;
    SYS_recvmsg: fn recvmsg(socket: c_int, message: *mut c_void, flags: c_int) -> isize;
    SYS_timerfd_create: fn timerfd_create(clock: c_int, flags: c_int) -> c_int;
    SYS_timerfd_settime: fn timerfd_settime(timer: c_int, flags: c_int, new: *const c_void, old: *mut c_void) -> c_int;
    SYS_timerfd_gettime: fn timerfd_gettime(timer: c_int, period: *mut c_void) -> c_int;
    SYS_eventfd2: fn eventfd(value: c_uint, flags: c_int) -> c_int;
    SYS_epoll_create1: fn epoll_create1(flags: c_int) -> c_int;
    SYS_epoll_ctl: fn epoll_ctl(epoll: c_int, operation: c_int, target: c_int, event: *mut c_void) -> c_int;
    SYS_epoll_pwait: fn epoll_wait(epoll: c_int, events: *mut c_void, most: c_int, millis: c_int) -> c_int;
    SYS_read: fn read(file: c_int, buffer: *mut c_void, length: usize) -> isize;
    SYS_write: fn write(file: c_int, bytes: *const c_void, length: usize) -> isize;
    SYS_readv: fn readv(file: c_int, parts: *const libc::iovec, count: c_int) -> isize;
    SYS_writev: fn writev(file: c_int, parts: *const libc::iovec, count: c_int) -> isize;
    SYS_dup: fn dup(file: c_int) -> c_int;
    SYS_close: fn close(file: c_int) -> c_int;
    // libc declares these variadic. On Linux, integer arguments are passed the same either way.
    SYS_ioctl: fn ioctl(file: c_int, request: usize, argument: usize) -> c_int;
    SYS_fcntl: fn fcntl(file: c_int, command: c_int, argument: usize) -> c_int;
}

pub(super) fn all() -> [*const (); 12] {
    [
        SHORTCUTS.as_ptr().cast(),
        clock_nanosleep as _,
        time as _,
        getrandom as _,
        poll as _,
        sched_getaffinity as _,
        sched_getcpu as _,
        syscall as _,
        super::socket_calls::getaddrinfo as _,
        abort as _,
        open64 as _,
        super::unwinding::_Unwind_RaiseException as _,
    ]
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_nanosleep(
    clock: clockid_t,
    flags: c_int,
    time: *const timespec,
    left: *mut timespec,
) -> c_int {
    if !interposing::is_on() {
        return libc_own!(
            clock_nanosleep(clock, flags, time, left) as unsafe extern "C" fn(_, _, _, _) -> c_int
        );
    }
    // SAFETY: invariant 1.
    let slept = unsafe { enter(libc::SYS_clock_nanosleep, [clock as _, flags as _, time as _]) };
    slept.err().unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn time(copy: *mut libc::time_t) -> libc::time_t {
    let now = interposing::is_on().then(|| calls::inside(|world| world.read_clock(Clock::Wall)));
    let Some(now) = now.flatten() else {
        return libc_own!(time(copy) as unsafe extern "C" fn(_) -> libc::time_t);
    };
    if !copy.is_null() {
        // SAFETY: invariant 1.
        unsafe { copy.write(now.as_secs() as _) };
    }
    now.as_secs() as _
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, length: usize, flags: c_uint) -> isize {
    if interposing::is_on() {
        // SAFETY: invariant 1.
        return in_c(unsafe {
            enter(libc::SYS_getrandom, [buffer as usize, length, flags as usize])
        });
    }
    // SAFETY: invariant 1. Bytes that are cleared first are initialised.
    let bytes = || unsafe {
        buffer.write_bytes(0, length);
        std::slice::from_raw_parts_mut(buffer, length)
    };
    if length > 0 && !buffer.is_null() && entropy::fill(bytes()) {
        return length as isize;
    }
    libc_own!(getrandom(buffer, length, flags) as unsafe extern "C" fn(_, _, _) -> isize)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn poll(wanted: *mut libc::pollfd, count: libc::nfds_t, millis: c_int) -> c_int {
    if !interposing::is_on() {
        return libc_own!(poll(wanted, count, millis) as unsafe extern "C" fn(_, _, _) -> c_int);
    }
    let limit = u64::try_from(millis).ok().map(std::time::Duration::from_millis);
    let mut limit = limit.map(real::timespec);
    let limit = limit.as_mut().map_or(0, |limit| &raw mut *limit as usize);
    // SAFETY: invariant 1, and the limit is null or valid.
    in_c(unsafe { enter(libc::SYS_ppoll, [wanted as usize, count as usize, limit]) }) as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sched_getaffinity(thread: c_int, size: usize, mask: *mut u8) -> c_int {
    if let Some(run) = lineage::native_run().filter(|_| !interposing::is_on()) {
        // SAFETY: invariant 1.
        first_cores(unsafe { std::slice::from_raw_parts_mut(mask, size) }, run.cores);
        return 0;
    }
    if !interposing::is_on() {
        return libc_own!(
            sched_getaffinity(thread, size, mask) as unsafe extern "C" fn(_, _, _) -> c_int
        );
    }
    // SAFETY: invariant 1. Linux fills only the start of the mask, and libc clears the rest.
    let filled = unsafe {
        mask.write_bytes(0, size);
        enter(libc::SYS_sched_getaffinity, [thread as usize, size, mask as usize])
    };
    in_c(filled.map(|_| 0)) as c_int
}

/// Makes `mask` the set of the first `count` processors.
pub(super) fn first_cores(mask: &mut [u8], count: usize) {
    mask.fill(0);
    (0..count.min(8 * mask.len())).for_each(|core| mask[core / 8] |= 1 << (core % 8));
}

/// std takes a control group's quota for the count of cores, where that is lower. A native run must
/// see the test's count. libc declares this variadic, as it does `syscall`.
#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const libc::c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: invariant 1.
    let names_groups =
        || !path.is_null() && unsafe { CStr::from_ptr(path) } == c"/proc/self/cgroup";
    if !interposing::is_on() && names_groups() && lineage::native_run().is_some() {
        return in_c(Err(libc::ENOENT)) as c_int;
    }
    libc_own!(
        open64(path, flags, mode) as unsafe extern "C" fn(*const libc::c_char, c_int, ...) -> c_int
    )
}

#[unsafe(no_mangle)]
extern "C" fn sched_getcpu() -> c_int {
    if interposing::is_on() {
        0
    } else {
        libc_own!(sched_getcpu() as unsafe extern "C" fn() -> c_int)
    }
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
    if interposing::is_on() && matches!(number, libc::SYS_futex | libc::SYS_getrandom) {
        // SAFETY: invariant 1.
        return in_c(unsafe { enter(number, [a, b, c, d, e, f]) }) as c_long;
    }
    // An allocator that seeds itself asks not to block, and must not be entered again from here.
    if number == libc::SYS_getrandom && c as c_uint == 0 {
        // SAFETY: invariant 1.
        return unsafe { getrandom(a as *mut u8, b, 0) } as c_long;
    }
    libc_own!(syscall(number, a, b, c, d, e, f) as unsafe extern "C" fn(c_long, ...) -> c_long)
}

thread_local! {
    static SLEEPS_INSTEAD_OF_ABORT: Cell<bool> = const { Cell::new(false) };
}

/// For a thread of a native run that is about to abort the process, whose failure is recorded.
pub(crate) fn sleep_instead_of_abort() {
    SLEEPS_INSTEAD_OF_ABORT.set(true);
}

#[unsafe(no_mangle)]
extern "C" fn abort() -> ! {
    if interposing::is_on() {
        calls::inside(|world| world.end_process("aborted".into()));
    }
    if SLEEPS_INSTEAD_OF_ABORT.get() {
        threads::sleep_for_ever();
    }
    libc_own!(abort() as unsafe extern "C" fn() -> !)
}
