//! What a start check has to say.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Refusal(String),
    /// A refusal that names a catalog tool. No caller is shown its text, since a caller may not be
    /// meant to know the tool or its tables.
    CatalogRefusal(String),
    Report(String),
}

impl Finding {
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Refusal(_) | Self::CatalogRefusal(_))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refusal(text) | Self::CatalogRefusal(text) => write!(f, "refusal: {text}"),
            Self::Report(text) => write!(f, "report: {text}"),
        }
    }
}
