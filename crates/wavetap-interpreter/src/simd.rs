//! Lets loops over a wave's lanes use the processor's wide instructions, which a portable build may not assume.

/// `work`, and all that it calls, must be inlined to gain from it.
#[inline(always)]
pub fn widely<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma,popcnt")]
        fn wide<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has the first two features, and none that does lacks the third.
        return unsafe { wide(work) };
    }
    work()
}
