//! What an SQL text does, by a parser's reading: its kinds of statement, tables and functions.
//!
//! A rule is only as good as the match between this reading and the database's. So text that the
//! two are known to read differently is an error, which never helps the caller.

#[cfg(test)]
mod tests;
mod walk;

use std::collections::BTreeSet;

use sqlparser::dialect::dialect_from_str;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

/// SQL Server is not among them: it needs no `;` between statements, so that the parser takes the
/// second of `SELECT 1 SHUTDOWN` for a column's name.
pub const DIALECTS: &[&str] =
    &["postgres", "mysql", "sqlite", "bigquery", "clickhouse", "duckdb", "redshift", "snowflake"];
pub const MAX_BYTES: usize = 64 << 10;
/// The parser tries some brackets in two ways, so its time can double with each level.
const MAX_NESTING: usize = 16;
/// A chain such as `1+1+…` is a tree as deep as it is long, and is dropped by recursion.
const STACK_PER_BYTE: usize = 512;
const MIN_STACK_BYTES: usize = 256 << 10;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// How many there are between semicolons.
    pub statements: usize,
    pub kinds: BTreeSet<String>,
    pub tables: BTreeSet<String>,
    pub functions: BTreeSet<String>,
}

/// None quotes the text, as the parser's own messages do.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SqlError {
    #[error("the SQL is over 64 KiB")]
    TooLong,
    #[error("the SQL has brackets over {MAX_NESTING} deep")]
    TooDeep,
    #[error("the SQL cannot be parsed as {0}")]
    Syntax(String),
    #[error("the SQL has {0}, which databases read in more than one way")]
    Ambiguous(&'static str),
}

pub fn summarize(text: &str, dialect: &str) -> Result<Summary, SqlError> {
    if text.len() > MAX_BYTES {
        return Err(SqlError::TooLong);
    }
    refuse_ambiguous_text(text, dialect)?;
    let stack = MIN_STACK_BYTES + text.len() * STACK_PER_BYTE;
    stacker::maybe_grow(stack, stack, || parse_and_walk(text, dialect))
}

fn refuse_ambiguous_text(text: &str, dialect: &str) -> Result<(), SqlError> {
    let has_lone_return = text.split('\r').skip(1).any(|rest| !rest.starts_with('\n'));
    if text.contains('\0') || has_lone_return {
        return Err(SqlError::Ambiguous("a NUL or a lone carriage return"));
    }
    // Whether these run depends on the server's make and version.
    if dialect == "mysql" && (text.contains("/*!") || text.contains("/*M!")) {
        return Err(SqlError::Ambiguous("an executable comment"));
    }
    Ok(())
}

fn parse_and_walk(text: &str, dialect_name: &str) -> Result<Summary, SqlError> {
    let syntax = || SqlError::Syntax(dialect_name.to_owned());
    let dialect = dialect_from_str(dialect_name).ok_or_else(syntax)?;
    let tokens = Tokenizer::new(&*dialect, text).tokenize().map_err(|_| syntax())?;
    refuse_ambiguous_tokens(&tokens)?;
    let mut parser = Parser::new(&*dialect).with_tokens(tokens);
    let statements = parser.parse_statements().map_err(|_| syntax())?;
    // The parser stops without complaint at an `END`, which PostgreSQL takes for a column's name.
    if parser.peek_token_ref().token != Token::EOF {
        return Err(syntax());
    }
    Ok(walk::summary_of(&statements, dialect_name))
}

fn refuse_ambiguous_tokens(tokens: &[Token]) -> Result<(), SqlError> {
    let mut depth = 0_usize;
    for token in tokens {
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
            Token::RParen | Token::RBracket | Token::RBrace => depth = depth.saturating_sub(1),
            // As in PostgreSQL's `U&"d\0061ta"`.
            Token::Word(word) if word.value.contains('\\') => {
                return Err(SqlError::Ambiguous("a backslash in a name"));
            }
            _ => {}
        }
        if depth > MAX_NESTING {
            return Err(SqlError::TooDeep);
        }
    }
    Ok(())
}
