//! Entry points that need to know which library called them.

/// Exports `$name`, which passes its return address to `$target`. Other processors pass 0.
macro_rules! export_with_caller {
    ($(#[$doc:meta])* $name:ident -> $result:ty => $target:ident) => {
        const _: extern "C" fn(usize) -> $result = $target;

        $(#[$doc])*
        #[cfg(target_arch = "x86_64")]
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub extern "C" fn $name() -> $result {
            std::arch::naked_asm!("mov rdi, [rsp]", "jmp {}", sym $target)
        }

        $(#[$doc])*
        #[cfg(not(target_arch = "x86_64"))]
        #[unsafe(no_mangle)]
        pub extern "C" fn $name() -> $result {
            $target(0)
        }
    };
}

pub(crate) use export_with_caller;
