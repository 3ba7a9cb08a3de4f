//! `mmap` of a simulated file.
//!
//! What is really mapped is a copy in memory, the file's *mirror*. A large real file would take long
//! to copy, so it is mapped *directly* but privately, and the run's changes are written over it. That
//! does until two mappings must see each other's stores.
//!
//! A store makes no call, so the mappings are compared with the file whenever its bytes matter.

use super::image::SECTOR;
use super::node::NodeId;
use super::open_files::HandleId;
use super::{Caller, FileSystem};
use crate::os::net::HostId;
use crate::os::real::files::{self as real, error_number};
use crate::os::real::memory::{self, PAGE, Pages};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

const IN_MEMORY: &str = "a mapped file can be read and written";
/// The bytes that are compared or copied at once.
const CHUNK: u64 = 1 << 16;
const LARGEST_MIRRORED_ORIGINAL: u64 = 1 << 18;

/// The arguments of `mmap` that matter here.
pub(crate) struct MapRequest {
    pub(crate) offset: u64,
    pub(crate) length: u64,
    pub(crate) is_shared: bool,
    pub(crate) is_writable: bool,
}

/// A shared one. What is stored to a private one concerns nobody else.
pub(crate) struct Mapping {
    pages: Pages,
    node: NodeId,
    offset: u64,
    host: HostId,
    is_writable: bool,
    /// `mprotect` may allow stores later.
    may_become_writable: bool,
    is_direct: bool,
}

#[derive(Default)]
pub(super) struct Mappings {
    shared: Vec<Mapping>,
    mirrors: BTreeMap<NodeId, File>,
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> Option<Range<u64>> {
    Some(one.start.max(other.start)..one.end.min(other.end)).filter(|it| !it.is_empty())
}

fn chunks(bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    bytes.clone().step_by(CHUNK as usize).map(move |start| start..bytes.end.min(start + CHUNK))
}

impl Mapping {
    /// The part of the file that it shows.
    fn bytes(&self) -> Range<u64> {
        let Range { start, end } = self.pages.addresses();
        self.offset..self.offset + (end - start)
    }

    fn within(&self, addresses: Range<u64>) -> Option<Self> {
        let pages = self.pages.within(addresses)?;
        let offset = self.offset + (pages.addresses().start - self.pages.addresses().start);
        Some(Self { pages, offset, ..*self })
    }
}

impl Mappings {
    fn of(&self, node: NodeId) -> impl Iterator<Item = &Mapping> {
        self.shared.iter().filter(move |mapping| mapping.node == node)
    }
}

impl FileSystem {
    /// `map` maps the real descriptor that it is given, privately if it is told to.
    pub(crate) fn map(
        &mut self,
        caller: &Caller,
        id: HandleId,
        MapRequest { offset, length, is_shared, is_writable }: MapRequest,
        map: impl FnOnce(i32, bool) -> Result<Pages, i32>,
    ) -> Result<usize, i32> {
        let handle = self.handle(id)?;
        let (node, may_become_writable) = (handle.node, handle.may_write());
        if !handle.may_read() || (is_shared && is_writable && !may_become_writable) {
            return Err(libc::EACCES);
        } else if self.kind(node) != libc::S_IFREG {
            return Err(libc::ENODEV);
        }
        self.refresh(node);
        let bytes = offset..offset.saturating_add(length);
        self.absorb_stores(node, bytes.clone());
        let is_rival = |it: &Mapping| {
            (is_writable || it.is_writable) && overlap(&it.bytes(), &bytes).is_some()
        };
        let real_length = self.nodes[node].contents.image().real_length;
        let is_direct = match is_shared {
            _ if self.mappings.mirrors.contains_key(&node) => false,
            true => {
                real_length > LARGEST_MIRRORED_ORIGINAL && !self.mappings.of(node).any(is_rival)
            }
            false => real_length > 0,
        };
        let pages = match self.nodes[node].real_path().filter(|_| is_direct) {
            Some(path) => real::with_open(path, |descriptor| map(descriptor, true))?,
            None => map(self.mirror(node)?.as_raw_fd(), false)?,
        };
        let (start, host) =
            (pages.addresses().start, self.region(node).host().unwrap_or(caller.host));
        let mapping =
            Mapping { pages, node, offset, host, is_writable, may_become_writable, is_direct };
        if is_direct && (is_shared || self.nodes[node].contents.was_edited()) {
            self.write_changes_over(&mapping)?;
        }
        if is_shared {
            self.add_mapping(mapping);
        }
        Ok(start as usize)
    }

