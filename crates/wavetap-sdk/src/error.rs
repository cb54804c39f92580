//! What went wrong, as a code for programs and a sentence for people.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

/// The numbers are those of `wavetap_status`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Status {
    InvalidArgument = 1,
    OutOfResources,
    Finalized,
    NoSuchContext,
    NoSuchBuffer,
    NoSuchDevice,
    NoSuchCounter,
    NotStarted,
    InUse,
    Unavailable,
    InCallback,
    Recording,
    Internal,
}

#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Error {
    pub status: Status,
    /// The cause and the remedy.
    pub message: String,
}

impl Status {
    pub(crate) fn because(self, message: impl ToString) -> Error {
        Error { status: self, message: message.to_string() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
