//! Wraps any C function whose arguments and result are integers or pointers, knowing only their number.
//!
//! Each argument takes a whole register or stack slot. The upper half of a 32-bit one is junk.

/// The wrapped function.
pub type Next<'a> = &'a dyn Fn(&[usize]) -> usize;

/// Where a function puts its status.
#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Returned,
    LastArgument,
    Nowhere,
}

/// The place of a name in a table. Use it in `const` blocks, where it costs nothing.
pub const fn position<T>(table: &[(&str, T)], name: &str) -> Option<usize> {
    let mut index = 0;
    while index < table.len() {
        if table[index].0.as_bytes().eq_ignore_ascii_case(name.as_bytes()) {
            return Some(index);
        }
        index += 1;
    }
    None
}

/// Calls the function at `address`, unless that is 0. Arguments that are not given are 0.
///
/// # Safety
/// The arguments must be valid for that function.
pub unsafe fn invoke<const N: usize>(address: usize, arguments: [usize; N]) -> Option<usize> {
    type Word = usize;
    type Function =
        Option<unsafe extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word) -> Word>;
    const { assert!(N <= 8) };
    let [a, b, c, d, e, f, g, h] =
        std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: a C function ignores arguments past its own; the rest is the caller's promise.
    unsafe {
        std::mem::transmute::<usize, Function>(address)
            .map(|function| function(a, b, c, d, e, f, g, h))
    }
}

/// The address of a wrapper that runs `$body`, given the arguments and the function at `$address`.
macro_rules! wrapper {
    (absent, $($rest:tt)*) => { None };
    (0, $($rest:tt)*) => { wrapper!(@ [] $($rest)*) };
    (1, $($rest:tt)*) => { wrapper!(@ [a] $($rest)*) };
    (2, $($rest:tt)*) => { wrapper!(@ [a b] $($rest)*) };
    (3, $($rest:tt)*) => { wrapper!(@ [a b c] $($rest)*) };
    (4, $($rest:tt)*) => { wrapper!(@ [a b c d] $($rest)*) };
    (5, $($rest:tt)*) => { wrapper!(@ [a b c d e] $($rest)*) };
    (6, $($rest:tt)*) => { wrapper!(@ [a b c d e f] $($rest)*) };
    (7, $($rest:tt)*) => { wrapper!(@ [a b c d e f g] $($rest)*) };
    (8, $($rest:tt)*) => { wrapper!(@ [a b c d e f g h] $($rest)*) };
    (9, $($rest:tt)*) => { wrapper!(@ [a b c d e f g h i] $($rest)*) };
    (10, $($rest:tt)*) => { wrapper!(@ [a b c d e f g h i j] $($rest)*) };
    (11, $($rest:tt)*) => { wrapper!(@ [a b c d e f g h i j k] $($rest)*) };
    (12, $($rest:tt)*) => { wrapper!(@ [a b c d e f g h i j k l] $($rest)*) };
    (13, $($rest:tt)*) => { wrapper!(@ [a b c d e f g h i j k l m] $($rest)*) };
    (14, $($rest:tt)*) => { wrapper!(@ [a b c d e f g h i j k l m n] $($rest)*) };
    (@word $argument:ident) => { usize };
    (@ [$($argument:ident)*] $address:expr, |$arguments:ident, $next:ident| $body:expr) => {{
        type Function = unsafe extern "C" fn($(wrapper!(@word $argument)),*) -> usize;
        unsafe extern "C" fn wrapper($($argument: usize),*) -> usize {
            let ($arguments, address) = (&mut [$($argument),*], $address);
            // SAFETY: a wrapper is installed only in place of a function with this many arguments.
            unsafe {
                let $next: $crate::wrapping::Next = &|arguments| {
                    let &[$($argument),*] = arguments else { unreachable!() };
                    std::mem::transmute::<usize, Function>(address)($($argument),*)
                };
                $body
            }
        }
        Some(wrapper as Function as usize)
    }};
}

pub(crate) use wrapper;
