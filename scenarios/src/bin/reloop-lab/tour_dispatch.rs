//! The tour's look at HTTP dispatch.

use crate::output::say;
use reloop::http::{Client, ResponseExt};
use reloop::{Reactor, Result};
use reloop_scenarios::lab::{self, Answer};

const ENDPOINTS: [&str; 6] =
    ["sync", "uni", "blocking-uni", "non-blocking", "virtual", "virtual-uni"];

pub fn show() -> bool {
    say(
        "Which thread serves a request, over real HTTP. `reloop-lab serve` offers these and more.\n",
    );
    let shown = Reactor::builder().loops(2).build().and_then(|reactor| reactor.run(ask_each)?);
    shown.inspect_err(|error| say(format_args!("The lab failed: {error}"))).is_ok()
}

async fn ask_each(reactor: Reactor) -> Result<()> {
    let row = |path: &str, thread: &str, context: &str| {
        say(format_args!("    {path:22}  {thread:16}  {context}"));
    };
    let address = lab::listen(&reactor, 0, lab::routes().build()?).await?.local_addr();
    let client = Client::new();
    row("path", "thread", "context");
    for endpoint in ENDPOINTS {
        let path = format!("/dispatch/{endpoint}");
        let Answer { thread, .. } = client.get(format!("http://{address}{path}")).await?.json()?;
        row(&path, &thread.name, if thread.duplicated { "duplicated" } else { "root" });
    }
    say("");
    Ok(())
}
