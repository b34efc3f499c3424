//! Who may use the database. Grants are carried; accounts, whose passwords are secret, are not.

mod rights;

use segue_core::findings::warning;
use segue_core::{Finding, Phase, Plan, Result, Step};

use self::rights::Rights;
use super::script::Script;
use super::side;
use crate::MySql;
use crate::programs::quote_definer;
use crate::sql::table_name;

/// Adds a step for each grant that the target can be given, and a warning for the others.
pub async fn carry(
    source: &MySql,
    target: &MySql,
    script: &Script<'_>,
    plan: &mut Plan,
) -> Result<()> {
    let (here, there) = tokio::try_join!(Rights::read(source), Rights::read(target))?;
    let may_grant = there.may_grant;
    let moved = |name: &str| {
        plan.tables.iter().any(|table| table.name == table_name(name))
            || script.programs.iter().any(|program| program.is_named() && program.name == name)
    };
    for (account, rights) in there.lacking(&here, target, moved) {
        if !may_grant || !there.has_account(&account) {
            let message =
                format!("{account} has rights on the source that the target cannot be given yet");
            let remedy = there.remedy(target, &account, &rights);
            plan.findings.push(warning(format!("account:{account}"), message, remedy));
            continue;
        }
        let quoted = quote_definer(&account);
        plan.steps.extend(rights.iter().map(|right| Step {
            phase: Phase::Constraints,
            label: format!("GRANT {right} TO {account}"),
            sql: format!("GRANT {right} TO {quoted}"),
            undo: Some(format!("REVOKE {right} FROM {quoted}")),
            table: None,
        }));
    }
    Ok(())
}

/// The accounts that are at work in `from`, and could not do the same in `to`.
pub async fn lockouts(from: &MySql, to: &MySql) -> Result<Vec<Finding>> {
    let (here, there) = tokio::try_join!(Rights::read(from), Rights::read(to))?;
    let (Some(accounts), Some(known)) = (&here.accounts, &there.accounts) else {
        return Ok(Vec::new());
    };
    let mut processes = from.session().await?.processes().await?;
    processes.retain(|process| process.database == from.name());
    let labels = side::object_labels(to).await?;
    let moved =
        |name: &str| labels.iter().any(|it| it.ends_with(&format!(" {}", table_name(name))));
    let lacking = there.lacking(&here, to, moved);

    let user = |account: &str| account.rsplit_once('@').map(|(user, _)| user.to_owned());
    let is_at_work = |account: &&String| {
        **account != here.own_account
            && processes.iter().any(|it| user(account).as_ref() == Some(&it.user))
    };
    let lockout = |account: &String| {
        let rights = lacking.get(account).map_or(&[][..], Vec::as_slice);
        let problem = match known.iter().any(|other| user(other) == user(account)) {
            false => "does not exist",
            true if rights.is_empty() => return None,
            true => "has fewer rights",
        };
        Some(Finding::choice(
            format!("lockout:{account}"),
            format!(
                "{account} is connected to the {}, and on the {} it {problem}",
                from.role, to.role
            ),
            there.remedy(to, account, rights),
            "switch all the same",
        ))
    };
    Ok(accounts.iter().filter(is_at_work).filter_map(lockout).collect())
}
