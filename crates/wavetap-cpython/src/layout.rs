//! Where each version of CPython keeps what the readers need, as offsets in bytes.
//!
//! These hold for the default build on 64-bit Linux. `tests/cpython/layout.c` names the C field behind
//! each one, and a test compares them with every version's headers.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const OBJECT_TYPE: u64 = 8;
/// The length of a `bytes` or a `str`, and the number of instructions in a code object from 3.11.
pub const OBJECT_LENGTH: u64 = 16;
pub const BYTES_DATA: u64 = 32;
pub const STRING_STATE: u64 = 32;
pub const TYPE_OBJECT_SIZE: u64 = 32;
pub const TYPE_DESTRUCTOR: u64 = 48;
pub const TYPE_MEMBERS: u64 = 240;
pub const MEMBER_SIZE: u64 = 40;
pub const MEMBER_OFFSET: u64 = 16;
pub const INSTRUCTION_SIZE: u64 = 2;

/// A version of CPython 3 that has a layout.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "u8", into = "u8")]
pub struct Version(&'static Layout);

impl Version {
    pub fn from_minor(minor: u8) -> Option<Self> {
        LAYOUTS.iter().find(|layout| layout.minor == minor).map(Self)
    }

    pub fn minor(self) -> u8 {
        self.0.minor
    }

    pub fn layout(self) -> &'static Layout {
        self.0
    }

    pub(crate) fn supported() -> String {
        let [oldest, .., newest] = &LAYOUTS;
        format!("{} to {}", Self(oldest), Self(newest))
    }
}

impl TryFrom<u8> for Version {
    type Error = &'static str;

    fn try_from(minor: u8) -> Result<Self, Self::Error> {
        Self::from_minor(minor).ok_or("this version of Python has no layout")
    }
}

impl From<Version> for u8 {
    fn from(version: Version) -> Self {
        version.minor()
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.minor() == other.minor()
    }
}

impl Eq for Version {}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "3.{}", self.minor())
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[derive(Serialize)]
pub struct Layout {
    pub(crate) minor: u8,
    pub(crate) runtime: RuntimeLayout,
    pub(crate) thread: ThreadLayout,
    pub(crate) frame: FrameLayout,
    pub(crate) code: CodeLayout,
    pub(crate) string: StringLayout,
    pub(crate) lines: LineFormat,
    pub(crate) published: Option<Published>,
}

/// The first two are in `_PyRuntime`, and the others in an interpreter's state.
#[derive(Serialize)]
pub struct RuntimeLayout {
    /// Holds the state of the thread that is shutting Python down, or null.
    pub finalizing: u64,
    pub first_interpreter: u64,
    pub next_interpreter: u64,
    pub first_thread: u64,
}

#[derive(Serialize)]
pub struct ThreadLayout {
    pub next: u64,
    pub interpreter: u64,
    pub pthread: u64,
    pub tid: Option<u64>,
    /// Where this is present, it points to a struct on the C stack, and `innermost_frame` is in that.
    pub c_frame: Option<u64>,
    pub innermost_frame: u64,
}

#[derive(Clone, Copy, Serialize)]
pub struct FrameLayout {
    pub caller: u64,
    pub code: u64,
    /// A pointer into the code object if there is an `owner`, and otherwise a 32-bit index.
    pub instruction: u64,
    pub owner: Option<u64>,
}

#[derive(Serialize)]
pub struct CodeLayout {
    /// The qualified name, except in 3.10, which has only the plain one.
    pub name: u64,
    pub file: u64,
    pub first_line: u64,
    pub line_table: u64,
    /// From 3.11, the instructions follow.
    pub size: u64,
    /// Holds the index of the instruction before which Python hides a frame from tracebacks.
    pub first_traceable: Option<u64>,
}

#[derive(Serialize)]
pub struct StringLayout {
    pub ascii_data: u64,
    /// An instance of a subclass of `str` has a pointer to its characters here instead.
    pub other_data: u64,
}

#[derive(Serialize)]
pub enum LineFormat {
    Pairs,
    Locations,
}

/// From 3.13, `_PyRuntime` begins with a list of offsets for debuggers. These are places in that list.
#[derive(Serialize)]
pub struct Published {
    pub free_threaded: u64,
    pub finalizing: u64,
    pub first_interpreter: u64,
    pub next_interpreter: u64,
    pub first_thread: u64,
    pub next_thread: u64,
    pub interpreter: u64,
    pub innermost_frame: u64,
    pub pthread: u64,
    pub tid: u64,
    pub caller: u64,
    pub code: u64,
    pub instruction: u64,
    pub owner: u64,
}

