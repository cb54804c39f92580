//! Compares a layout with the interpreter at hand, by reads that cannot crash.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::library::Library;
use super::memory::CarefulMemory;
use super::tid;
use crate::code::Code;
use crate::frames::{self, RawStack};
use crate::layout::{
    Layout, MEMBER_OFFSET, MEMBER_SIZE, Published, TYPE_MEMBERS, TYPE_OBJECT_SIZE, Version,
};
use crate::memory::Memory;

/// Why stacks are not read, as a clause such as "Python 3.9.18 is not one of the versions 3.10 to 3.14".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Doubt(String);

impl fmt::Display for Doubt {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Doubt {}

fn doubt(library: &Library, problem: &str) -> Doubt {
    Doubt(format!("Python {} {problem}", library.release))
}

fn require(is_as_expected: Option<bool>, library: &Library, part: &str) -> Result<(), Doubt> {
    match is_as_expected {
        Some(true) => Ok(()),
        _ => Err(doubt(library, &format!("does not lay out its {part} as other builds do"))),
    }
}

/// The checks that can be made before Python is initialised.
pub fn check_build(library: &Library) -> Result<Version, Doubt> {
    let version = version_of(&library.release).map_err(|problem| doubt(library, &problem))?;
    if library.is_debug_build {
        return Err(doubt(library, "is a debug build"));
    }
    let memory = &mut CarefulMemory::open()
        .map_err(|error| doubt(library, &format!("could not be checked: {error}")))?;
    let layout = version.layout();
    if let Some(published) = &layout.published {
        let has_list = memory.array(library.runtime, 0).map(|cookie| &cookie == b"xdebugpy");
        require(has_list, library, "offsets for debuggers")?;
        if memory.word(library.runtime, published.free_threaded) != Some(0) {
            return Err(doubt(library, "is a free-threaded build"));
        }
        require(publishes(memory, library.runtime, layout, published), library, "threads")?;
    }
    let has_runtime = memory.word(library.runtime, layout.runtime.finalizing).map(|_| true);
    require(has_runtime, library, "runtime")?;
    require(code_type_matches(memory, library.code_type, layout), library, "code objects")?;
    let string_size = memory.word(library.string_type, TYPE_OBJECT_SIZE);
    require(string_size.map(|size| size == layout.string.other_data + 8), library, "strings")?;
    Ok(version)
}

fn version_of(release: &str) -> Result<Version, String> {
    let (minor, patch) =
        release.strip_prefix("3.").and_then(|rest| rest.split_once('.')).unwrap_or_default();
    let version = minor.parse().ok().and_then(Version::from_minor);
    match version {
        None => Err(format!("is not one of the versions {}", Version::supported())),
        // Layouts are settled by the first release candidate.
        Some(_) if patch.contains(['a', 'b']) => Err("is an alpha or beta release".into()),
        Some(version) => Ok(version),
    }
}

fn publishes(
    memory: &mut impl Memory,
    runtime: u64,
    layout: &Layout,
    published: &Published,
) -> Option<bool> {
    let pairs = [
        (published.finalizing, layout.runtime.finalizing),
        (published.first_interpreter, layout.runtime.first_interpreter),
        (published.next_interpreter, layout.runtime.next_interpreter),
        (published.first_thread, layout.runtime.first_thread),
        (published.next_thread, layout.thread.next),
        (published.interpreter, layout.thread.interpreter),
        (published.innermost_frame, layout.thread.innermost_frame),
        (published.pthread, layout.thread.pthread),
        (published.tid, layout.thread.tid?),
        (published.caller, layout.frame.caller),
        (published.code, layout.frame.code),
        (published.instruction, layout.frame.instruction),
        (published.owner, layout.frame.owner?),
    ];
    Some(pairs.into_iter().all(|(place, offset)| memory.word(runtime, place) == Some(offset)))
}

/// The type lists the offsets of the attributes that Python code can read.
fn code_type_matches(memory: &mut impl Memory, code_type: u64, layout: &Layout) -> Option<bool> {
    let code = &layout.code;
    let members = memory.word(code_type, TYPE_MEMBERS)?;
    let mut offset_of = |name: &[u8]| {
        for member in (0..64).map(|index| members.wrapping_add(index * MEMBER_SIZE)) {
            let text = memory.word(member, 0).filter(|&text| text != 0)?;
            if memory.bytes(text, 0, name.len() as u64).is_some_and(|text| text == name) {
                return memory.word(member, MEMBER_OFFSET);
            }
        }
        None
    };
    let attributes_match = offset_of(b"co_qualname\0").or_else(|| offset_of(b"co_name\0"))?
        == code.name
        && offset_of(b"co_filename\0")? == code.file
        && offset_of(b"co_firstlineno\0")? == code.first_line
        && offset_of(b"co_linetable\0")? == code.line_table;
    Some(attributes_match && memory.word(code_type, TYPE_OBJECT_SIZE)? == code.size)
}

/// `thread` is the calling thread's own state.
pub fn check_thread(
    memory: &mut impl Memory,
    library: &Library,
    version: Version,
    thread: u64,
) -> Result<(), Doubt> {
    let layout = &version.layout().thread;
    let mut is_as_expected = || {
        let holder = frames::holder(memory, layout, thread)?;
        memory.word(holder, layout.innermost_frame)?;
        Some(memory.word(thread, layout.pthread)? == tid::own_pthread())
    };
    require(is_as_expected(), library, "threads")
}

/// `frame` is the calling thread's innermost.
pub fn check_frames(
    memory: &mut impl Memory,
    library: &Library,
    version: Version,
    frame: u64,
) -> Result<(), Doubt> {
    let layout = version.layout();
    let mut stack = RawStack::default();
    let resolved = stack.walk(memory, &layout.frame, frame).and_then(|()| {
        stack.resolve(|frame| {
            Code::read(memory, layout, library.code_type, frame.code())?.1.offset(frame)
        })
    });
    require(resolved.map(|_| true), library, "frames")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_settled_releases_of_known_versions_are_accepted() {
        for release in ["3.10.0", "3.11.0rc1", "3.14.2+"] {
            assert!(release.starts_with(&version_of(release).unwrap().to_string()));
        }
        for release in ["2.7.18", "3.9.18", "3.1.4", "3.15.0", "4.10.0", ""] {
            assert_eq!(version_of(release).unwrap_err(), "is not one of the versions 3.10 to 3.14");
        }
        assert_eq!(version_of("3.14.0b2").unwrap_err(), "is an alpha or beta release");
    }
}
