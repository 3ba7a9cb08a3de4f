//! The way from a stub into Rust, which keeps all that the interrupted function has in registers.

/// The x87, SSE, AVX, AVX-512 and APX registers, as `xsave` names them.
pub(super) const STATE: u32 = 0x8_00e7;
/// Where the last of those ends in its area.
pub(super) const STATE_SIZE: usize = 2_688;

/// Defines a function with the contract of [`Links::entry`](super::stub::Links::entry), which calls
/// an `extern "C" fn(operand: usize, Description, within_site: usize, stack_pointer: usize) -> bool`.
///
/// Its unwind table leaves the stub out, and leads straight to the site. So stubs need none.
macro_rules! define_entry {
    ($name:ident calls $handler:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                // The return address, two arguments, `rcx` and the red zone.
                ".cfi_def_cfa rsp, 160",
                ".cfi_offset rip, -144",
                "push rbp",
                ".cfi_def_cfa_offset 168",
                ".cfi_offset rbp, -168",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                "pushfq",
                ".irp register, rax, rdx, rsi, rdi, r8, r9, r10, r11",
                "push \\register",
                ".endr",
                "cld",
                "sub rsp, {size}",
                "and rsp, -64",
                // `xrstor` insists that the parts of the header which `xsave` leaves alone are zero.
                ".irp offset, 512, 520, 528, 536, 544, 552, 560, 568",
                "mov qword ptr [rsp + \\offset], 0",
                ".endr",
                "mov eax, {state}",
                "xor edx, edx",
                "xsave64 [rsp]",
                "mov rdi, rcx",
                "mov esi, [rbp + 16]",
                "mov rdx, [rbp + 24]",
                "lea rcx, [rbp + 168]",
                "call {handler}",
                "movzx ecx, al",
                "mov eax, {state}",
                "xor edx, edx",
                "xrstor64 [rsp]",
                "lea rsp, [rbp - 72]",
                ".irp register, r11, r10, r9, r8, rdi, rsi, rdx, rax",
                "pop \\register",
                ".endr",
                "popfq",
                "pop rbp",
                ".cfi_def_cfa rsp, 160",
                ".cfi_restore rbp",
                "ret 16",
                ".cfi_endproc",
                size = const $crate::capture::patch::entry::STATE_SIZE,
                state = const $crate::capture::patch::entry::STATE,
                handler = sym $handler,
            )
        }
    };
}
pub(super) use define_entry;
