//! Contexts and sampling, for C.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use super::devices::CReading;
use super::{LIBRARY, User, given_text, is_null, status};
use crate::{BufferId, ContextId, Result, Status, Timing};

const ASYNC: u32 = 1;

struct Choice(Vec<String>);

#[unsafe(no_mangle)]
extern "C" fn wavetap_context_create(context: Option<&mut MaybeUninit<u64>>) -> c_int {
    status(|| {
        context.ok_or_else(|| is_null("context"))?.write(LIBRARY.create_context()?.0);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wavetap_choose(choice: Option<&mut Choice>, name: *const c_char) -> c_int {
    status(|| {
        // SAFETY: the header asks for a C string.
        let name = unsafe { given_text(name, "name") }?;
        choice.ok_or_else(|| is_null("choice"))?.0.push(name.to_string_lossy().into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavetap_configure_device_counting(
    context: u64,
    device: u64,
    buffer: u64,
    choose: Option<extern "C" fn(&mut Choice, u64, *mut c_void)>,
    user: *mut c_void,
) -> c_int {
    status(|| {
        let (choose, user) = (choose.ok_or_else(|| is_null("choose"))?, User(user));
        let names = move || {
            let mut choice = Choice(Vec::new());
            choose(&mut choice, device, user.pointer());
            choice.0
        };
        LIBRARY.configure_device_counting(
            ContextId(context),
            device as usize,
            (buffer != 0).then_some(BufferId(buffer)),
            names,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavetap_context_start(context: u64) -> c_int {
    status(|| LIBRARY.start(ContextId(context)))
}

#[unsafe(no_mangle)]
extern "C" fn wavetap_context_stop(context: u64) -> c_int {
    status(|| LIBRARY.stop(ContextId(context)))
}

#[unsafe(no_mangle)]
extern "C" fn wavetap_context_destroy(context: u64) -> c_int {
    status(|| LIBRARY.destroy_context(ContextId(context)))
}

/// Sets `count` to `needed`, unless the call is wrong whatever the array's length.
fn check_array(
    flags: u32,
    reading_size: usize,
    count: Option<&mut usize>,
    needed: usize,
) -> Result<()> {
    let invalid = |message| Err(Status::InvalidArgument.because(message));
    let Some(count) = count else { return invalid("an array needs a count. Give its length") };
    if flags & ASYNC != 0 {
        return invalid(
            "an asynchronous sample goes to a buffer. Give no array, or no WAVETAP_SAMPLE_ASYNC",
        );
    }
    if reading_size < size_of::<CReading>() {
        return invalid("give sizeof(wavetap_reading) as `reading_size`");
    }
    match std::mem::replace(count, needed) {
        length if length >= needed => Ok(()),
        length => Err(Status::OutOfResources
            .because(format!("the array holds {length} readings, and needs to hold {needed}"))),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wavetap_context_sample(
    context: u64,
    tag: u64,
    flags: u32,
    array: *mut CReading,
    reading_size: usize,
    count: *mut usize,
) -> c_int {
    let decide = |needed| {
        if flags & !ASYNC != 0 {
            return Err(Status::InvalidArgument.because("the only flag is WAVETAP_SAMPLE_ASYNC"));
        }
        // SAFETY: the header asks for a count or null, and for one that is set if there is an array.
        unsafe {
            if !array.is_null() {
                return check_array(flags, reading_size, count.as_mut(), needed).map(|()| None);
            }
            if !count.is_null() {
                count.write(needed);
            }
        }
        Ok(Some(if flags == ASYNC { Timing::Asynchronous } else { Timing::Synchronous }))
    };
    status(|| {
        for (index, reading) in
            LIBRARY.sample_as(ContextId(context), tag, decide)?.iter().enumerate()
        {
            // SAFETY: there are readings only for an array that was found to have room for them.
            unsafe { array.byte_add(index * reading_size).write_unaligned(reading.into()) };
        }
        Ok(())
    })
}
