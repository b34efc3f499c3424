mod apply;
mod demo;
mod end;
mod ldes;
mod once;
mod operate;
mod proxy;
mod show;
mod work;

use segue_core::{Direction, Result, WorkflowName};
use segue_engine::CompleteOptions;

pub use self::ldes::LdesArgs;
use crate::args::{Cli, Command, ProcessRole};
use crate::output::{Exit, Output};
use crate::stored::{Spec, Stored, open_store};

pub async fn run(cli: Cli, output: &Output) -> Result<Exit> {
    let control = cli.control.as_deref();
    let stored = async |name: WorkflowName| {
        Result::<_>::Ok(Stored { store: open_store(control).await?, name })
    };
    match cli.command {
        Command::Check { databases, cursor, via, copy } => {
            let spec = Spec { cursor: cursor.into(), via, ..Spec::new(databases, None)? };
            once::check(spec, copy, output).await
        }
        Command::Copy { databases, tuning } => {
            once::copy(Spec::new(databases, Some(tuning))?, output).await
        }
        Command::Move { name, databases, tuning, cursor, via, role, route, hooks } => {
            let replicas = [route.source_replica, route.target_replica];
            let spec = Spec::new(databases, Some(tuning))?;
            let spec = Spec { cursor: cursor.into(), via, route: route.route, replicas, ..spec };
            match role {
                ProcessRole::Worker => work::start(&stored(name).await?, spec, hooks, output).await,
                ProcessRole::Apply => apply::apply(&name, &spec, output).await,
            }
        }
        Command::Run { name, role: ProcessRole::Apply, .. } => {
            apply::resume(&stored(name).await?, output).await
        }
        Command::Run { name, role: ProcessRole::Worker, recopy, accept } => {
            work::resume(&stored(name).await?, &recopy, accept, output).await
        }
        Command::Show { name, watch } => {
            show::show(open_store(control).await?, name, watch, output).await
        }
        Command::Wait { name, timeout } => {
            operate::wait(&stored(name).await?, timeout, output).await
        }
        Command::Verify { name, repair } => {
            operate::verify(&stored(name).await?, repair, output).await
        }
        Command::Switch(switch) => {
            let stored = stored(switch.name.clone()).await?;
            operate::switch(&stored, switch, Direction::Forward, output).await
        }
        Command::Reverse(switch) => {
            let stored = stored(switch.name.clone()).await?;
            operate::switch(&stored, switch, Direction::Reverse, output).await
        }
        Command::Complete { name, drop_source, source_gone, accept, yes } => {
            let options = CompleteOptions { drop_source, source_gone };
            end::complete(&stored(name).await?, options, accept, yes, output).await
        }
        Command::Proxy(args) => proxy::proxy(open_store(control).await?, args, output).await,
        Command::Ldes(args) => ldes::ldes(&args, output).await,
        Command::Demo => demo::demo(output).await,
        Command::Abort { name, keep_data, yes } => {
            end::abort(&stored(name).await?, keep_data, yes, output).await
        }
    }
}
