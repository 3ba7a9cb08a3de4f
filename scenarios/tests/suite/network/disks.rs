//! Simulated disks, and what the end of a host does to them.

use super::{secs, sim};
use crate::support::{assert_says, ms};
use reloop_sim::hosts::{Fault, Faults, Host, Network};
use reloop_sim::{Mode, Sim, Value};
use rustix::fs::FallocateFlags;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::FileExt;
use std::thread::{self, sleep};
use std::time::Instant;

fn sealed() -> Sim {
    sim().mode(Mode::Sealed).ignore_variables()
}

fn with_disks() -> Network {
    Network::current().mount_disks("/data");
    Network::current()
}

fn sync(path: &str) -> Result<()> {
    File::open(path)?.sync_all()
}

fn write_safely(path: &str, bytes: &[u8]) -> Result<()> {
    fs::write(path, bytes)?;
    sync(path).and(sync("/data"))
}

/// All that `/data/a` may hold after `work` and then `end`, with each run of bytes as one.
fn survivors(work: fn() -> Result<()>, end: fn(&Host)) -> Vec<String> {
    let report = sim().seeds(200).ignore_variables().run_fn(move || {
        let host = with_disks().host_fn("db", || Ok(()));
        host.run_fn(work)??;
        end(&host);
        host.restart();
        let mut bytes = host.run_fn(|| fs::read("/data/a"))?.unwrap_or(b"gone".into());
        bytes.dedup();
        reloop::Result::<_>::Ok(Value(String::from_utf8_lossy(&bytes).replace('\0', "0")))
    });
    Vec::from_iter(BTreeSet::from_iter(report.results()))
}

#[test]
fn a_crash_keeps_only_what_was_synced() {
    assert_eq!(survivors(|| write_safely("/data/a", b"new"), Host::crash), ["new"]);
    assert_eq!(survivors(|| fs::write("/data/a", "new"), Host::crash), ["", "0", "gone", "new"]);
    let forget_directory = || fs::write("/data/a", "new").and(sync("/data/a"));
    assert_eq!(survivors(forget_directory, Host::crash), ["gone", "new"]);
    let remove = || write_safely("/data/a", b"old").and(fs::remove_file("/data/a"));
    assert_eq!(survivors(remove, Host::crash), ["gone", "old"]);
    let sync_all = || fs::write("/data/a", "new").map(|()| rustix::fs::sync());
    assert_eq!(survivors(sync_all, Host::crash), ["new"]);
}

#[test]
fn a_kill_keeps_what_was_written() {
    assert_eq!(survivors(|| fs::write("/data/a", "new"), Host::kill), ["new"]);
}

#[test]
fn a_crash_tears_a_write_between_sectors() {
    let overwrite = || {
        write_safely("/data/a", &[b'o'; 1_024])?;
        File::options().write(true).open("/data/a")?.write_all(&[b'n'; 1_024])
    };
    assert_eq!(survivors(overwrite, Host::crash), ["n", "no", "o", "on"]);
}

fn replace(syncs_file: bool, syncs_directory: bool) -> Result<()> {
    write_safely("/data/a", b"old")?;
    fs::write("/data/b", "new")?;
    if syncs_file {
        sync("/data/b")?;
    }
    fs::rename("/data/b", "/data/a")?;
    if syncs_directory { sync("/data") } else { Ok(()) }
}

#[test]
fn write_then_rename_needs_both_syncs() {
    assert_eq!(survivors(|| replace(false, false), Host::crash), ["", "0", "new", "old"]);
    assert_eq!(survivors(|| replace(true, false), Host::crash), ["new", "old"]);
    assert_eq!(survivors(|| replace(true, true), Host::crash), ["new"]);
}

