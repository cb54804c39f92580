//! Buffers, for C.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use super::devices::CReading;
use super::{LIBRARY, User, is_null, status};
use crate::{BufferId, BufferOptions, OnFull, Reading, Status};

#[derive(Clone, Copy)]
#[repr(C)]
struct Options {
    size: usize,
    capacity: usize,
    watermark: usize,
    on_full: c_int,
    callback: Option<extern "C" fn(*const &CReading, usize, u64, *mut c_void)>,
    user: *mut c_void,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wavetap_buffer_create(
    options: *const Options,
    buffer: Option<&mut MaybeUninit<u64>>,
) -> c_int {
    status(|| {
        let invalid = |message| Status::InvalidArgument.because(message);
        let buffer = buffer.ok_or_else(|| is_null("buffer"))?;
        // SAFETY: the struct begins with its size, and is as long as that says.
        let options = match unsafe { options.cast::<usize>().as_ref() } {
            None => return Err(is_null("options")),
            Some(&size) if size < size_of::<Options>() => {
                return Err(invalid("set `size` to sizeof(wavetap_buffer_options)"));
            }
            // SAFETY: as above.
            Some(_) => unsafe { *options },
        };
        let on_full =
            *[OnFull::Drop, OnFull::Wait].get(options.on_full as usize).ok_or_else(|| {
                invalid("set `on_full` to WAVETAP_ON_FULL_DROP or WAVETAP_ON_FULL_WAIT")
            })?;
        let (callback, user) =
            (options.callback.ok_or_else(|| is_null("callback"))?, User(options.user));
        let deliver = move |readings: &[Reading], dropped| {
            let readings: Vec<_> = readings.iter().map(CReading::from).collect();
            callback(Vec::from_iter(&readings).as_ptr(), readings.len(), dropped, user.pointer());
        };
        buffer.write(
            LIBRARY
                .create_buffer(
                    BufferOptions::new(options.capacity, options.watermark, on_full),
                    deliver,
                )?
                .0,
        );
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavetap_buffer_flush(buffer: u64) -> c_int {
    status(|| LIBRARY.flush(BufferId(buffer)))
}

#[unsafe(no_mangle)]
extern "C" fn wavetap_buffer_dropped(buffer: u64, dropped: Option<&mut MaybeUninit<u64>>) -> c_int {
    status(|| {
        dropped.ok_or_else(|| is_null("dropped"))?.write(LIBRARY.dropped(BufferId(buffer))?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavetap_buffer_destroy(buffer: u64) -> c_int {
    status(|| LIBRARY.destroy_buffer(BufferId(buffer)))
}