    fn add_mapping(&mut self, mapping: Mapping) {
        self.update(mapping.node, |node| node.uses += 1);
        self.mappings.shared.push(mapping);
    }

    /// For a new direct mapping.
    fn write_changes_over(&self, mapping: &Mapping) -> Result<(), i32> {
        let (image, bytes) = (self.nodes[mapping.node].contents.image(), mapping.bytes());
        let real_end = image.real_length.next_multiple_of(PAGE);
        let beyond = mapping.pages.addresses().start + real_end.saturating_sub(bytes.start);
        if let Some(beyond) = mapping.pages.within(beyond..u64::MAX) {
            beyond.replace(None)?;
        }
        self.show_in(mapping, image.real_length..real_end)?;
        let mut changed = image.sectors.range(bytes.start / SECTOR..bytes.end / SECTOR);
        changed
            .try_for_each(|(index, it)| mapping.pages.write(index * SECTOR - bytes.start, &it[..]))
    }

    /// With zeros past the file's end.
    fn copy_out(
        &self,
        node: NodeId,
        bytes: Range<u64>,
        put: impl Fn(u64, &[u8]) -> Result<(), i32>,
    ) -> Result<(), i32> {
        chunks(bytes).try_for_each(|Range { start, end }| {
            let mut buffer = vec![0; (end - start) as usize];
            self.read_node(node, start, &mut buffer).and_then(|_| put(start, &buffer))
        })
    }

    fn show_in(&self, mapping: &Mapping, bytes: Range<u64>) -> Result<(), i32> {
        let put = |at: u64, bytes: &[u8]| mapping.pages.write(at - mapping.offset, bytes);
        self.copy_out(mapping.node, overlap(&mapping.bytes(), &bytes).unwrap_or_default(), put)
    }

    /// Makes it if there is none, and moves all the file's mappings onto it.
    fn mirror(&mut self, node: NodeId) -> Result<&File, i32> {
        if !self.mappings.mirrors.contains_key(&node) {
            self.absorb_stores(node, 0..u64::MAX);
            self.renew_mirror(node)?;
        }
        Ok(&self.mappings.mirrors[&node])
    }

    fn renew_mirror(&mut self, node: NodeId) -> Result<(), i32> {
        let (file, image) = (memory::file_in_memory()?, self.nodes[node].contents.image());
        let put = |at, bytes: &[u8]| file.write_all_at(bytes, at).map_err(error_number);
        self.copy_out(node, 0..image.real_length, put)?;
        let mut runs: Vec<Range<u64>> = Vec::new();
        for start in image.sectors.range(image.real_length / SECTOR..).map(|it| it.0 * SECTOR) {
            match runs.last_mut().filter(|run| run.end == start) {
                Some(run) => run.end += SECTOR,
                None => runs.push(start..start + SECTOR),
            }
        }
        runs.into_iter().try_for_each(|run| self.copy_out(node, run, put))?;
        file.set_len(image.length).map_err(error_number)?;
        for mapping in self.mappings.shared.iter_mut().filter(|it| it.node == node) {
            mapping.pages.replace(Some((&file, mapping.offset)))?;
            mapping.is_direct = false;
        }
        self.mappings.mirrors.insert(node, file);
        Ok(())
    }

