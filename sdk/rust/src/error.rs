use std::fmt;

/// The result of a rule, or of reading a [`Value`](crate::Value).
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call is denied or a config refused. Make one from any text, with `into`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub(crate) String);

impl From<String> for Error {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for Error {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
