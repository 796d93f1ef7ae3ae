//! What the files alone give reason to report.

use super::finding::Finding;
use crate::base::calendar;
use crate::config::{Caller, Config, Listen, Mode};
use crate::tools::registry;

pub fn reports(config: &Config) -> Vec<Finding> {
    let mut reports = Vec::new();
    if let Listen::Http(http) = &config.listen
        && http.tls.is_none()
        && !http.is_loopback
    {
        reports.push(format!(
            "listen: tokens and results cross the network to {} in cleartext. Set tls, unless something in front encrypts.",
            http.address
        ));
    }
    if config.site.oidc.as_ref().is_some_and(|it| it.access_scopes().len() < it.scopes.len()) {
        reports.push("oidc.scopes: offline_access is passed over. A client that wants a refresh token asks for it by itself.".into());
    }
    for statement in &config.catalog.unlisted {
        reports.push(format!(
            "statement {statement} is listed in no tools.yaml, so it is not served."
        ));
    }
    for tool in &config.catalog.tools {
        if registry::named(&tool.name).is_some() {
            reports.push(format!(
                "tool {} has the name of a built-in tool, which is therefore not served.",
                tool.name
            ));
        }
        let (own, all) = (tool.limits, config.limits);
        let raised = [
            ("rows", own.rows > all.rows, own.rows.to_string()),
            ("bytes", own.bytes > all.bytes, own.bytes.to_string()),
            ("timeout", own.timeout > all.timeout, format!("{:?}", own.timeout)),
            ("write_rows", own.write_rows > all.write_rows, own.write_rows.to_string()),
            ("drop_rows", own.drop_rows() > all.drop_rows(), own.drop_rows().to_string()),
        ];
        for (cap, _, value) in raised.into_iter().filter(|(_, is_raised, _)| *is_raised) {
            reports.push(format!("tool {} raises the limit {cap} to {value}.", tool.name));
        }
    }
    if let Mode::Standalone { callers } = &config.mode {
        for caller in callers {
            reports.extend(unguarded_column(config, caller));
            if caller.expires.is_some_and(|end| calendar::seconds() >= end) {
                reports.push(format!("caller {} has expired, and is not let in.", caller.name));
            }
            for tool in config.catalog.tools.iter().filter(|tool| caller.tools.contains(&tool.name))
            {
                let mut needed = tool.params.iter().filter_map(|parameter| parameter.from.as_ref());
                if let Some(name) =
                    needed.find(|name| caller.context.iter().all(|(own, _)| own != *name))
                {
                    reports.push(format!("caller {}: tool {} is always refused, since it has no {name} in its context.", caller.name, tool.name));
                }
            }
            for tool in &caller.tools {
                if let Some(why) = why_not_served(config, tool, &caller.databases) {
                    reports
                        .push(format!("caller {}: tool {tool} is not served: {why}.", caller.name));
                }
            }
        }
    }
    reports.into_iter().map(Finding::Report).collect()
}

/// A column that one of a caller's logins must not read, and another may. A write can return it too.
fn unguarded_column(config: &Config, caller: &Caller) -> Option<String> {
    let login_of = |name: &String| {
        let reviewed = config.catalog.tools.iter().any(|tool| tool.name == *name);
        Some(caller.login(registry::named(name).filter(|_| !reviewed)?.login()))
    };
    let used = Vec::from_iter(caller.tools.iter().filter_map(login_of));
    config.databases.iter().filter(|it| caller.databases.contains(&it.name)).find_map(|database| {
        let logins = database.logins.iter().filter(|login| login.names.iter().any(|name| used.contains(&&**name)));
        logins.clone().flat_map(|login| &login.must_not_read).find_map(|hidden @ (table, column)| {
            let open = logins.clone().find(|login| !login.must_not_read.contains(hidden))?.names.join("/");
            Some(format!(
                "caller {}: it also has tools on the login {open} of {}, which may read {table}.{column}. Add that to its must_not_read.",
                caller.name, database.name
            ))
        })
    })
}

fn why_not_served(config: &Config, name: &str, databases: &[String]) -> Option<&'static str> {
    let is_taken = config.catalog.tools.iter().any(|tool| tool.name == name);
    let Some(builtin) = registry::named(name).filter(|_| !is_taken) else {
        return match config.catalog.tools.iter().find(|tool| tool.name == name) {
            Some(tool) if tool.databases.iter().any(|name| databases.contains(name)) => None,
            Some(_) => Some("it offers none of the caller's databases"),
            None => Some("no built-in or catalog tool has that name"),
        };
    };
    let mut theirs = config.databases.iter().filter(|database| databases.contains(&database.name));
    if builtin.needs > config.free_sql {
        Some("free_sql does not allow it")
    } else if let Some(why) = registry::why_left_out(name, config) {
        Some(why)
    } else if databases.is_empty() && builtin.takes_database() {
        Some("the caller has no database")
    } else if builtin.writes() && !theirs.any(|database| database.has_login("write")) {
        Some("none of the caller's databases has a write login")
    } else {
        None
    }
}