    /// The file's `bytes` have been written.
    pub(super) fn show_in_mappings(&self, node: NodeId, bytes: Range<u64>) {
        let shown = match self.mappings.mirrors.get(&node) {
            Some(mirror) => self
                .copy_out(node, bytes, |at, it| mirror.write_all_at(it, at).map_err(error_number)),
            None => self.mappings.of(node).try_for_each(|it| self.show_in(it, bytes.clone())),
        };
        shown.expect(IN_MEMORY);
    }

    /// The file had the length `old`.
    pub(super) fn resize_mappings(&mut self, node: NodeId, old: u64) {
        let image = self.nodes[node].contents.image();
        match self.mappings.mirrors.get(&node) {
            Some(mirror) => mirror.set_len(image.length).expect(IN_MEMORY),
            None if old.saturating_sub(image.length) > image.real_length => {
                _ = self.mirror(node).expect(IN_MEMORY)
            }
            None => self.show_in_mappings(node, image.length..old),
        }
    }

    /// Any of the file's bytes may have changed.
    pub(super) fn reload_mappings(&mut self, node: NodeId) {
        self.mappings.mirrors.remove(&node);
        if self.mappings.of(node).next().is_some() {
            self.renew_mirror(node).expect(IN_MEMORY);
        }
    }

    /// Takes in what has been stored to the file's `bytes`, as if it had just been written.
    pub(super) fn absorb_stores(&mut self, node: NodeId, bytes: Range<u64>) {
        let length = self.nodes[node].contents.length();
        let bytes =
            bytes.start / PAGE * PAGE..length.min(bytes.end.min(length).next_multiple_of(PAGE));
        for index in 0..self.mappings.shared.len() {
            let mapping = &self.mappings.shared[index];
            let may_have_stores = mapping.node == node && mapping.may_become_writable;
            let Some(part) = overlap(&mapping.bytes(), &bytes).filter(|_| may_have_stores) else {
                continue;
            };
            let (host, is_direct) = (mapping.host, mapping.is_direct);
            for (offset, stored) in self.stores_in(mapping, part).expect(IN_MEMORY) {
                self.edit(host, node, |it, host, real| {
                    it.write(host, real, offset, &stored, u64::MAX)
                })
                .expect(IN_MEMORY);
                if is_direct && self.mappings.of(node).nth(1).is_some() {
                    self.show_in_mappings(node, offset..offset + stored.len() as u64);
                }
            }
        }
    }

    /// The runs of sectors in `part` of the file that differ in the mapping.
    fn stores_in(&self, mapping: &Mapping, part: Range<u64>) -> Result<Vec<(u64, Vec<u8>)>, i32> {
        let mirror = self.mappings.mirrors.get(&mapping.node);
        let mut touched = Vec::new();
        if let Some(mirror) = mirror {
            let next = |from| memory::next_data(mirror, from).and_then(|it| overlap(&it, &part));
            touched.extend(std::iter::successors(next(part.start), |last| next(last.end)));
        } else {
            let pages =
                mapping.pages.copied(part.start - mapping.offset..part.end - mapping.offset)?;
            let runs = pages.chunk_by(|one, next| one + PAGE == *next);
            let bytes =
                |run: &[u64]| mapping.offset + run[0]..mapping.offset + run[run.len() - 1] + PAGE;
            touched.extend(runs.filter_map(|run| overlap(&bytes(run), &part)));
        }
        let mut stores: Vec<(u64, Vec<u8>)> = Vec::new();
        for Range { start, end } in touched.into_iter().flat_map(chunks) {
            let [mut stored, mut known] = [(); 2].map(|()| vec![0; (end - start) as usize]);
            self.read_node(mapping.node, start, &mut known)?;
            match mirror {
                Some(mirror) => mirror.read_exact_at(&mut stored, start).map_err(error_number)?,
                None => mapping.pages.read(start - mapping.offset, &mut stored)?,
            }
            let sectors = stored.chunks(SECTOR as usize).zip(known.chunks(SECTOR as usize));
            for (at, (stored, _)) in
                (start..).step_by(SECTOR as usize).zip(sectors).filter(|it| it.1.0 != it.1.1)
            {
                match stores.last_mut().filter(|(start, run)| start + run.len() as u64 == at) {
                    Some((_, run)) => run.extend(stored),
                    None => stores.push((at, stored.into())),
                }
            }
        }
        Ok(stores)
    }

