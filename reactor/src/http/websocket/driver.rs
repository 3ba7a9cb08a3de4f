//! The task that owns a WebSocket's connection: it moves messages, answers pings, and closes.
//!
//! It has a root context of its own, so that it can still send a close frame after an undeploy has
//! dropped the handler.

use super::closing::{self, Closing};
use super::{Close, Message, Sender, WebSocket};
use crate::net::wire::Transport;
use crate::net::{self, Recorder};
use crate::seam::Site;
use crate::{Context, Error, Result, Task, time};
use futures_util::future::{Either, select};
use futures_util::{SinkExt, StreamExt};
use reloop_model::ProtocolStep;
use std::cell::{Cell, RefCell};
use std::future::{pending, poll_fn};
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::{CapacityError, ProtocolError};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error as WireError, Message as Frame};

/// tungstenite's default is 128 KiB, which every idle socket would hold.
const READ_BUFFER: usize = 8 * 1024;

pub(crate) fn config(message_limit: usize) -> WebSocketConfig {
    WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER)
        .max_message_size(Some(message_limit))
        // A control frame may have 125 bytes, whatever the limit on messages.
        .max_frame_size(Some(message_limit.max(125)))
}

/// What the driver needs to know of its connection.
pub(crate) struct Link {
    pub(crate) recorder: Recorder,
    /// How long the peer may read nothing, once the close has begun.
    pub(crate) patience: Duration,
}

/// Starts the driver of `stream` for `owner`. The caller must be on the connection's loop.
pub(crate) fn start<S: Transport + 'static>(
    stream: WebSocketStream<S>,
    link: Link,
    owner: &Context,
    site: Site,
) -> Result<(WebSocket, Task<()>)> {
    let ((deliver, incoming), (outgoing, queued)) = (mpsc::channel(1), mpsc::channel(1));
    let closing = Closing::default();
    let at_undeploy = closing.clone();
    let hook = owner.on_release(move || at_undeploy.go_away());
    link.recorder.step(ProtocolStep::WebSocketOpened(owner.reference()));
    let home = Context::new_root(owner.reactor(), owner.event_loop().clone());
    let driver = Driver {
        link,
        home: home.clone(),
        closing: closing.clone(),
        is_recorded: Cell::new(false),
        stream: RefCell::new(stream),
    };
    let life = async move {
        // If the owner is gone already, dropping the socket has asked for the close.
        let _hook = hook;
        driver.run(deliver, queued).await;
    };
    let task = home.spawn_local_at(life, site)?;
    Ok((WebSocket { incoming, sender: Sender { outgoing, closing }, owner: owner.clone() }, task))
}

struct Driver<S> {
    link: Link,
    home: Context,
    closing: Closing,
    /// Whether the trace has been told how it ends.
    is_recorded: Cell<bool>,
    /// Reading and writing each borrow it for one poll.
    stream: RefCell<WebSocketStream<S>>,
}

impl<S: Transport> Driver<S> {
    async fn run(mut self, deliver: mpsc::Sender<Message>, mut queued: mpsc::Receiver<Message>) {
        let watch_for_close = async {
            self.begin_closing(self.closing.begun().await.code);
            pending().await
        };
        let outcome = {
            let exchange = pin!(self.exchange(&deliver, &mut queued));
            select(pin!(watch_for_close), exchange).await.factor_first().0
        };
        if let Err(error) = outcome {
            self.record(ProtocolStep::WebSocketLost);
            return self.closing.fail(explain(error).1);
        }
        // The handle hears of the end when these are dropped, so any failure is stored before that.
        drop((deliver, queued));
        net::linger(self.stream.get_mut().get_mut()).await;
    }

    async fn exchange(
        &self,
        deliver: &mpsc::Sender<Message>,
        queued: &mut mpsc::Receiver<Message>,
    ) -> Result<(), WireError> {
        match select(pin!(self.write_all(queued)), pin!(self.read_all(deliver))).await {
            Either::Left((written, reading)) => {
                written?;
                let no_answer = |_| timed_out("the peer did not answer the close frame");
                let limit = net::time_to_answer(self.stream.borrow().get_ref());
                time::timeout(limit, reading).await.map_err(no_answer)?
            }
            // tungstenite has queued the answer to the peer's close frame.
            Either::Right((Ok(()), _)) => self.flush().await,
            Either::Right((Err(error), writing)) => {
                let (code, error) = explain(error);
                self.closing.fail(error);
                let Some(code) = code else { return Err(WireError::AlreadyClosed) };
                self.begin_closing(code);
                writing.await
            }
        }
    }

