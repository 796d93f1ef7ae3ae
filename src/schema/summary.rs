//! The `values` of `describe_table`: what each column holds, in short.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::base::error::Result;
use crate::db::{Target, oid, value};
use crate::schema::map::model::Column;
use crate::schema::map::samples::{Profile, is_json};
use crate::schema::map::view::MapView;

/// A column with no more values than this shows them all.
const FEW: usize = 12;
const MOST_COMMON: usize = 8;
const EXAMPLES: usize = 3;

#[derive(Default, Serialize)]
pub struct Summary {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    common: Vec<Box<RawValue>>,
    /// A few values of a column in which none is common.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    examples: Vec<Box<RawValue>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    elements: Vec<Box<RawValue>>,
    /// `common` or `elements` holds every value that the column has.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    range: Option<[Box<RawValue>; 2]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    paths: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    nulls: Option<f64>,
    /// It rests on statistics or a sample, so the real range may be wider.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    estimated: bool,
}

/// By the column's name.
pub async fn of_columns(
    target: &Target<'_>,
    map_view: &MapView,
    table: Option<usize>,
) -> Result<HashMap<String, Summary>> {
    let Some(table) = table else { return Ok(HashMap::new()) };
    let profiles =
        map_view.whole_sample(target, table).await?.into_iter().flat_map(|sample| sample.columns);
    let summaries = profiles.map(|(position, profile)| {
        let column = &map_view.map.tables[table].columns[position];
        (column.name.clone(), summarize(column, &profile))
    });
    Ok(summaries.collect())
}

fn summarize(column: &Column, profile: &Profile) -> Summary {
    let texts = || profile.values.iter().map(|value| &*value.text);
    let category = column.r#type.category;
    let json = |text: &str| {
        value::raw(if category == 'A' { oid::TEXT } else { column.r#type.base_oid }, text)
    };
    let first = |count| texts().take(count).map(json).collect();
    // A rare null must not round to none.
    let nulls =
        (profile.share_of_nulls > 0.0).then(|| (profile.share_of_nulls * 1000.0).ceil() / 1000.0);
    let mut summary = Summary { nulls, estimated: !profile.is_whole, ..Default::default() };
    let is_few = profile.distinct <= FEW && profile.values.len() <= FEW;
    summary.range =
        match category {
            'N' => ends(texts().filter_map(|text| {
                Some((text.parse::<f64>().ok().filter(|it| !it.is_nan())?, text))
            })),
            // Dates and times are written with their largest part first.
            'D' => ends(texts().map(|text| (text, text))),
            _ => None,
        }
        .map(|ends| ends.map(json));
    match category {
        _ if is_json(column) => summary.paths = texts().map(String::from).collect(),
        'A' => {
            (summary.elements, summary.complete) =
                (first(FEW), profile.is_complete && profile.values.len() <= FEW)
        }
        _ if is_few && (summary.range.is_none() || profile.repeated > 0) => {
            (summary.common, summary.complete) = (first(FEW), profile.is_complete);
        }
        _ if profile.repeated > 0 => summary.common = first(profile.repeated.min(MOST_COMMON)),
        _ if summary.range.is_none() => summary.examples = first(EXAMPLES),
        _ => {}
    }
    summary
}

fn ends<'a, K: PartialOrd + Copy>(
    values: impl Iterator<Item = (K, &'a str)>,
) -> Option<[&'a str; 2]> {
    let widen = |[least, most]: [(K, &'a str); 2], [next, _]: [(K, &'a str); 2]| {
        [if next.0 < least.0 { next } else { least }, if next.0 > most.0 { next } else { most }]
    };
    Some(values.map(|value| [value; 2]).reduce(widen)?.map(|(_, text)| text))
}