#[test]
fn a_sync_that_is_tried_again_does_not_bring_back_what_failed() {
    let work = || {
        write_safely("/data/a", b"")?;
        fs::write("/data/a", "new")?;
        Network::current().disk("db").errors(1.0);
        assert_eq!(sync("/data/a").unwrap_err().raw_os_error(), Some(libc::EIO));
        Network::current().disk("db").errors(0.0);
        assert_eq!(fs::read("/data/a")?, b"new");
        sync("/data/a")
    };
    assert_eq!(survivors(work, Host::crash), ["0"]);
}

/// A host that counts in a file, and must always find a number there when it starts.
fn count_under(faults: &[Fault], save: fn(u32) -> Result<()>) -> Option<String> {
    let faults = Faults::only(faults.to_vec());
    let result = sealed().seeds(300).try_run_fn(move || {
        let network = with_disks();
        network.host_fn("db", move || {
            let mut count = match fs::read_to_string("/data/count") {
                Ok(text) => text.parse().map_err(|_| format!("the count is {text:?}"))?,
                Err(_) => 0,
            };
            loop {
                count += u32::from(save(count).is_ok());
                sleep(ms(70));
            }
        });
        network.inject(faults.clone(), secs(1)).into_completion().wait()?;
        sleep(secs(1));
        reloop::Result::<_>::Ok(())
    });
    result.err().map(|failure| failure.to_string())
}

fn save_by_rename(count: u32, syncs: bool) -> Result<()> {
    fs::write("/data/new", count.to_string())?;
    if syncs {
        sync("/data/new")?;
    }
    fs::rename("/data/new", "/data/count")
}

#[test]
fn seeded_crashes_find_a_rename_with_no_sync() {
    let report = count_under(&[Fault::Crash], |count| save_by_rename(count, false)).unwrap();
    assert_says(&report, &["the count is", "CRASHES db", "the unsynced writes to \"count\" on db"]);
    assert_eq!(report.matches("CRASHES db").count(), 1, "{report}");
    let all = [Fault::Crash, Fault::Kill, Fault::DiskFull, Fault::DiskError, Fault::SlowSync];
    assert_eq!(count_under(&all, |count| save_by_rename(count, true)), None);
}

#[test]
fn seeded_kills_find_the_moment_between_truncating_and_writing() {
    let report = count_under(&[Fault::Kill], |count| fs::write("/data/count", count.to_string()));
    assert_says(report.unwrap(), &["the count is \"\"", "KILLS db"]);
}

#[test]
fn each_seeded_fault_of_a_disk_shows_in_the_timeline() {
    let cases = [
        (Fault::DiskFull, "FILLS THE DISK of db"),
        (Fault::DiskError, "SETS DISK ERRORS of db to 0.25"),
        (Fault::SlowSync, "SETS THE TIME OF A SYNC of db to 100ms"),
    ];
    for (fault, row) in cases {
        let save = |count: u32| {
            let start = Instant::now();
            save_by_rename(count, true).inspect(|()| assert!(start.elapsed() < ms(50))).unwrap();
            Ok(())
        };
        assert_says(count_under(&[fault], save).unwrap(), &[row]);
    }
}

#[test]
fn a_full_disk_cuts_a_write_short_until_a_file_is_removed() {
    sealed().run_fn(|| {
        with_disks().disk("test").capacity(Some(2_048));
        fs::write("/data/a", [1; 1_024])?;
        let mut file = File::create("/data/b")?;
        assert_eq!(file.write(&[2; 4_096])?, 1_024);
        assert_eq!(file.write(&[2]).unwrap_err().kind(), ErrorKind::StorageFull);
        fs::remove_file("/data/a")?;
        file.write_all(&[2; 1_024])
    });
}

