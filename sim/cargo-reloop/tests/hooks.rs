//! The hooks alone, with no simulator.

#![cfg(all(target_arch = "x86_64", target_os = "linux"))]
#![expect(unsafe_code, reason = "steps through the hooks, one instruction at a time")]

#[allow(unused_attributes, reason = "it is the root of a crate elsewhere")]
#[path = "../hooks/lib.rs"]
mod hooks;

use std::arch::asm;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

const TRAP_FLAG: i64 = 0x100;
const BEFORE: u64 = 0b0110;

/// Alone on its page.
#[repr(align(4096))]
struct Page(AtomicU64);
static PAGE: Page = Page(AtomicU64::new(BEFORE));

fn protect(protection: i32) {
    // SAFETY: the page holds nothing else, and the test makes it readable before it looks.
    assert_eq!(unsafe { libc::mprotect(PAGE.0.as_ptr().cast(), 4096, protection) }, 0);
}

/// Runs after each instruction, as another thread might, and frees the atomic once it has changed.
extern "C" fn free_if_changed(_: i32, _: *mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    if PAGE.0.load(SeqCst) != BEFORE {
        protect(libc::PROT_NONE);
        context.uc_mcontext.gregs[libc::REG_EFL as usize] &= !TRAP_FLAG;
    }
}

type Hook = unsafe extern "C" fn(*mut u64, u64, u64) -> u64;

macro_rules! hooks {
    ($($name:ident gives $after:expr),*) => {{
        unsafe extern "C" {
            $(fn $name(place: *mut u64, value: u64, ordering: u64) -> u64;)*
        }
        [$(($name as Hook, $after)),*]
    }};
}

/// A hook that did would end this test with a segmentation fault.
#[test]
fn no_hook_touches_an_atomic_after_its_operation() {
    // SAFETY: the handler has the signature that `SA_SIGINFO` asks for, and zeroes suit the rest.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = (free_if_changed as *const ()).addr();
        action.sa_flags = libc::SA_SIGINFO;
        assert_eq!(libc::sigaction(libc::SIGTRAP, &action, std::ptr::null_mut()), 0);
    }
    for (hook, after) in hooks!(
        __tsan_atomic64_store gives 0b0011,
        __tsan_atomic64_exchange gives 0b0011,
        __tsan_atomic64_fetch_add gives 0b1001,
        __tsan_atomic64_fetch_sub gives 0b0011,
        __tsan_atomic64_fetch_and gives 0b0010,
        __tsan_atomic64_fetch_or gives 0b0111,
        __tsan_atomic64_fetch_xor gives 0b0101,
        __tsan_atomic64_fetch_nand gives !0b0010
    ) {
        // SAFETY: the flag only raises `SIGTRAP`, and the hook gets the arguments that LLVM gives.
        let found = unsafe {
            asm!("pushfq", "or qword ptr [rsp], {}", "popfq", const TRAP_FLAG);
            hook(PAGE.0.as_ptr(), 0b0011, 0)
        };
        protect(libc::PROT_READ | libc::PROT_WRITE);
        assert_eq!((found, PAGE.0.swap(BEFORE, SeqCst)), (BEFORE, after));
    }
}
