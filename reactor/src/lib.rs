//! A Vert.x-style multi-reactor whose programs also run, unchanged, under a seeded simulator.
//!
//! A [`Reactor`] owns event loops and worker pools. Code runs on a [`Context`], which runs one
//! handler at a time and keeps to one loop. Blocking work goes to a pool, in order by default.
//!
//! ```
//! use reloop::{ContextLocal, Reactor};
//!
//! static USER: ContextLocal<String> = ContextLocal::new("user");
//!
//! let reactor = Reactor::builder().loops(2).build()?;
//! let greeting = reactor.run(|reactor| async move {
//!     let request = reactor.context().duplicate();
//!     request.put_local(&USER, "ada".into())?;
//!     request.execute_blocking(|| USER.get()).await?
//! })??;
//! assert_eq!(greeting.as_deref(), Some("ada"));
//! # Ok::<(), reloop::Error>(())
//! ```
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `http` | on | `reloop::http`: a server, a router and a client, on hyper |
//! | `cluster` | off | `reloop::cluster`: the event bus across processes |

mod blocking;
mod builder;
pub mod bus;
mod census;
pub mod chance;
mod checker;
#[cfg(feature = "cluster")]
pub mod cluster;
mod completion;
mod context;
mod demand;
pub mod dispatch;
mod error;
mod event_loop;
mod event_queue;
mod handoff;
#[cfg(feature = "http")]
pub mod http;
mod job;
mod locals;
mod meters;
pub mod net;
mod owner;
#[doc(hidden)]
pub mod platform;
mod pool;
pub mod probe;
mod reactor;
mod spans;
pub mod stream;
pub mod sync;
mod task;
pub mod thread;
pub mod time;
mod unwind;
pub mod verticle;
mod virtual_thread;
mod worker_pool;

pub use builder::Builder;
pub use completion::{Completion, Promise};
pub use context::Context;
pub use error::{Error, Result};
pub use locals::ContextLocal;
pub use reactor::Reactor;
pub use task::{Task, spawn, spawn_local, yield_now};
pub use worker_pool::WorkerPool;

/// A place in the user's source.
type Site = &'static std::panic::Location<'static>;
