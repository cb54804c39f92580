//! Read-only SQL over a recording: SQLite, with a virtual table for each of the recording's.

mod virtual_table;

use std::io;
use std::sync::Arc;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
pub use rusqlite::types::ValueRef as Value;

use crate::Recording;
use crate::schema::TABLES;

pub trait RowSink {
    fn header(&mut self, names: &[&str]) -> io::Result<()>;
    fn row(&mut self, values: &[Value]) -> io::Result<()>;
}

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error(
        "the query is not valid: {0}. `wavetap query --help` lists the tables and their columns"
    )]
    Invalid(String),
    #[error("a recording is read-only. Give one SELECT statement")]
    NotOneSelect,
    #[error("the query failed: {0}")]
    Failed(#[from] rusqlite::Error),
    #[error("cannot write the result: {0}")]
    Output(#[from] io::Error),
}

pub fn query(
    recording: Arc<Recording>,
    sql: &str,
    sink: &mut dyn RowSink,
) -> Result<(), QueryError> {
    let mut connection = Connection::open_in_memory()?;
    // Otherwise a mistyped "column" would quietly be a string.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.create_module(c"recording", &virtual_table::MODULE, Some(recording))?;
    for table in TABLES {
        connection.execute(&format!("CREATE VIRTUAL TABLE {} USING recording", table.name), [])?;
    }
    connection.authorizer(Some(|context: AuthContext| match context.action {
        AuthAction::Attach { .. } => Authorization::Deny,
        _ => Authorization::Allow,
    }))?;

    let mut statement = connection.prepare(sql).map_err(|error| match error {
        rusqlite::Error::MultipleStatement => QueryError::NotOneSelect,
        rusqlite::Error::SqlInputError { msg, .. } => QueryError::Invalid(msg),
        error
            if error.sqlite_error_code()
                == Some(rusqlite::ErrorCode::AuthorizationForStatementDenied) =>
        {
            QueryError::NotOneSelect
        }
        error if error.to_string().ends_with("may not be modified") => QueryError::NotOneSelect,
        error => QueryError::Invalid(error.to_string()),
    })?;
    let width = statement.column_count();
    if width == 0 || !statement.readonly() {
        return Err(QueryError::NotOneSelect);
    }
    let names: Vec<_> = statement.column_names().map(String::from).collect();
    let mut rows = statement.query([])?;
    // A query that fails at once prints nothing.
    let mut next = rows.next()?;
    sink.header(&names.iter().map(String::as_str).collect::<Vec<_>>())?;
    while let Some(row) = next {
        sink.row(&(0..width).map(|index| row.get_ref(index)).collect::<Result<Vec<_>, _>>()?)?;
        next = rows.next()?;
    }
    Ok(())
}
