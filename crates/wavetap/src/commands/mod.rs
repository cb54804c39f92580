pub mod demo;
pub mod doctor;
mod known_answers;
pub mod query;
pub mod record;
pub mod summary;
