//! The agent's own calls to the driver.

use std::sync::OnceLock;

use wavetap_vendor::LoadError;
use wavetap_vendor::cuda_direct::Direct;

static FUNCTIONS: OnceLock<Direct> = OnceLock::new();

/// Calls the driver by a function's name, and says whether that succeeded. It is unsafe.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::backends::cuda::driver::succeeded(($crate::backends::cuda::driver::functions().$function)($($argument),*))
    };
}

/// The same, for a function that stores its answer through its first argument.
macro_rules! ask {
    ($function:ident(_ $(, $argument:expr)*)) => {{
        let mut answer = Default::default();
        $crate::backends::cuda::driver::call!($function(&raw mut answer $(, $argument)*)).then_some(answer)
    }};
}

pub(super) use {ask, call};

/// This must have succeeded before any call is made.
pub fn load() -> Result<(), LoadError> {
    if FUNCTIONS.get().is_none() {
        _ = FUNCTIONS.set(Direct::installed()?);
    }
    Ok(())
}

#[inline(always)]
pub fn functions() -> &'static Direct {
    FUNCTIONS.wait()
}

#[inline(always)]
pub fn succeeded(status: i32) -> bool {
    status == 0
}
