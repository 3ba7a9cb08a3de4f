//! The process in which runs are made.

use super::fork_server::Preparation;
use super::shared::Board;
use super::{Server, channel};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;

/// What a fork server gives each of its workers.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    pub(super) socket: &'a UnixStream,
    pub(super) server: &'a dyn Server,
    pub(super) board: &'static Board,
    pub(super) preparation: &'a Preparation,
}

/// Makes the first run of one request. OS threads cannot be put back, so the process then ends.
pub(super) fn work_once(terms: Terms) {
    let Terms { socket, server, board, .. } = terms;
    let Ok(Ok(request)) = channel::receive(socket) else {
        return board.is_over.store(true, Relaxed);
    };
    board.owes_reply.store(true, Relaxed);
    board.runs.fetch_add(1, Relaxed);
    #[cfg(kernel)]
    let mut has_changed_captures = || terms.preparation.captured.has_changed_in(0..usize::MAX);
    #[cfg(not(kernel))]
    let mut has_changed_captures = || false;
    let reply = Box::leak(server.read(&request)).answer(0, &board.pulse, &mut has_changed_captures);
    #[cfg(interposing)]
    super::coverage::add_to_shared();
    board.owes_reply.store(false, Relaxed);
    board.is_over.store(channel::send(socket, Ok(&reply.bytes)).is_err(), Relaxed);
}
