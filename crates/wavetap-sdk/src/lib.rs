//! Samples the counters of whole devices, and reads wavetap's recordings. `include/wavetap.h` is the same in C.
//!
//! ```
//! let library = wavetap::Library::new();
//! let processor = library.devices().pop().unwrap().device;
//! let context = library.create_context()?;
//! library.configure_device_counting(context, processor, None, || vec!["page_faults".into()])?;
//! library.start(context)?;
//! let pages = std::hint::black_box(vec![1u8; 16 << 20]);
//! let readings = library.sample(context, 7)?;
//! assert!(readings[0].tag == 7 && readings[0].value.clone().unwrap() > 0.0);
//! # Ok::<(), wavetap::Error>(())
//! ```

mod c;
mod error;
mod recording;
mod service;

pub use error::{Error, Result, Status};
pub use recording::{Recording, Row, Value};
pub use service::{
    BufferId, BufferOptions, ContextId, CounterInfo, DeviceInfo, Library, OnFull, Reading, Timing,
};
pub use wavetap_devices::Kind;

/// The service takes these from here, so that a model checker can put its own in their place.
mod sync {
    pub use std::sync::atomic::AtomicBool;
    pub use std::sync::{Condvar, Mutex, MutexGuard};
    pub use std::{thread, thread_local};
}
