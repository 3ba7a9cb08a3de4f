//! Closing a connection so that the peer can still read what it was sent.

use super::wire::Transport;
use crate::time;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// How long a peer has to close its side, once we have closed ours.
pub(crate) const LINGER: Duration = Duration::from_secs(2);

/// How long the peer has to answer the last thing written, which it must first get to.
pub(crate) fn time_to_answer(stream: &(impl Transport + ?Sized)) -> Duration {
    LINGER.max(stream.wire().time_to_drain())
}

/// Closes the sending side, and reads until the peer closes too. Closing with unread input sends a
/// reset, which can make a peer that is still writing lose the message that says why it should stop.
pub(crate) async fn linger(stream: &mut (impl Transport + ?Sized)) {
    _ = time::timeout(time_to_answer(stream), async {
        _ = stream.shutdown().await;
        let mut unwanted = vec![0; 8192];
        while matches!(stream.read(&mut unwanted).await, Ok(1..)) {}
    })
    .await;
}
