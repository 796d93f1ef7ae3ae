//! What one run of `setup` leaves for the next, as JSON in each role's comment.

use serde::{Deserialize, Serialize};

use crate::base::SETUP_MARK;
use crate::base::error::{Result, ToolError};

/// A schema, a table and a column, with the table's OID and the column's number, which follow a renaming.
pub type Hidden = (String, String, String, u32, i16);

#[derive(Default, Deserialize, Serialize)]
pub struct Comment {
    pub database: String,
    pub hidden: Vec<Hidden>,
    /// The schema, table and column of each `-show`.
    #[serde(default)]
    pub shown: Vec<[String; 3]>,
    /// Empty for all.
    #[serde(default)]
    pub schemas: Vec<String>,
    /// The relations that another run would not grant either, so that no listing asks for one.
    #[serde(default)]
    pub left_out: Vec<u32>,
    /// The role that `-owner` has named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

impl Comment {
    /// Refuses a role that `setup` has not made for this database, since it may have any rights.
    pub fn read(text: &str, role: &str, database: &str) -> Result<Self> {
        let comment =
            text.strip_prefix(SETUP_MARK).and_then(|json| serde_json::from_str::<Self>(json).ok());
        comment.filter(|it| it.database == database).ok_or_else(|| ToolError::invalid(format!(
            "the role {role} exists, and setup has not made it for this database. Choose other names with -name, as in -name my_agent."
        )))
    }

    pub fn text(&self) -> String {
        format!("{SETUP_MARK}{}", serde_json::to_string(self).expect("names serialise"))
    }
}
