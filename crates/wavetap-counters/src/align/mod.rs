//! Finds each dispatch of one run in another run of the same program.
