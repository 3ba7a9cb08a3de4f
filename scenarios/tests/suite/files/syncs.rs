//! Who hears of a failed sync, direct I/O, and the cost of a limit on the disk.

use super::{error_of, sim};
use reloop_sim::hosts::{Disk, Network};
use rustix::fs::syncfs;
use std::fs::{self, File};
use std::io::Result;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::time::Instant;

fn disk() -> Disk {
    Network::current().mount_disks("/data");
    Network::current().disk("test")
}

#[test]
fn each_descriptor_that_was_open_hears_of_a_failed_sync_once() {
    sim().run_fn(|| -> Result<()> {
        let disk = disk();
        let (first, second) = (File::create("/data/a")?, File::open("/data/a")?);
        let folder = File::open("/data")?;
        first.write_all_at(b"row", 0)?;
        disk.errors(1.0);
        assert_eq!(error_of(first.sync_all()), Some(libc::EIO));
        disk.errors(0.0);
        first.sync_all().and(File::open("/data/a")?.sync_all())?;
        assert_eq!([(); 2].map(|()| error_of(second.sync_data())), [Some(libc::EIO), None]);
        assert_eq!([(); 2].map(|()| error_of(syncfs(&folder))), [Some(libc::EIO), None]);
        Ok(())
    });
}

#[test]
fn a_sync_of_the_whole_disk_can_fail_and_the_file_hears_of_it() {
    sim().run_fn(|| -> Result<()> {
        let disk = disk();
        fs::write("/data/a", "row")?;
        disk.errors(1.0);
        assert_eq!(error_of(syncfs(File::open("/data")?)), Some(libc::EIO));
        disk.errors(0.0);
        assert_eq!(error_of(File::open("/data/a")?.sync_all()), Some(libc::EIO));
        Ok(())
    });
}

#[test]
fn direct_io_needs_its_offset_length_and_buffer_aligned() {
    #[repr(align(4096))]
    struct Page([u8; 4_096]);
    sim().run_fn(|| -> Result<()> {
        _ = disk();
        let mut options = File::options();
        let file = options
            .create(true)
            .read(true)
            .write(true)
            .custom_flags(libc::O_DIRECT)
            .open("/data/a")?;
        let mut page = Page([1; 4_096]);
        assert_eq!(file.write_at(&page.0, 512)?, 4_096);
        for (part, offset) in [(0..512, 3), (0..500, 0), (1..513, 0)] {
            assert_eq!(error_of(file.write_at(&page.0[part.clone()], offset)), Some(libc::EINVAL));
            assert_eq!(error_of(file.read_at(&mut page.0[part], offset)), Some(libc::EINVAL));
        }
        Ok(())
    });
}

#[test]
fn making_and_syncing_files_on_a_limited_disk_takes_linear_time() {
    let time_for = |files: u32| {
        let start = Instant::now();
        sim().seeds(1).run_fn(move || {
            Network::current().mount_disks("/data");
            let host = Network::current().host_fn("db", || Ok(()));
            Network::current().disk("db").capacity(Some(1 << 30));
            host.run_fn(move || {
                fs::create_dir("/data/unsynced")?;
                (0..files).try_for_each(|it| {
                    fs::write(format!("/data/unsynced/{it}"), "x")
                        .and(File::open("/data")?.sync_all())
                })
            })
            .unwrap()
        });
        start.elapsed()
    };
    // Twenty times the files would take 400 times as long, if each looked at all the others.
    let (few, many) = (time_for(1_000), time_for(20_000));
    assert!(many < 80 * few, "{few:?} and {many:?}");
}
