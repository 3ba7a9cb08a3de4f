//! The peer is an in-memory pipe, since a socket takes as much as the kernel likes.

use crate::oracle::Observed;
use crate::oracle::bench::{Bench, flush, on};
use crate::oracle::watch::{both, kind};
use futures_util::{StreamExt, stream};
use reloop::stream::{ReadStream, WriteQueue};
use reloop::thread::block_on;
use reloop::{Completion, Context, Result};
use serde_json::json;
use tokio::io::{AsyncReadExt, DuplexStream, duplex};

cases!(
    full_queue_accepts_writes,
    parked_writes_fail_with_connection,
    watermarks,
    full_comes_after_unwritable,
    writes_from_off_the_loop_park,
    drain_fires_once_per_transition,
    pipe_pauses_while_sink_is_full,
);

const FLOOD: usize = 256 << 10;

/// A queue whose peer takes `room` bytes, and more only as it is read.
fn connect(context: &Context, room: usize) -> (WriteQueue, DuplexStream) {
    let (ours, peer) = duplex(room);
    (WriteQueue::new(context, ours), peer)
}

/// Writes the flood, and then the bytes 1 to `count`, one at a time. Gives the last write.
fn fill(queue: &WriteQueue, count: u8) -> Completion<()> {
    (1..=count).fold(queue.write(vec![0; FLOOD]), |_, byte| queue.write(vec![byte]))
}

fn read(peer: &mut DuplexStream, count: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    block_on(peer.read_exact(&mut bytes))??;
    Ok(bytes)
}

fn full_queue_accepts_writes(bench: &Bench) -> Observed {
    let (queue, mut peer) = connect(&bench.root(), FLOOD / 4);
    let (last, full) = (fill(&queue, 40), queue.write_queue_full());
    let in_order = read(&mut peer, FLOOD + 40)?[FLOOD..].iter().copied().eq(1..=40);
    Ok(json!({"full": full, "in_order": in_order, "last_write": kind(last.wait())}))
}

fn parked_writes_fail_with_connection(bench: &Bench) -> Observed {
    let (queue, peer) = connect(&bench.root(), FLOOD / 4);
    let last = fill(&queue, 40);
    drop(peer);
    Ok(json!({"failed": last.wait().is_err()}))
}

/// The fewest bytes with which a full queue stays full, and the most that leave one not full.
fn marks(context: &Context, max_size: Option<usize>) -> [usize; 2] {
    let is_full = |written: usize, taken: usize| {
        // A pipe must have some room, which a first byte uses up.
        let (queue, _peer) = connect(context, taken + 1);
        queue.write("x").wait().unwrap();
        max_size.into_iter().for_each(|size| queue.set_write_queue_max_size(size));
        let same = queue.clone();
        on(context, move || same.write(vec![0; written])).unwrap();
        flush(context).unwrap();
        queue.write_queue_full()
    };
    let sizes = Vec::from_iter(0..FLOOD / 2);
    let high = sizes.partition_point(|&held| !is_full(held, 0)) - 1;
    [sizes[..=high].partition_point(|&held| !is_full(high + 1, high + 1 - held)), high]
}

fn watermarks(bench: &Bench) -> Observed {
    let context = bench.root();
    Ok(json!({"default": marks(&context, None), "after_setting": marks(&context, Some(1000))}))
}

fn write_until_full(queue: &WriteQueue) -> serde_json::Value {
    let until_full = (0..100).find(|_| {
        let full = queue.write_queue_full();
        queue.write("x");
        full
    });
    json!({"writes_until_full": until_full.map_or(json!("100 or more"), Into::into)})
}

fn full_comes_after_unwritable(bench: &Bench) -> Observed {
    let (queue, _peer) = connect(&bench.root(), FLOOD / 4);
    fill(&queue, 0);
    Ok(both(json!({"full_after_flood": queue.write_queue_full()}), write_until_full(&queue)))
}

fn writes_from_off_the_loop_park(bench: &Bench) -> Observed {
    let context = bench.root();
    let (queue, _peer) = connect(&context, FLOOD / 4);
    context.run_on_context(bench.gate.holds());
    bench.gate.await_arrivals(1);
    Ok(write_until_full(&queue))
}

fn drain_fires_once_per_transition(bench: &Bench) -> Observed {
    let context = bench.root();
    let (queue, mut peer) = connect(&context, FLOOD / 4);
    queue.on_drain(bench.places.marks());
    let mut drains = vec![bench.places.settled(0).len()];
    for round in 1..=2 {
        fill(&queue, 40);
        read(&mut peer, FLOOD + 40)?;
        drains.push(bench.places.settled(round).len());
    }
    Ok(json!({"drains": drains, "on_sockets_context": bench.places.one().root() == context}))
}

fn pipe_pauses_while_sink_is_full(bench: &Bench) -> Observed {
    let (context, log) = (bench.root(), bench.log.clone());
    // Each item is a byte longer than the peer has room for, so each leaves the sink full.
    let (sink, mut peer) = connect(&context, 1);
    sink.set_write_queue_max_size(0);
    let items = stream::iter(["aa", "bb", "cc"]).inspect(move |item| log.add(*item));
    let piped = context.spawn(ReadStream::new(items.map(Ok)).pipe_to(&sink)).into_completion();
    let (mut written, mut order) = (Vec::new(), Vec::new());
    for round in 1..=3 {
        written.push(bench.log.settled(round).len());
        order.push(char::from(read(&mut peer, 2)?[0]).to_string());
    }
    order.extend((block_on(peer.read(&mut [0]))?? == 0).then(|| "end".into()));
    Ok(json!({"written_before_each_drain": written, "order": order, "pipe": kind(piped.wait()?)}))
}
