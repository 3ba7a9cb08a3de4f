//! Code that is loaded or built in another way than this binary.

#![expect(unsafe_code, reason = "loads a library")]

use super::sealed;
use std::ffi::CString;
use std::path::Path;
use std::process::Command;

#[test]
fn a_loaded_librarys_thread_locals_are_fresh_in_each_thread() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (source, library) = (folder.join("counter.c"), folder.join("libcounter.so"));
    let load = {
        let name = CString::new(library.to_str().unwrap()).unwrap();
        // SAFETY: both names are C strings, and the function has this type.
        move || unsafe {
            let handle = libc::dlopen(name.as_ptr(), libc::RTLD_NOW);
            assert!(!handle.is_null());
            std::mem::transmute::<_, extern "C" fn() -> i32>(libc::dlsym(handle, c"next".as_ptr()))
        }
    };
    if !library.exists() {
        std::fs::write(&source, "__thread int n = 7; int next(void) { return n++; }").unwrap();
        let mut cc = Command::new("cc");
        assert!(
            cc.args(["-shared", "-fPIC", "-o"])
                .args([&library, &source])
                .status()
                .unwrap()
                .success()
        );
    }
    let next = load();
    sealed().seeds(4).run_fn(move || {
        for _ in 0..3 {
            assert_eq!(std::thread::spawn(move || [next(), next()]).join().unwrap(), [7, 8]);
        }
    });
}
