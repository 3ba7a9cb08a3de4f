//! A run reads the real files, and changes only its copy of them.

#![expect(unsafe_code, reason = "makes calls that std and rustix lack")]

use super::{error_of, leaves_alone, plant, real_folder, sim};
use crate::support::{assert_says, ms};
use reloop_sim::hosts::Network;
use rustix::fs::{
    self as linux, AtFlags, CWD, FileType, OFlags, RenameFlags, ResolveFlags, XattrFlags,
};
use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io::{Read, Result, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{env, thread};

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn no_path_leads_past_the_copy() {
    leaves_alone(&real_folder("paths", plant), |root| -> Result<()> {
        assert_eq!(text(root.join("d/a")), "precious");
        let (folder, file) = (File::open(root.join("d/e"))?, File::open(root.join("d/a"))?);
        env::set_current_dir(root.join("l"))?;
        assert_eq!(env::current_dir()?, root.join("d"));
        let (folder_number, absolute) = (folder.as_raw_fd(), root.display());
        for path in [
            "a".into(),
            "e/a".into(),
            "../l/e/../a".into(),
            "/proc/self/cwd/a".into(),
            format!("/proc/{}/cwd/a", std::process::id()),
            format!("/proc/thread-self/root{absolute}/d/a"),
            format!("/proc/self/fd/{}", file.as_raw_fd()),
            format!("/dev/fd/{folder_number}/../a"),
            format!("/dev/shm/../..{absolute}/d/a"),
            format!("/sys/..{absolute}/d/a"),
        ] {
            fs::write(&path, &path)?;
            assert_eq!(text(root.join("d/a")), path);
        }
        assert_eq!(fs::read_link(format!("/proc/self/fd/{folder_number}"))?, root.join("d/e"));
        linux::unlinkat(&folder, "../../a", AtFlags::empty())?;
        assert!(!fs::exists("l")?);
        fs::remove_dir_all(root)
    });
}

#[test]
fn no_call_changes_a_real_file() {
    leaves_alone(&real_folder("calls", plant), |root| -> Result<()> {
        env::set_current_dir(root)?;
        let (file, old) = (File::open("a")?, SystemTime::UNIX_EPOCH + ms(1_500));
        file.set_permissions(Permissions::from_mode(0o600))?;
        file.set_modified(old)?;
        std::os::unix::fs::fchown(&file, Some(file.metadata()?.uid()), None)?;
        assert_eq!((fs::metadata("a")?.mode(), fs::metadata("a")?.modified()?), (0o100_600, old));
        linux::setxattr("a", "user.tag", b"red", XattrFlags::CREATE)?;
        assert_eq!(linux::fgetxattr(&file, "user.tag", &mut [0; 9])?, 3);
        linux::mknodat(CWD, "fifo", FileType::Fifo, 0o600.into(), 0)?;
        linux::renameat_with(CWD, "a", CWD, "d", RenameFlags::EXCHANGE)?;
        assert_eq!(text("a/e/a"), "precious");
        let flags = OFlags::WRONLY | OFlags::TRUNC;
        linux::openat2(CWD, "a/a", flags, 0.into(), ResolveFlags::BENEATH)?;
        assert_eq!(text("a/e/a"), "");
        let target = File::options().write(true).open("d")?;
        assert_eq!(error_of(linux::ioctl_ficlone(&target, &file)), Some(libc::EOPNOTSUPP));
        // SAFETY: the path is valid, and no times are given.
        unsafe {
            assert_eq!(libc::truncate(c"d".as_ptr(), 3), 0);
            assert_eq!(libc::syscall(libc::SYS_utimes, c"d".as_ptr(), 0), 0);
            assert_eq!(libc::syscall(libc::SYS_creat, c"m".as_ptr(), 0o600).signum(), 1);
        }
        assert_eq!([text("d"), text("gone")], ["aaa", ""]);
        Ok(())
    });
}

#[test]
fn a_call_with_no_model_is_refused_by_name() {
    let root = real_folder("refusals", plant);
    let failure = sim().try_run_fn(move || {
        let path = CString::new(root.join("a").into_os_string().into_encoded_bytes()).unwrap();
        let (mut handle, mut mount) = ([128_u32; 34], 0);
        // SAFETY: each pointer is valid, and the handle has the room that it claims.
        let made = unsafe {
            libc::syscall(
                libc::SYS_name_to_handle_at,
                libc::AT_FDCWD,
                path.as_ptr(),
                &raw mut handle,
                &raw mut mount,
                0,
            )
        };
        assert_eq!(made, 0);
    });
    assert_says(failure.unwrap_err(), &["`name_to_handle_at` is not simulated"]);
}

#[test]
fn a_file_that_was_open_before_the_run_is_the_copys_too() {
    let root = real_folder("open", plant);
    let file = File::options().read(true).write(true).open(root.join("d/a")).unwrap();
    let (folder, nameless) = (File::open(root.join("d")).unwrap(), tempfile::tempfile().unwrap());
    nameless.write_all_at(b"old", 0).unwrap();
    leaves_alone(&root, move |root| -> Result<()> {
        let mut start = [0; 3];
        (&file).read_exact(&mut start)?;
        assert_eq!(&start, b"pre");
        file.try_clone()?.write_all(b"-")?;
        assert_eq!(text(root.join("d/a")), "pre-ious");
        nameless.read_exact_at(&mut start, 0)?;
        assert_eq!(&start, b"old");
        linux::sendfile(&nameless, &file, None, 9)?;
        linux::unlinkat(&folder, "a", AtFlags::empty())?;
        file.set_len(0)
    });
}

#[test]
fn a_mount_hides_the_real_files_by_every_path() {
    leaves_alone(&real_folder("mount", plant), |root| -> Result<()> {
        env::set_current_dir(root.join("d"))?;
        Network::current().mount_disks(root.join("l"));
        assert!(!fs::exists("a")? && !fs::exists(root.join("d/a"))?);
        fs::write(root.join("l/a"), "the test's")?;
        let host = Network::current().host_fn("db", || Ok(()));
        assert_eq!(host.run_fn(|| fs::read_dir(".").unwrap().count()).unwrap(), 0);
        assert_eq!(text("../a").len(), 700);
        assert_eq!(error_of(fs::rename("a", "../b")), Some(libc::EXDEV));
        assert_eq!(error_of(fs::remove_dir_all(root)), Some(libc::EBUSY));
        Ok(())
    });
}

#[test]
fn a_folder_that_the_test_names_is_real_and_leads_nowhere_else() {
    let root = real_folder("named", plant);
    let named = [root.join("l"), root.join("new/out")];
    sim().seeds(1).real_files(&named[0]).real_files(&named[1]).run_fn({
        let root = root.clone();
        move || -> Result<()> {
            env::set_current_dir(&root)?;
            fs::create_dir_all("new/out")?;
            fs::write("new/out/a", "real")?;
            fs::write("d/a", "real too")?;
            fs::write("d/l", "through a link")?;
            linux::unlinkat(File::open("d")?, "../m", AtFlags::empty())?;
            assert_eq!(error_of(fs::hard_link("a", "d/b")), Some(libc::EXDEV));
            assert_eq!(error_of(fs::rename("a", "d/b")), Some(libc::EXDEV));
            Ok(())
        }
    });
    assert_eq!([text(root.join("new/out/a")), text(root.join("d/a"))], ["real", "real too"]);
    assert!(text(root.join("a")).len() == 700 && root.join("m").is_symlink());
}

#[test]
fn threads_take_turns_at_the_lock_of_a_named_file() {
    let root = real_folder("named-lock", plant);
    sim().seeds(16).jobs(1).real_files(&root).run_fn(move || {
        let hold =
            || File::open(root.join("a")).and_then(|it| it.lock().map(|()| thread::sleep(ms(2))));
        thread::scope(|scope| (scope.spawn(hold), hold()).0.join().unwrap())
    });
}

#[test]
fn times_follow_the_virtual_clock_and_real_files_look_the_same_in_each_run() {
    let fill = |root: &Path| {
        plant(root);
        File::open(root.join("d/a")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    };
    leaves_alone(&real_folder("times", fill), |root| -> Result<()> {
        let (start, modified) =
            (SystemTime::now(), |name| fs::metadata(root.join(name))?.modified());
        assert!(start.duration_since(modified("a")?).unwrap() < ms(50));
        assert_eq!(modified("d/a")?, SystemTime::UNIX_EPOCH);
        thread::sleep(Duration::from_secs(3_600));
        fs::write(root.join("b"), "")?;
        for name in ["b", "."] {
            assert_eq!(modified(name)?.duration_since(start).unwrap().as_secs(), 3_600);
        }
        let [one, same, other] =
            ["d/a", "d/e/a", "a"].map(|it| root.join(it).metadata().unwrap().ino());
        assert!(one == same && one != other && one.max(other) < 100);
        Ok(())
    });
}

#[test]
fn a_file_with_no_name_can_be_given_one() {
    leaves_alone(&real_folder("nameless", plant), |root| -> Result<()> {
        let mut file = File::from(linux::open(root, OFlags::TMPFILE | OFlags::RDWR, 0o600.into())?);
        file.write_all(b"whole")?;
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        linux::linkat(CWD, path, CWD, root.join("b"), AtFlags::SYMLINK_FOLLOW)?;
        assert_eq!(text(root.join("b")), "whole");
        Ok(())
    });
}

#[test]
fn the_systems_own_files_keep_working() {
    sim().run_fn(|| -> Result<()> {
        fs::write("/dev/null", "nothing")?;
        File::open("/dev/urandom")?.read_exact(&mut [0; 8])?;
        assert!(text("/proc/self/status").contains("Pid:"));
        assert!(fs::read_dir("/sys")?.count() > 0);
        assert!(File::open(env::current_exe()?)?.metadata()?.len() > 0);
        // SAFETY: libc's own library has no harmful start-up, and the names are valid.
        unsafe {
            let library = libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_NOW);
            assert!(!libc::dlsym(library, c"ns_get16".as_ptr()).is_null() && !library.is_null());
            assert!(!libc::getpwuid(0).is_null());
        }
        Ok(())
    });
}

#[test]
fn a_thread_may_spin_until_another_makes_a_file() {
    leaves_alone(&real_folder("spin", plant), |root| {
        thread::scope(|scope| {
            scope.spawn(|| fs::write(root.join("ready"), ""));
            while !root.join("ready").exists() {}
        })
    });
}

#[test]
fn listings_come_in_any_order_but_keep_it_within_a_run() {
    let root = real_folder("listings", plant);
    for unexpected in ["a d l m", "m l d a", "l a"] {
        let root = root.clone();
        let failure = sim().seeds(64).shrink_limit(ms(0)).try_run_fn(move || {
            let names = || {
                fs::read_dir(&root)
                    .unwrap()
                    .map(|it| it.unwrap().file_name().into_string().unwrap())
            };
            assert!(names().eq(names()));
            assert!(!Vec::from_iter(names()).join(" ").contains(unexpected), "that order");
        });
        assert_says(failure.unwrap_err().cause(), &["that order"]);
    }
}

#[test]
fn a_read_on_an_event_loop_is_remarked_on_unless_it_is_of_the_system() {
    for (path, warnings) in
        [(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"), 1), ("/etc/passwd", 0)]
    {
        let report = sim().run(move |_| async move { fs::read(path).map(drop) });
        let about_reads = report.warnings().iter().filter(|it| it.contains("a read of a file"));
        assert_eq!(about_reads.count(), warnings, "{path}");
    }
}
