pub mod demo;
pub mod doctor;
pub mod query;
pub mod record;
pub mod summary;
