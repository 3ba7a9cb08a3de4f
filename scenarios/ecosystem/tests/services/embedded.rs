//! Embedded databases and mapped files.

use crate::{Result, assert_found, sim};
use reloop_sim::hosts::{Fault, Faults, Network};
use rusqlite::{Connection, TransactionBehavior};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

/// A log of rows. It gives its length, or adds one.
trait Log: Sized + 'static {
    fn open(settings: &str) -> Result<Self>;
    fn length(&self) -> Result<u32>;
    fn append(&self, row: u32) -> Result<()>;
}

impl Log for Connection {
    fn open(settings: &str) -> Result<Self> {
        let database = Connection::open("/data/log.db")?;
        database.execute_batch(settings)?;
        database.execute_batch("create table if not exists log(n primary key, filler)")?;
        let verdict: String = database.query_row("pragma integrity_check", [], |row| row.get(0))?;
        if verdict == "ok" { Ok(database) } else { Err(verdict.into()) }
    }

    fn length(&self) -> Result<u32> {
        Ok(self.query_row("select count(*) from log", [], |row| row.get(0))?)
    }

    fn append(&self, row: u32) -> Result<()> {
        Ok(self.execute("insert into log values (?, randomblob(1500))", [row]).map(drop)?)
    }
}

const TABLE: redb::TableDefinition<u32, u32> = redb::TableDefinition::new("log");

impl Log for redb::Database {
    fn open(_: &str) -> Result<Self> {
        // redb cannot open a file whose creation was cut short.
        if !std::fs::exists("/data/log.redb")? {
            std::fs::File::create("/data/new")?;
            drop(Self::create("/data/new")?);
            std::fs::rename("/data/new", "/data/log.redb")?;
        }
        std::fs::File::open("/data")?.sync_all()?;
        Ok(Self::create("/data/log.redb")?)
    }

    fn length(&self) -> Result<u32> {
        Ok(redb::ReadableTableMetadata::len(&self.begin_write()?.open_table(TABLE)?)? as u32)
    }

    fn append(&self, row: u32) -> Result<()> {
        let transaction = self.begin_write()?;
        transaction.open_table(TABLE)?.insert(row, row)?;
        Ok(transaction.commit()?)
    }
}

fn append_through_crashes<L: Log>(settings: &'static str) -> Result<()> {
    let (network, committed) = (Network::current(), Arc::new(AtomicU32::new(0)));
    network.mount_disks("/data");
    let host = network.host_fn("db", move || {
        let log = L::open(settings)?;
        let length = log.length()?;
        assert!(length >= committed.load(SeqCst), "a committed row is lost");
        for row in length..length + 6 {
            log.append(row)?;
            committed.store(row + 1, SeqCst);
            thread::sleep(Duration::from_millis(3));
        }
        Ok(())
    });
    let faults = Faults::only([Fault::Crash, Fault::Kill]).every(Duration::from_millis(10));
    network.inject(faults, Duration::from_millis(50));
    thread::sleep(Duration::from_millis(25) + fastrand::u32(..40) * Duration::from_millis(1));
    host.crash();
    network.heal();
    thread::sleep(Duration::from_millis(20));
    Ok(())
}

#[test]
fn sqlite_keeps_every_committed_row() {
    sim()
        .seeds(10_000)
        .run_fn(|| append_through_crashes::<Connection>("pragma synchronous = extra"));
}

/// This mode also maps a file.
#[test]
fn sqlite_keeps_every_committed_row_in_its_write_ahead_log() {
    let settings = "pragma journal_mode = wal; pragma mmap_size = 1000000";
    sim().seeds(10_000).run_fn(|| append_through_crashes::<Connection>(settings));
}

#[test]
fn sqlite_loses_rows_with_no_syncs() {
    let scenario = || append_through_crashes::<Connection>("pragma synchronous = off");
    assert_found(scenario, &["CRASHES db"]);
}

/// As its manual says: the removal of the journal, which commits, is not synced.
#[test]
fn sqlite_may_lose_its_last_commit_by_default() {
    let parts = ["a committed row is lost", "UNDOES the removal of \"log.db-journal\""];
    assert_found(|| append_through_crashes::<Connection>(""), &parts);
}

