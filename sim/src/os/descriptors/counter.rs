//! `eventfd`.

use super::Kind;
use crate::os::{Answer, World};

const HIGHEST: u64 = u64::MAX - 1;

pub(super) struct Counter {
    value: u64,
    is_semaphore: bool,
}

impl Counter {
    pub(super) fn readiness(&self) -> u32 {
        let readable = if self.value > 0 { libc::EPOLLIN } else { 0 };
        let writable = if self.value < HIGHEST { libc::EPOLLOUT } else { 0 };
        (readable | writable) as u32
    }

    pub(super) fn read(&mut self, buffer: &mut [u8]) -> Answer {
        let buffer = buffer.first_chunk_mut().ok_or(libc::EINVAL)?;
        if self.value == 0 {
            return Err(libc::EAGAIN);
        }
        let taken = if self.is_semaphore { 1 } else { self.value };
        self.value -= taken;
        *buffer = taken.to_ne_bytes();
        Ok(buffer.len())
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Answer {
        let added = u64::from_ne_bytes(bytes.try_into().map_err(|_| libc::EINVAL)?);
        if added > HIGHEST {
            return Err(libc::EINVAL);
        }
        self.value =
            self.value.checked_add(added).filter(|sum| *sum <= HIGHEST).ok_or(libc::EAGAIN)?;
        Ok(bytes.len())
    }
}

impl World {
    pub(crate) fn create_counter(&self, value: u32, flags: i32) -> Answer {
        if flags & !(libc::EFD_CLOEXEC | libc::EFD_NONBLOCK | libc::EFD_SEMAPHORE) != 0 {
            return Err(libc::EINVAL);
        }
        let counter =
            Counter { value: value.into(), is_semaphore: flags & libc::EFD_SEMAPHORE != 0 };
        Ok(self.open().create_named(Kind::Counter(counter), flags))
    }
}