    /// Ends with the peer's close frame.
    async fn read_all(&self, deliver: &mpsc::Sender<Message>) -> Result<(), WireError> {
        loop {
            let next = poll_fn(|cx| self.stream.borrow_mut().poll_next_unpin(cx)).await;
            // A message that nobody will take is discarded, so that the close frame is reached.
            match next.ok_or(WireError::AlreadyClosed)?? {
                Frame::Text(text) => _ = deliver.send(text.as_str().into()).await,
                Frame::Binary(bytes) => _ = deliver.send(bytes.into()).await,
                // Without this wait, a peer that only pings could pile up pongs.
                Frame::Ping(_) => self.flush().await?,
                Frame::Pong(_) | Frame::Frame(_) => {}
                Frame::Close(frame) => {
                    let code = frame.as_ref().map_or(closing::NO_CODE, |frame| frame.code.into());
                    let reason = frame.map_or(String::new(), |frame| frame.reason.to_string());
                    self.closing.heard(Close { code, reason });
                    self.begin_closing(code);
                    return Ok(());
                }
            }
        }
    }

    /// Ends with our close frame.
    async fn write_all(&self, queued: &mut mpsc::Receiver<Message>) -> Result<(), WireError> {
        let close = loop {
            let next = match select(self.closing.begun(), pin!(queued.recv())).await {
                Either::Left((close, _)) => break close,
                Either::Right((next, _)) => next,
            };
            match next {
                Some(message) => self.write(frame_for(message)).await?,
                None => break self.closing.begun().await,
            }
        };
        self.begin_closing(close.code);
        queued.close();
        while let Ok(message) = queued.try_recv() {
            self.write(frame_for(message)).await?;
        }
        let frame = CloseFrame { code: close.code.into(), reason: close.reason.into() };
        self.write(Frame::Close(Some(frame))).await
    }

    async fn write(&self, frame: Frame) -> Result<(), WireError> {
        poll_fn(|cx| self.stream.borrow_mut().poll_ready_unpin(cx)).await?;
        self.stream.borrow_mut().start_send_unpin(frame)?;
        self.flush().await
    }

    async fn flush(&self) -> Result<(), WireError> {
        poll_fn(|cx| self.stream.borrow_mut().poll_flush_unpin(cx)).await
    }

    fn begin_closing(&self, code: u16) {
        self.closing.begin(code, "");
        self.stream.borrow_mut().get_mut().wire_mut().stall_timeout = Some(self.link.patience);
        self.record(ProtocolStep::WebSocketClosing(code));
    }
}

impl<S> Driver<S> {
    fn record(&self, ending: ProtocolStep) {
        if !self.is_recorded.replace(true) {
            self.link.recorder.step(ending);
        }
    }
}

impl<S> Drop for Driver<S> {
    fn drop(&mut self) {
        if self.home.reactor().is_closing() {
            self.record(ProtocolStep::WebSocketLost);
        }
    }
}

fn frame_for(message: Message) -> Frame {
    match message {
        Message::Text(text) => Frame::text(text),
        Message::Binary(bytes) => Frame::Binary(bytes),
    }
}

fn timed_out(why: &str) -> WireError {
    io::Error::new(ErrorKind::TimedOut, why).into()
}

/// The code with which to close, if the peer is at fault and can still be told, and the error.
fn explain(error: WireError) -> (Option<u16>, Error) {
    let (code, kind, cause) = match error {
        WireError::Io(error) => (None, error.kind(), error.to_string()),
        WireError::Capacity(CapacityError::MessageTooLong { max_size, .. }) => {
            let cause = format!("a message is larger than the limit of {max_size} bytes");
            (Some(closing::TOO_LARGE), ErrorKind::InvalidData, cause)
        }
        WireError::Utf8(_) => {
            (Some(closing::INVALID_TEXT), ErrorKind::InvalidData, "a text is not UTF-8".into())
        }
        WireError::Protocol(ProtocolError::ResetWithoutClosingHandshake) => {
            (None, ErrorKind::UnexpectedEof, "the connection ended with no close frame".into())
        }
        WireError::Protocol(error) => {
            (Some(closing::PROTOCOL_ERROR), ErrorKind::InvalidData, error.to_string())
        }
        other => (None, ErrorKind::BrokenPipe, other.to_string()),
    };
    (code, io::Error::new(kind, format!("the WebSocket failed: {cause}")).into())
}