/// redb 2.6 fails this, when a second outage falls in its repair after the first.
#[test]
fn redb_keeps_every_committed_row() {
    sim().seeds(1_000).run_fn(|| append_through_crashes::<redb::Database>(""));
}

/// redb 4.1 fails this: its header may reach the disk ahead of the file's new length.
#[test]
fn redb_opens_after_a_crash_in_a_commit_that_grows_its_file() {
    const BLOBS: redb::TableDefinition<u32, &[u8]> = redb::TableDefinition::new("blobs");
    let open = || <redb::Database as Log>::open("");
    let grow = move || -> Result<()> {
        let database = open()?;
        (0..3).try_for_each(|key| {
            let transaction = database.begin_write()?;
            transaction.open_table(BLOBS)?.insert(key, &vec![1; 1 << 20][..])?;
            Ok(transaction.commit()?)
        })
    };
    sim().run_fn(move || -> Result<()> {
        Network::current().mount_disks("/data");
        let host = Network::current().host_fn("db", || Ok(()));
        host.run_fn(move || open().map(drop))??;
        let writer = host.clone();
        let growing = thread::spawn(move || writer.run_fn(grow).is_ok());
        thread::sleep(Duration::from_micros(fastrand::u64(500..6_000)));
        host.crash();
        growing.join().unwrap();
        host.restart();
        host.run_fn(move || open().map(drop))?
    });
}

fn sell_last_seat(behavior: Option<TransactionBehavior>) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let open = || Connection::open(directory.path().join("db"));
    let seats =
        |it: &Connection| it.query_row("select n from seats", [], |row| row.get::<_, i32>(0));
    open()?.execute_batch(
        "pragma synchronous = off; create table seats(n); insert into seats values (1)",
    )?;
    let buy = || -> rusqlite::Result<()> {
        let database = open()?;
        database.execute_batch("pragma synchronous = off")?;
        let transaction = behavior.map(|it| rusqlite::Transaction::new_unchecked(&database, it));
        let transaction = transaction.transpose()?;
        if seats(&database)? > 0 {
            database.execute("update seats set n = n - 1", [])?;
        }
        transaction.map_or(Ok(()), rusqlite::Transaction::commit)
    };
    for bought in thread::scope(|scope| [scope.spawn(buy), scope.spawn(buy)].map(|it| it.join())) {
        bought.unwrap()?;
    }
    assert_eq!(seats(&open()?)?, 0, "the last seat was sold twice");
    Ok(())
}

#[test]
fn select_then_update_on_two_connections_to_a_real_file_is_caught() {
    assert_found(|| sell_last_seat(None), &["sold twice", "PREEMPTED"]);
}

#[test]
fn in_a_transaction_it_is_safe() {
    sim().run_fn(|| sell_last_seat(Some(TransactionBehavior::Immediate)));
}

fn store_to_mapping(flushes: bool) -> Result<()> {
    Network::current().mount_disks("/data");
    let host = Network::current().host_fn("db", || Ok(()));
    host.run_fn(move || -> Result<()> {
        let file = std::fs::File::create_new("/data/a")?;
        file.set_len(3)?;
        file.sync_all().and(std::fs::File::open("/data")?.sync_all())?;
        // SAFETY: nothing else changes the file.
        let mut mapping = unsafe { memmap2::MmapMut::map_mut(&file) }?;
        // SAFETY: as above. It may then be at another address.
        unsafe { mapping.remap(1 << 20, memmap2::RemapOptions::new().may_move(true)) }?;
        mapping[..3].copy_from_slice(b"new");
        assert_eq!(std::fs::read("/data/a")?, b"new");
        if flushes { Ok(mapping.flush()?) } else { Ok(()) }
    })??;
    host.crash();
    host.restart();
    assert_eq!(host.run_fn(|| std::fs::read("/data/a"))??, b"new", "the store is lost");
    Ok(())
}

#[test]
fn a_store_to_a_mapping_is_an_unsynced_write() {
    assert_found(|| store_to_mapping(false), &["the store is lost"]);
    sim().run_fn(|| store_to_mapping(true));
}
