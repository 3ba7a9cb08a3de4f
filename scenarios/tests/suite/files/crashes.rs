//! A crash may do what ext4, XFS or btrfs could, and nothing else.

use super::mappings::Map;
use super::{leaves_alone, plant, real_folder, sim};
use crate::support::{assert_says, ms};
use reloop_sim::hosts::Network;
use rustix::fs::OFlags;
use std::fs::{self, File};
use std::io::Result;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

const LENGTH: usize = 1 << 16;
const FAR: usize = 60_000;

/// Whether any of a few seeds ends with `is_seen`, after `work` on a synced file of zeros and a crash.
fn may_happen(work: fn(File) -> Result<()>, is_seen: fn(Vec<u8>) -> bool) -> bool {
    let result = sim().seeds(96).shrink_limit(ms(0)).try_run_fn(move || {
        Network::current().mount_disks("/data");
        let host = Network::current().host_fn("db", || Ok(()));
        host.run_fn(move || {
            fs::write("/data/file", [0; LENGTH])?;
            ["/data/x", "/data/y"].into_iter().try_for_each(fs::create_dir)?;
            rustix::fs::sync();
            work(File::options().read(true).write(true).open("/data/file")?)
        })??;
        host.crash();
        host.restart();
        assert!(!host.run_fn(move || fs::read("/data/file").map(is_seen))??, "it was seen");
        reloop::Result::<_>::Ok(())
    });
    result.map_err(|failure| assert_says(failure.cause(), &["it was seen"])).is_err()
}

fn sync(path: &str) -> Result<()> {
    File::open(path)?.sync_all()
}

fn exists(path: &str) -> bool {
    fs::exists(path).unwrap()
}

fn synced_writes() -> Result<File> {
    File::options().write(true).custom_flags(OFlags::DSYNC.bits() as i32).open("/data/file")
}

#[test]
fn a_synced_write_or_range_covers_only_itself() {
    let by_flag = |file: File| {
        file.write_all_at(&[1], FAR as u64).and(synced_writes()?.write_all_at(&[1], 0))
    };
    let by_mapping = |file: File| {
        let map = Map::of(&file, LENGTH, libc::MAP_SHARED);
        [FAR, 0].into_iter().for_each(|at| map.set(at, 1));
        map.sync(4_096);
        Ok(())
    };
    for work in [by_flag, by_mapping] {
        assert!(may_happen(work, |bytes| bytes[FAR] == 0));
        assert!(!may_happen(work, |bytes| bytes[0] == 0));
    }
}

#[test]
fn a_synced_write_keeps_the_length_that_it_needs() {
    let work = |file: File| {
        file.write_all_at(&[2; 2_000], 0).and(file.set_len(600))?;
        synced_writes()?.write_all_at(&[1], 9_000)
    };
    assert!(!may_happen(work, |bytes| bytes.len() != 9_001
        || bytes[9_000] != 1
        || bytes[600..9_000].contains(&2)));
}

#[test]
fn each_kind_of_reordering_is_common_however_large_the_write() {
    let work = |file: File| {
        file.set_len(1 << 20)?;
        file.write_all_at(&vec![1; 500_000], 4_096).and(file.write_all_at(&[1], 0))
    };
    let header_alone = |bytes: Vec<u8>| bytes[0] == 1 && !bytes[1..].contains(&1);
    let header_past_the_end = |bytes: Vec<u8>| bytes[0] == 1 && bytes.len() == LENGTH;
    let all_but_the_header =
        |bytes: Vec<u8>| bytes[0] == 0 && bytes.iter().filter(|it| **it == 1).count() == 500_000;
    let length_alone = |bytes: Vec<u8>| bytes.len() == 1 << 20 && !bytes.contains(&1);
    for (number, is_seen) in [header_alone, header_past_the_end, all_but_the_header, length_alone]
        .into_iter()
        .enumerate()
    {
        assert!(may_happen(work, is_seen), "{number}");
    }
}

#[test]
fn new_bytes_never_show_in_a_file_that_has_lost_its_truncation() {
    let work = |_| fs::write("/data/file", [1; 2_000]);
    assert!(may_happen(work, |bytes| bytes.len() == LENGTH));
    assert!(!may_happen(work, |bytes| bytes.len() == LENGTH && bytes.contains(&1)));
}

#[test]
fn syncing_a_folder_covers_only_its_names_and_what_they_need() {
    let apart = |_| fs::write("/data/x/a", "").and(fs::write("/data/y/b", "")).and(sync("/data/y"));
    assert!(may_happen(apart, |_| !exists("/data/x/a")));
    assert!(!may_happen(apart, |_| !exists("/data/y/b")));
    let moved = |_| {
        fs::create_dir("/data/x/new").and(fs::create_dir("/data/y/new"))?;
        fs::write("/data/x/new/a", "").and(fs::rename("/data/x/new/a", "/data/y/new/a"))?;
        sync("/data/y/new")
    };
    assert!(!may_happen(moved, |_| !exists("/data/y/new/a") || exists("/data/x/new/a")));
}

#[test]
fn a_synced_file_may_keep_its_name_ahead_of_older_ones() {
    let work =
        |_| fs::write("/data/x/a", "").and(fs::write("/data/x/b", "")).and(sync("/data/x/b"));
    assert!(may_happen(work, |_| exists("/data/x/b") && !exists("/data/x/a")));
}

#[test]
fn outside_a_mount_hosts_share_the_copy_and_each_loses_only_its_own_writes() {
    let root = real_folder("crash", plant);
    let crash_one = |root: &std::path::Path| -> reloop::Result<Vec<u8>> {
        std::env::set_current_dir(root)?;
        let hosts = ["x", "y"].map(|name| Network::current().host_fn(name, || Ok(())));
        for (host, at) in hosts.iter().zip([0, 600]) {
            host.run_fn(move || {
                fs::write(at.to_string(), "new")?;
                File::options().write(true).open("a")?.write_all_at(b"n", at)
            })??;
        }
        assert_eq!(fs::read("0")?, b"new");
        hosts[0].crash();
        assert_eq!((fs::read("600")?, fs::read("a")?[600]), (b"new".into(), b'n'));
        hosts[1].crash();
        Ok(fs::read("a")?)
    };
    leaves_alone(&root, move |root| {
        crash_one(root).map(|bytes| assert_eq!(bytes[1..600], [b'a'; 599]))
    });
    for at in [0, 600] {
        let root = root.clone();
        let check = move || crash_one(&root).map(|bytes| assert_eq!(bytes[at], b'n', "lost"));
        assert_says(
            sim().seeds(32).try_run_fn(check).unwrap_err(),
            &["lost", "the unsynced writes to", "root/a\""],
        );
    }
}
