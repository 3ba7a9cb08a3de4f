//! What the name of a Unix socket leads to.

use super::{Name, Place};
use crate::os::{Answer, World};

impl World {
    fn abstract_place(&self, descriptor: i32, name: &[u8]) -> Result<Place, i32> {
        let style = self.on_unix(descriptor, |sockets, id| Ok(sockets.get(id)?.style))?;
        Ok(Place::Abstract(self.own_host(), style, name.into()))
    }

    pub(crate) fn bind_unix(&self, descriptor: i32, name: Name) -> Answer {
        let place = match *name {
            #[cfg(kernel)]
            [1..=u8::MAX, ..] => self.make_socket_node(descriptor, &name)?,
            _ => self.abstract_place(descriptor, &name)?,
        };
        self.on_unix(descriptor, |sockets, id| sockets.bind(id, name, place))
    }

    /// Gives it an abstract name of five hexadecimal digits, unless it has a name.
    pub(crate) fn bind_unix_anywhere(&self, descriptor: i32) -> Answer {
        let mut number = self.on_unix(descriptor, |_, id| Ok(id))?;
        while self.own_unix_name(descriptor)?.is_empty() {
            _ = self.bind_unix(descriptor, format!("\0{:05x}", number % (1 << 20)).into_bytes());
            number += 1;
        }
        Ok(0)
    }

    /// For a socket that is about to connect or send to `name`.
    pub(crate) fn find_unix_place(&self, descriptor: i32, name: &[u8]) -> Result<Place, i32> {
        match name {
            #[cfg(kernel)]
            [1..=u8::MAX, ..] => self.find_socket_node(descriptor, name),
            _ => self.abstract_place(descriptor, name),
        }
    }
}
