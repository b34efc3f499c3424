//! A whole move between two SQLite files, made with the real commands while a shop takes orders.

mod shop;
mod terminal;

use std::path::Path;

use segue_core::{Error, Result};
use serde_json::json;

use self::shop::{Clerks, FILES};
use self::terminal::Terminal;
use crate::host::stop_signal;
use crate::output::{Exit, Output};

const ORDERS_PER_ACT: usize = 100;

pub async fn demo(output: &Output) -> Result<Exit> {
    let stopped = stop_signal();
    let folder = tempfile::Builder::new().prefix("segue-demo-").tempdir();
    let folder = folder.map_err(|error| Error::failed(format!("cannot make a folder: {error}")))?;
    tokio::select! {
        result = perform(folder.path(), output) => result.map(|()| Exit::Done),
        () = stopped => Err(Error::failed("the demo was interrupted")),
    }
}

async fn perform(folder: &Path, output: &Output) -> Result<()> {
    let terminal = Terminal { folder, output };
    let [old, new] = FILES;
    let urls = format!("--from sqlite:{old} --to sqlite:{new}");
    shop::create(&folder.join(old))?;
    let mut clerks = Clerks::start(folder);
    terminal.say(&format!(
        "{old} is a new shop in {}. Clerks place orders all along, and note\n\
         each in a ledger. When a file refuses an order, they turn to the other.",
        folder.display()
    ));
    terminal.run(&format!("check {urls}")).await?;

    terminal.say("Copy the rows, and then stream the changes.");
    let mut worker = terminal.start(&format!("move shop {urls}"))?;
    let steps = async {
        terminal.run("wait shop").await?;
        clerks.place_more_in(old, ORDERS_PER_ACT).await?;
        terminal.say("Compare both files exactly, while orders keep coming.");
        terminal.run("verify shop").await?;
        terminal.say(&format!("Close {old} to writes, and open {new}. Changes now flow back."));
        terminal.run("switch shop").await?;
        clerks.place_more_in(new, ORDERS_PER_ACT).await?;
        terminal.say(&format!("Go back, with the orders that {new} has taken."));
        terminal.run("reverse shop").await?;
        clerks.place_more_in(old, ORDERS_PER_ACT).await?;
        let ledger = clerks.stop()?;
        terminal.say("The clerks stop.");
        terminal.run("wait shop").await.map(|()| ledger)
    };
    let ledger = tokio::select! {
        ledger = steps => ledger?,
        error = worker.failure() => return Err(error),
    };
    FILES.iter().try_for_each(|file| ledger.audit(&folder.join(file)))?;

    terminal.say("`segue complete` would end a move that has switched. This one is called off.");
    terminal.run("abort shop --yes").await?;
    worker.finish().await?;
    let [in_old, in_new] = FILES.map(|file| ledger.taken_by(file));
    let orders = in_old + in_new;
    output.result(
        &json!({"orders": orders, "taken_by_target": in_new, "ledger_matches": true}),
        || {
            format!(
                "\nThe ledger has {orders} orders: {old} took {in_old}, and {new} took {in_new}.\n\
             Both files held each of them exactly once, and the stock that goes with them."
            )
        },
    );
    Ok(())
}
