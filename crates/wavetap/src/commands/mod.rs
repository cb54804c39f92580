pub mod analyze;
pub mod demo;
pub mod doctor;
pub mod export;
pub mod import;
mod known_answers;
pub mod query;
pub mod record;
pub mod summary;
