//! The table that a file is loaded into.

use serde::Deserialize;

use super::value::number::Digits;
use super::value::{ClockRoom, Item, Kind, Length};
use crate::base::error::{Result, ToolError};
use crate::db::{Ident, Param, Sql, oid};
use crate::tools::context::Context;
use crate::tools::table::resolved::Table;

/// Postgres adds this to the modifier of a text or a number.
const MODIFIER_OFFSET: i32 = 4;
const MICROSECONDS: usize = 6;

#[derive(Default)]
pub struct Destination {
    /// With its schema, if that is known.
    pub name: Vec<Ident>,
    pub columns: Vec<Column>,
    /// Each with whether it is the primary one.
    pub keys: Vec<(bool, Vec<String>)>,
    pub has_triggers: bool,
    /// `COPY` refuses row security and most views, and passes over rules.
    pub refuses_copy: bool,
    /// The statement that would let the login make a temporary table, if it may not.
    pub temp_grant: Option<String>,
}

/// A row of columns.sql.
#[derive(Default, Deserialize)]
pub struct Column {
    pub name: String,
    /// This and the following are those of the type under any domains.
    pub type_oid: u32,
    pub category: char,
    pub modifier: i32,
    /// Without the modifier, and with it. The first is `numeric` for `money`, whose own text depends on the locale.
    pub plain_type: String,
    pub r#type: String,
    pub is_required: bool,
    pub is_generated: bool,
    pub is_always_identity: bool,
    pub default: Option<String>,
    pub sequence: Option<Sequence>,
    /// The type and the modifier of the items of an array or a range, under any domains.
    pub item: Option<(u32, i32)>,
    /// The symbol of the login's currency.
    pub currency: String,
}

#[derive(Deserialize)]
pub struct Sequence {
    pub oid: u32,
    pub name: String,
    pub ascends: bool,
    /// The last value that it is known to have given out, and the last that it can.
    #[serde(deserialize_with = "exact")]
    pub last: i64,
    #[serde(deserialize_with = "exact")]
    pub end: i64,
    pub may_move: bool,
    pub login: String,
}

fn exact<'de, D: serde::Deserializer<'de>>(text: D) -> Result<i64, D::Error> {
    String::deserialize(text)?.parse().map_err(serde::de::Error::custom)
}

impl Destination {
    pub async fn of(context: &Context<'_>, table: &Table) -> Result<Self> {
        let question = |sql| Sql::with(sql, [Param::Text(table.facts.oid.to_string())]);
        let columns: Vec<Column> =
            context.target.fetch(question(include_str!("columns.sql"))).await?;
        let about = context.target.fetch(question(include_str!("table.sql"))).await?.pop();
        let (keys, has_triggers, temp_grant) = about.unwrap_or_default();
        if columns.iter().all(|it| it.is_generated) {
            let why = format!("this login may not insert into {}.", table.quoted());
            return Err(ToolError::invalid(why));
        }
        let refuses_copy = table.facts.has_policies || !table.facts.is_ordinary;
        let name = table.names().map(Ident::clone).into();
        Ok(Self { name, columns, keys, has_triggers, refuses_copy, temp_grant })
    }
}

impl Column {
    pub fn kind(&self) -> Kind {
        let item = || {
            self.item.map_or(Item::Other, |(oid, modifier)| Item::of(self.kind_of(oid, modifier)))
        };
        match self.category {
            'A' => Kind::Array(item()),
            'R' => Kind::Range(item()),
            _ => self.kind_of(self.type_oid, self.modifier),
        }
    }

    fn kind_of(&self, type_oid: u32, modifier: i32) -> Kind {
        let size = (modifier >= MODIFIER_OFFSET).then(|| modifier - MODIFIER_OFFSET);
        let decimals = usize::try_from(modifier).unwrap_or(MICROSECONDS);
        let room = |has_zone| ClockRoom { decimals, has_zone };
        match type_oid {
            oid::BOOL => Kind::Bool,
            oid::INT2 => Kind::Integer { bits: 16 },
            oid::INT4 => Kind::Integer { bits: 32 },
            oid::INT8 => Kind::Integer { bits: 64 },
            // The precision has the upper half, and the scale the lowest eleven bits, with a sign.
            oid::NUMERIC => Kind::Numeric(size.map(|size| {
                let scale = i64::from((size << 21) >> 21);
                Digits { whole: i64::from(size >> 16) - scale, scale }
            })),
            oid::FLOAT4 | oid::FLOAT8 => Kind::Float { is_single: type_oid == oid::FLOAT4 },
            oid::MONEY => Kind::Money(self.currency.chars().next().unwrap_or('$')),
            oid::DATE => Kind::Date,
            oid::TIMESTAMP | oid::TIMESTAMPTZ => {
                Kind::Timestamp(room(type_oid == oid::TIMESTAMPTZ))
            }
            oid::TIME | oid::TIMETZ => Kind::Time(room(type_oid == oid::TIMETZ)),
            oid::JSON | oid::JSONB => Kind::Json,
            oid::CHAR => Kind::Text(Length::Bytes(1)),
            oid::NAME => Kind::Text(Length::Bytes(63)),
            _ if self.category == 'S' => {
                Kind::Text(size.map_or(Length::Any, |it| Length::Characters(it as usize)))
            }
            _ => Kind::Other,
        }
    }

    /// Whether it could round a value unnoticed, as `interval month` does by its modifier and `money` by its locale.
    pub fn needs_check(&self) -> bool {
        self.modifier >= 0 && matches!(self.category, 'T' | 'A') || self.type_oid == oid::MONEY
    }
}
