//! The viewer: its index, server and page.
