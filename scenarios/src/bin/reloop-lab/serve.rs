//! `reloop-lab serve`.

use crate::Verdict;
use crate::output::say;
use reloop::{Reactor, Result};
use reloop_scenarios::lab;
use std::time::Duration;

/// How long requests in progress have to finish after Ctrl-C.
const GRACE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    /// The port on 127.0.0.1; 0 takes a free one
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// The number of event loops
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..=256))]
    loops: u16,
}

pub fn serve(arguments: Arguments, json: bool) -> Verdict {
    if json {
        return Err("`serve` has no JSON form; its endpoints answer in JSON".into());
    }
    until_interrupted(arguments).map(|()| true).map_err(|error| error.to_string())
}

fn until_interrupted(Arguments { port, loops }: Arguments) -> Result<()> {
    Reactor::builder().loops(loops.into()).build()?.run(move |reactor| async move {
        lab::deploy_pricing(&reactor).await?;
        let app = lab::routes().build()?;
        let server = lab::listen(&reactor, port, app.clone()).await?;
        say(format_args!("listening on http://{}", server.local_addr()));
        say(format_args!("\n{}\nCtrl-C stops it.", app.table()));
        tokio::signal::ctrl_c().await?;
        server.shutdown(GRACE).await
    })?
}
