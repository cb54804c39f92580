//! Entry points that must see their caller's registers, for each processor that wavetap runs on.

/// Exports `$name`, which passes its return address to `$target`.
macro_rules! export_with_caller {
    ($(#[$doc:meta])* $name:ident -> $result:ty => $target:ident) => {
        const _: extern "C" fn(usize) -> $result = $target;

        $(#[$doc])*
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub extern "C" fn $name() -> $result {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("mov rdi, [rsp]", "jmp {}", sym $target);
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!("mov x0, x30", "b {}", sym $target);
        }
    };
}

/// Exports `$name`, which gives its first argument to `$choose`, and jumps to the function that this returns with
/// all of its arguments. Rust cannot define a variadic function in any other way.
macro_rules! export_variadic {
    ($name:ident => $choose:expr) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            extern "C" fn choose(first: *const std::ffi::c_char) -> *mut std::ffi::c_void {
                $choose(first)
            }
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                "push rax", "push rdi", "push rsi", "push rdx", "push rcx", "push r8", "push r9",
                "call {choose}",
                "mov r11, rax",
                "pop r9", "pop r8", "pop rcx", "pop rdx", "pop rsi", "pop rdi", "pop rax",
                "jmp r11",
                choose = sym choose,
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                "stp x29, x30, [sp, #-80]!",
                "stp x0, x1, [sp, #16]", "stp x2, x3, [sp, #32]", "stp x4, x5, [sp, #48]", "stp x6, x7, [sp, #64]",
                "bl {choose}",
                "mov x16, x0",
                "ldp x0, x1, [sp, #16]", "ldp x2, x3, [sp, #32]", "ldp x4, x5, [sp, #48]", "ldp x6, x7, [sp, #64]",
                "ldp x29, x30, [sp], #80",
                "br x16",
                choose = sym choose,
            );
        }
    };
}

pub(crate) use {export_variadic, export_with_caller};
