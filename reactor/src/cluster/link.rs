//! One connection between two nodes that trust each other: frames in, frames out, and pings.

use super::frame::{Frame, HEADER};
use crate::handoff::sync::Mutex;
use crate::net::TcpStream;
use crate::{Error, Result, time};
use bytes::BytesMut;
use futures_util::future::try_join3;
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Notify;

const READ_SIZE: usize = 16 << 10;
/// The bytes that may wait for a link, unless two frames are more.
const QUEUE_LIMIT: usize = 8 << 20;
/// Well below any usual `ping_interval`, since a node is not told its peer's.
const HEARTBEAT: Duration = Duration::from_millis(50);

/// The frames that wait to be written. Any thread may add to it.
pub(super) struct Outbox {
    max_frame: usize,
    queue: Mutex<Queue>,
    filled: Notify,
}

#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    is_dropping: bool,
    /// A frame that must not be lost did not fit.
    has_overflowed: bool,
}

impl Outbox {
    fn limit(&self) -> usize {
        QUEUE_LIMIT.max(2 * self.max_frame)
    }

    pub(super) fn check_size(&self, frame: &[u8]) -> Result<()> {
        let (length, limit) = (frame.len() - HEADER, self.max_frame);
        if length > limit {
            let text =
                format!("a message of {length} bytes is over the cluster's limit of {limit}");
            return Err(Error::Invalid(text));
        }
        Ok(())
    }

    /// Queues a message or an answer. False if it was dropped, since the peer is too far behind.
    pub(super) fn push_message(&self, frame: &[u8]) -> bool {
        let mut queue = self.queue.lock();
        if queue.bytes.len() + frame.len() > self.limit() {
            let is_first = !std::mem::replace(&mut queue.is_dropping, true);
            drop(queue);
            if is_first {
                tracing::warn!(
                    "discarding messages for a node: {} bytes are waiting",
                    self.limit()
                );
            }
            return false;
        }
        queue.bytes.extend_from_slice(frame);
        drop(queue);
        self.filled.notify_one();
        true
    }

    /// Queues a frame that must not be lost, such as a subscription or a ping. These may fill the
    /// queue to twice its limit, and past that the link ends.
    pub(super) fn push_control(&self, frame: &Frame) {
        let mut queue = self.queue.lock();
        queue.has_overflowed |= queue.bytes.len() / 2 > self.limit();
        if !queue.has_overflowed {
            queue.bytes.extend(frame.encode());
        }
        drop(queue);
        self.filled.notify_one();
    }

    async fn take(&self) -> Result<Vec<u8>> {
        self.filled.notified().await;
        let queue = std::mem::take(&mut *self.queue.lock());
        if queue.has_overflowed {
            return Err(io::Error::other("the peer fell too far behind").into());
        }
        Ok(queue.bytes)
    }
}

pub(super) struct Link {
    pub(super) outbox: Arc<Outbox>,
    stream: TcpStream,
    /// What was read with the end of the handshake.
    buffer: BytesMut,
    ping_interval: Duration,
}

impl Link {
    pub(super) fn new(
        stream: TcpStream,
        buffer: BytesMut,
        max_frame: usize,
        ping_interval: Duration,
    ) -> Self {
        let outbox = Arc::new(Outbox { max_frame, queue: Mutex::default(), filled: Notify::new() });
        Self { outbox, stream, buffer, ping_interval }
    }

    /// Carries frames until the link ends. Nothing is read while `receive` waits.
    pub(super) async fn run(
        self,
        mut receive: impl AsyncFnMut(Frame) -> Result<()>,
    ) -> Result<Infallible> {
        let Self { outbox, stream, mut buffer, ping_interval } = self;
        let (mut reader, mut writer) = tokio::io::split(stream);
        let write = async {
            while writer.write_all(&outbox.take().await?).await.is_ok() {}
            // What has arrived can still be delivered, and the reader then meets the same fault.
            std::future::pending::<Result<()>>().await
        };
        // The peer's ping may be stuck behind its messages, for as long as a slow network or a slow
        // consumer likes. So while those come in or wait, it gets pongs without asking.
        let (has_input, is_delivering) = (Notify::new(), AtomicBool::new(false));
        let heartbeat = async {
            loop {
                if !is_delivering.load(Relaxed) {
                    has_input.notified().await;
                }
                time::sleep(HEARTBEAT.min(ping_interval)).await;
                outbox.push_control(&Frame::Pong);
            }
        };
        let read = async {
            let mut has_pinged = false;
            loop {
                while let Some(frame) = Frame::parse(&mut buffer, outbox.max_frame)? {
                    match frame {
                        Frame::Ping => outbox.push_control(&Frame::Pong),
                        Frame::Pong => {}
                        frame => {
                            has_input.notify_one();
                            is_delivering.store(true, Relaxed);
                            receive(frame).await?;
                            is_delivering.store(false, Relaxed);
                        }
                    }
                }
                if buffer.len() >= HEADER {
                    has_input.notify_one();
                }
                buffer.reserve(READ_SIZE);
                match time::timeout(ping_interval, reader.read_buf(&mut buffer)).await {
                    Ok(Ok(0)) => {
                        return ended(ErrorKind::UnexpectedEof, "the peer closed the link");
                    }
                    Ok(Ok(_)) => has_pinged = false,
                    Ok(Err(error)) => return Err(error.into()),
                    Err(_) if has_pinged => {
                        return ended(ErrorKind::TimedOut, "the peer did not answer a ping");
                    }
                    Err(_) => {
                        has_pinged = true;
                        outbox.push_control(&Frame::Ping);
                    }
                }
            }
        };
        // Reading comes first, so that its answers are written in the same poll.
        let (never, (), ()) = try_join3(read, heartbeat, write).await?;
        Ok(never)
    }
}

fn ended(kind: ErrorKind, why: &str) -> Result<Infallible> {
    Err(io::Error::new(kind, why).into())
}
