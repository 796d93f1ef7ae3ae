//! Turns a connection string, its service and the environment into libpq's keywords and values.
//! The string may be one that was written for a framework.

mod entry;
mod error;
mod frameworks;
mod keywords;
mod pairs;
mod scheme;
mod service;
mod settings;
mod url;

pub use self::error::DsnError;
use self::scheme::Dialect;
pub(crate) use self::settings::Settings;
use crate::environment::Environment;

/// Collects the settings. A value in the string wins over one in the service file, and that wins
/// over an environment variable.
pub(crate) fn gather(dsn: &str, environment: &Environment) -> Result<Settings, DsnError> {
    let mut settings = Settings::default();
    let dsn = scheme::unquoted(dsn.trim_start_matches('\u{feff}').trim_start());
    let url = scheme::split(dsn)?;
    match url {
        Some((dialect, rest)) => url::parse(rest.trim_end(), dialect, &mut settings)?,
        None => pairs::parse(dsn, &mut settings)?,
    }
    frameworks::translate(&mut settings, url.map_or(Dialect::Libpq, |(dialect, _)| dialect))?;
    let service = settings.get("service").map(str::to_owned);
    if let Some(name) = service.or_else(|| environment.variable("PGSERVICE")) {
        settings.fill(service::find(&name, environment)?);
    }
    settings.fill(keywords::from_variables(environment));
    keywords::refuse_demands(&settings)?;
    settings.refuse_strays()?;
    frameworks::complete(&mut settings);
    Ok(settings)
}