#[rustfmt::skip]
static LAYOUTS: [Layout; 5] = [
    Layout {
        minor: 10,
        runtime: RuntimeLayout { finalizing: 16, first_interpreter: 32, next_interpreter: 0, first_thread: 8 },
        thread: ThreadLayout { next: 8, interpreter: 16, pthread: 176, tid: None, c_frame: None, innermost_frame: 24 },
        frame: FrameLayout { caller: 24, code: 32, instruction: 96, owner: None },
        code: CodeLayout { name: 112, file: 104, first_line: 40, line_table: 120, size: 176, first_traceable: None },
        string: StringLayout { ascii_data: 48, other_data: 72 },
        lines: LineFormat::Pairs,
        published: None,
    },
    Layout {
        minor: 11,
        runtime: RuntimeLayout { finalizing: 24, first_interpreter: 40, next_interpreter: 0, first_thread: 16 },
        thread: ThreadLayout { next: 8, interpreter: 16, pthread: 152, tid: Some(160), c_frame: Some(56), innermost_frame: 8 },
        frame: FrameLayout { caller: 48, code: 32, instruction: 56, owner: Some(69) },
        code: CodeLayout { name: 128, file: 112, first_line: 72, line_table: 136, size: 184, first_traceable: Some(168) },
        string: StringLayout { ascii_data: 48, other_data: 72 },
        lines: LineFormat::Locations,
        published: None,
    },
    Layout {
        minor: 12,
        runtime: RuntimeLayout { finalizing: 24, first_interpreter: 40, next_interpreter: 0, first_thread: 72 },
        thread: ThreadLayout { next: 8, interpreter: 16, pthread: 136, tid: Some(144), c_frame: Some(56), innermost_frame: 0 },
        frame: FrameLayout { caller: 8, code: 0, instruction: 56, owner: Some(70) },
        code: CodeLayout { name: 128, file: 112, first_line: 68, line_table: 136, size: 192, first_traceable: Some(176) },
        string: StringLayout { ascii_data: 40, other_data: 56 },
        lines: LineFormat::Locations,
        published: None,
    },
    Layout {
        minor: 13,
        runtime: RuntimeLayout { finalizing: 608, first_interpreter: 632, next_interpreter: 7264, first_thread: 7344 },
        thread: ThreadLayout { next: 8, interpreter: 16, pthread: 152, tid: Some(160), c_frame: None, innermost_frame: 72 },
        frame: FrameLayout { caller: 8, code: 0, instruction: 56, owner: Some(70) },
        code: CodeLayout { name: 128, file: 112, first_line: 68, line_table: 136, size: 200, first_traceable: Some(184) },
        string: StringLayout { ascii_data: 40, other_data: 56 },
        lines: LineFormat::Locations,
        published: Some(Published {
            free_threaded: 16, finalizing: 32, first_interpreter: 40, next_interpreter: 64, first_thread: 72,
            next_thread: 168, interpreter: 176, innermost_frame: 184, pthread: 192, tid: 200,
            caller: 232, code: 240, instruction: 248, owner: 264,
        }),
    },
    Layout {
        minor: 14,
        runtime: RuntimeLayout { finalizing: 784, first_interpreter: 808, next_interpreter: 7272, first_thread: 7344 },
        thread: ThreadLayout { next: 8, interpreter: 16, pthread: 152, tid: Some(160), c_frame: None, innermost_frame: 72 },
        frame: FrameLayout { caller: 8, code: 0, instruction: 56, owner: Some(74) },
        code: CodeLayout { name: 128, file: 112, first_line: 68, line_table: 136, size: 208, first_traceable: Some(192) },
        string: StringLayout { ascii_data: 40, other_data: 56 },
        lines: LineFormat::Locations,
        published: Some(Published {
            free_threaded: 16, finalizing: 32, first_interpreter: 40, next_interpreter: 64, first_thread: 72,
            next_thread: 192, interpreter: 200, innermost_frame: 208, pthread: 216, tid: 224,
            caller: 256, code: 264, instruction: 272, owner: 288,
        }),
    },
];