    pub(super) fn absorb_all_stores(&mut self) {
        for node in Vec::from_iter(self.mappings.shared.iter().map(|mapping| mapping.node)) {
            self.absorb_stores(node, 0..u64::MAX);
        }
    }

    /// The parts of files that are mapped, shared, at `addresses`. It allocates only if there are any.
    pub(crate) fn mapped_at(&self, addresses: Range<u64>) -> Vec<(NodeId, Range<u64>)> {
        let parts = self.mappings.shared.iter().filter_map(|it| it.within(addresses.clone()));
        parts.map(|part| (part.node, part.bytes())).collect()
    }

    /// For a call that is about to remove or replace the pages at `addresses`.
    pub(crate) fn unmap(&mut self, addresses: Range<u64>) {
        let is_hit = |it: &Mapping| it.pages.within(addresses.clone()).is_some();
        for (node, bytes) in self.mapped_at(addresses.clone()) {
            self.absorb_stores(node, bytes);
        }
        for old in Vec::from_iter(self.mappings.shared.extract_if(.., |it| is_hit(it))) {
            let rest = [0..addresses.start, addresses.end..u64::MAX].map(|it| old.within(it));
            rest.into_iter().flatten().for_each(|part| self.add_mapping(part));
            self.let_go(old.node);
        }
    }

    /// For `mremap` of the pages at `addresses`, which `remap` makes.
    pub(crate) fn remap(
        &mut self,
        addresses: Range<u64>,
        remap: impl FnOnce() -> Result<Pages, i32>,
    ) -> Result<usize, i32> {
        let find =
            |files: &Self| files.mappings.shared.iter().find_map(|it| it.within(addresses.clone()));
        // Only a mirror has the right bytes in the part that may be added.
        self.mirror(find(self).ok_or(libc::EFAULT)?.node)?;
        let (old, pages) = (find(self).ok_or(libc::EFAULT)?, remap()?);
        let start = pages.addresses().start;
        self.update(old.node, |node| node.uses += 1);
        self.unmap(addresses);
        self.unmap(pages.addresses());
        self.mappings.shared.push(Mapping { pages, ..old });
        Ok(start as usize)
    }

    /// A handle or a mapping of the node has ended.
    pub(super) fn let_go(&mut self, id: NodeId) {
        self.update(id, |node| node.uses -= 1);
        if self.nodes[id].uses == 0 {
            self.mappings.mirrors.remove(&id);
        }
    }

    /// For a tree that several processes will start from, which must not share its mirrors.
    pub(super) fn close_mirrors(&mut self) {
        self.absorb_all_stores();
        self.mappings.mirrors.clear();
    }

    /// Gives each mapping that had a mirror a new one.
    pub(super) fn reopen_mirrors(&mut self) -> Result<(), i32> {
        let mirrored = self.mappings.shared.iter().filter(|mapping| !mapping.is_direct);
        let nodes = BTreeSet::from_iter(mirrored.map(|mapping| mapping.node));
        nodes.into_iter().try_for_each(|node| self.renew_mirror(node))
    }

    pub(super) fn drop_mappings_of(&mut self, host: HostId) {
        let own = self.mappings.shared.iter().filter(|mapping| mapping.host == host);
        for addresses in Vec::from_iter(own.map(|mapping| mapping.pages.addresses())) {
            self.unmap(addresses);
        }
    }
}
