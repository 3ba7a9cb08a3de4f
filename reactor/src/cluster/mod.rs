//! The event bus across processes: the same addresses, over TCP. Needs the feature `cluster`.
//!
//! Delivery is at most once, and in order for each sender. Peers prove a shared secret when they
//! connect, but **traffic is not encrypted**.
//!
//! ```
//! use reloop::{Reactor, bus::Message, cluster::Cluster};
//!
//! const SECRET: &str = "read this from a file";
//! let server = Reactor::builder().loops(1).build()?;
//! let length = Reactor::builder().loops(1).build()?.run(|client| async move {
//!     let first = Cluster::builder(SECRET).join(&server).await?;
//!     first.share::<String, usize>("length")?;
//!     server.bus().consumer("length")?.handle(|message: Message<String>| async move {
//!         message.reply(message.body().len());
//!         Ok(())
//!     });
//!
//!     let second = Cluster::builder(SECRET).peers([first.local_addr()]).join(&client).await?;
//!     second.share::<String, usize>("length")?;
//!     second.wait_for_nodes("length", 1).await?;
//!     let length = client.bus().request::<usize>("length", "four".to_owned()).await;
//!     server.close().await.and(length)
//! })??;
//! assert_eq!(length, 4);
//! # Ok::<(), reloop::Error>(())
//! ```

// This folder may use `bus`, `net` and the layers below them.

mod builder;
mod dial;
mod frame;
#[cfg(test)]
mod frame_tests;
mod handshake;
mod link;
mod membership;
mod node;
mod serve;

pub use builder::ClusterBuilder;
pub use membership::Membership;

use crate::bus::remote::AddressTypes;
use crate::seam::Access;
use crate::{Completion, Error, Result};
use node::Node;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::panic::Location;
use std::sync::Arc;

/// A reactor's place in a cluster. A clone is another handle, and dropping them changes nothing.
#[derive(Clone)]
pub struct Cluster {
    node: Arc<Node>,
    address: SocketAddr,
    left: Completion<()>,
}

impl Cluster {
    /// Settings for a node whose peers know `secret`: at least 16 bytes, not counting any white
    /// space round it.
    pub fn builder(secret: impl AsRef<[u8]>) -> ClusterBuilder {
        ClusterBuilder::new(secret.as_ref())
    }

    /// Where this node listens for its peers.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Makes `address` span the cluster, for bodies of type `T` and replies of type `R`, which
    /// travel as JSON. A value that JSON would change fails its send. Each node that sends or
    /// consumes there must share it. Other addresses stay local.
    #[track_caller]
    pub fn share<T, R>(&self, address: &str) -> Result<()>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        R: Serialize + DeserializeOwned + Send + 'static,
    {
        self.node.share(address, AddressTypes::of::<T, R>(), Location::caller())
    }

    /// How many nodes a message to `address` could reach now, this one included.
    #[track_caller]
    pub fn nodes(&self, address: &str) -> usize {
        self.node.object.touch(Access::Read, Location::caller());
        self.node.count(address)
    }

    /// Completes when [`nodes`](Self::nodes) is at least `count`. A new consumer takes a trip over
    /// the network to become known, and misses what is published before that.
    pub async fn wait_for_nodes(&self, address: &str, count: usize) -> Result<()> {
        loop {
            let changed = self.node.changed.notified();
            if self.nodes(address) >= count {
                return Ok(());
            }
            if self.node.has_left() {
                return Err(Error::Closed);
            }
            changed.await;
        }
    }

    /// Each peer, with `Ok` if the link to it is up, or else the reason why not.
    #[track_caller]
    pub fn links(&self) -> BTreeMap<String, Result<()>> {
        self.node.object.touch(Access::Read, Location::caller());
        self.node.links()
    }

    /// Closes its port and its links, and leaves the bus local. What has not been written by then
    /// is lost, and requests to other nodes fail with [`Error::Closed`]. Closing the reactor does
    /// the same.
    #[track_caller]
    pub fn leave(&self) -> Completion<()> {
        self.node.object.touch(Access::Write, Location::caller());
        self.node.leaving.notify_one();
        self.left.clone()
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cluster").field(&self.address).finish()
    }
}
