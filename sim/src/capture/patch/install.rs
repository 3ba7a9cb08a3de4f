//! Patching one program or library.

#![expect(unsafe_code, reason = "maps the stubs")]

use super::decode::Instruction;
use super::detour::{self, Detour};
use super::image::{Function, Image, Segment};
use super::listing::Listing;
use super::loaded::{Module, signs_in};
use super::stub::{Links, Stubs};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const PAGE: usize = 4_096;

/// Which functions of a module to patch.
pub(super) enum Scope<'a> {
    Everything,
    /// Those at these addresses, and those that they jump to.
    Only(&'a [usize]),
}

#[derive(Default)]
pub(super) struct Patched {
    pub(super) stubs: Range<usize>,
    /// See [`Stubs::origins`].
    pub(super) origins: Vec<(usize, usize)>,
}

/// Makes each site in `scope` jump to a stub, unless `is_wanted` refuses it. `map` gives a hint and a
/// length to `mmap`.
///
/// # Safety
/// No other thread may be running that code, and `links` must be as their type describes.
pub(super) unsafe fn patch(
    module: &Module,
    scope: Scope,
    links: Links,
    is_wanted: &dyn Fn(&Instruction) -> bool,
    map: &dyn Fn(usize, usize) -> io::Result<usize>,
) -> io::Result<Patched> {
    let in_memory = Vec::from_iter(module.code());
    let in_file =
        if is_being_debugged() { module.read_code().unwrap_or_default() } else { Vec::new() };
    let mut code = in_memory.clone();
    code.iter_mut().zip(&in_file).for_each(|(segment, bytes)| segment.bytes = bytes);
    let Some(image) = module.image(&code) else { return Ok(Patched::default()) };
    // A debugger would later put its own copy of the byte under a breakpoint back into our jump.
    let has_no_breakpoint = |it: &Instruction| {
        let now = |segment: &Segment| {
            segment.part(it.address..it.end()).is_some_and(|now| now.bytes == it.bytes)
        };
        in_file.is_empty() || in_memory.iter().any(now)
    };
    let (detours, _) = plan(&image, &code, scope, &|it| is_wanted(it) && has_no_breakpoint(it));
    if detours.is_empty() {
        return Ok(Patched::default());
    }

    let room = Stubs::room_for(&detours).next_multiple_of(PAGE);
    let start = map((module.addresses().start & !(PAGE - 1)).saturating_sub(room), room)?;
    let mut stubs = Stubs::at(start, links);
    let jumps = Vec::from_iter(detours.iter().flat_map(|detour| stubs.add(detour)));
    if stubs.is_out_of_reach || stubs.code.len() > room {
        return Err(io::Error::other("there are no free addresses near its code"));
    }
    // As a debugger writes, so no page is ever both writable and executable.
    let memory = File::options().write(true).open("/proc/self/mem")?;
    memory.write_all_at(&stubs.code, start as u64)?;
    for (address, bytes) in jumps {
        memory.write_all_at(&bytes, address as u64)?;
    }
    Ok(Patched { stubs: start..start + room, origins: stubs.origins })
}

/// Also returns the sites for which there is no room.
pub(super) fn plan<'a>(
    image: &Image<'a>,
    code: &[Segment<'a>],
    scope: Scope,
    may_change: &dyn Fn(&Instruction) -> bool,
) -> (Vec<Detour<'a>>, Vec<usize>) {
    let mut functions: Vec<Function> = match scope {
        Scope::Everything => {
            detour::functions_with_sites(image, code.iter().flat_map(|it| signs_in(*it)))
        }
        Scope::Only(addresses) => {
            addresses.iter().filter_map(|it| image.function_at(*it)).collect()
        }
    };
    let (mut detours, mut left_out, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    while let Some(function) = functions.pop() {
        let is_new = !function.is_fragment && seen.insert(function.code.address);
        let Some(listing) = is_new.then(|| Listing::of(&function, image)).flatten() else {
            continue;
        };
        if matches!(scope, Scope::Only(_)) {
            functions.extend(listing.exits.iter().filter_map(|it| image.function_at(*it)));
        }
        let (own, cramped) = detour::plan(&function, &listing, image, may_change);
        detours.extend(own);
        left_out.extend(cramped);
    }
    (detours, left_out)
}

fn is_being_debugged() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().filter_map(|line| line.strip_prefix("TracerPid:")).any(|id| id.trim() != "0")
}

/// Room for stubs, at `hint` if that is free.
pub(super) fn map(hint: usize, length: usize) -> io::Result<usize> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: it replaces no mapping.
    match unsafe { libc::mmap(hint as _, length, access, flags, -1, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        start => Ok(start.addr()),
    }
}