#[test]
fn each_host_has_its_own_and_the_real_directory_is_untouched() {
    let real = tempfile::tempdir().unwrap();
    fs::write(real.path().join("real"), "").unwrap();
    let mount = real.path().to_owned();
    sim().ignore_variables().run_fn(move || {
        let (network, file) = (Network::current(), mount.join("a"));
        network.mount_disks(&mount);
        assert_eq!(fs::read_dir(&mount)?.count(), 0);
        fs::write(&file, "test's")?;
        assert!(!network.host_fn("db", || Ok(())).run_fn(move || file.exists())?);
        reloop::Result::<_>::Ok(())
    });
    assert_eq!(fs::read_dir(real.path()).unwrap().count(), 1);
}

#[test]
fn tokio_and_the_common_helpers_work_under_a_mount_that_does_not_exist() {
    sealed().run(async |_| {
        Network::current().mount_disks("/no/such/data/");
        tokio::fs::create_dir_all("/no/such/data/x/y").await?;
        tokio::fs::write("/no/such/data/x/y/a", "text").await?;
        let path = tokio::fs::canonicalize("/no/such/data/x/../x/y/a").await?;
        assert_eq!(tokio::fs::read_to_string(&path).await?, "text");
        tempfile::NamedTempFile::new_in("/no/such/data")?.persist(&path)?;
        assert_eq!(tempfile::tempfile_in("/no/such/data")?.metadata()?.len(), 0);
        assert_eq!(fs::metadata(path)?.len(), 0);
        Result::Ok(())
    });
}

#[test]
fn the_end_of_a_host_releases_its_locks_on_either_kind_of_file() {
    for end in [Host::crash, Host::kill] {
        sealed().run_fn(move || {
            let real = tempfile::NamedTempFile::new()?;
            let paths = ["/data/lock".into(), real.path().to_owned()];
            let host = with_disks().host_fn("db", move || {
                for path in &paths {
                    let file = File::create(path)?;
                    file.try_lock()?;
                    assert!(File::open(path)?.try_lock().is_err());
                    std::mem::forget(file);
                }
                Ok(())
            });
            assert!(real.as_file().try_lock().is_err());
            end(&host);
            host.restart();
            Result::Ok(())
        });
    }
}

#[test]
fn a_client_waits_for_a_host_that_is_still_opening_its_files() {
    sealed().max_stall(ms(100)).run_fn(|| {
        with_disks().host_fn("db", || {
            (0..20).try_for_each(|_| write_safely("/data/a", b"x"))?;
            Ok(TcpListener::bind("0.0.0.0:7")?.accept()?.0.write_all(b"x")?)
        });
        TcpStream::connect("db:7")?.read_exact(&mut [0])
    });
}

#[test]
fn file_calls_are_switch_points_on_either_kind_of_file() {
    for (is_simulated, locks) in [(true, false), (false, false), (true, true), (false, true)] {
        let result = sealed().seeds(256).try_run_fn(move || {
            let directory = tempfile::tempdir()?;
            if is_simulated {
                Network::current().mount_disks(directory.path());
            }
            let path = directory.path().join("log");
            let append = || {
                let mut file = File::options().read(true).write(true).open(&path)?;
                if locks {
                    file.lock()?;
                }
                file.read_to_end(&mut Vec::new())?;
                file.write_all(b"x")
            };
            fs::write(&path, "")?;
            thread::scope(|scope| [scope.spawn(append), scope.spawn(append)].map(|it| it.join()))
                .into_iter()
                .try_for_each(|appended| appended.unwrap())?;
            assert_eq!(fs::read(&path)?, b"xx");
            Result::Ok(())
        });
        assert_eq!(result.is_ok(), locks, "simulated: {is_simulated}; {:?}", result.err());
    }
}

#[test]
fn allocating_never_cuts_off_another_threads_write() {
    sealed().run_fn(|| {
        with_disks();
        let file = File::create("/data/a")?;
        thread::scope(|scope| {
            scope.spawn(|| rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, 10).unwrap());
            file.write_all_at(b"x", 99)
        })?;
        assert_eq!(file.metadata()?.len(), 100);
        assert!(file.metadata()?.created()? <= file.metadata()?.modified()?);
        Result::Ok(())
    });
}
