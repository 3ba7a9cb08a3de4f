//! A server that runs out of file descriptors, in a process of its own.

use crate::support::{assert_says, ms, this_binary, without_variables};
use reloop::{Reactor, Result, net, time};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const TEST: &str = "network::descriptors::running_out_neither_spins_nor_kills_the_acceptor";
/// Set for the child process.
const SERVER_VARIABLE: &str = "DESCRIPTORS_TEST_SERVER";
const DESCRIPTORS: usize = 32;
const PAUSE_MS: u64 = 50;
const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn running_out_neither_spins_nor_kills_the_acceptor() -> Result<()> {
    if std::env::var_os(SERVER_VARIABLE).is_some() {
        return serve();
    }
    let (mut shell, test) = (without_variables(Command::new("sh")), this_binary(TEST));
    shell.args(["-c", &format!(r#"ulimit -n {DESCRIPTORS} && exec "$@""#), "sh"]);
    shell.arg(test.get_program()).args(test.get_args()).env(SERVER_VARIABLE, "1");
    let mut server =
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    let mut next_line = || log.next().expect("the server has ended");
    let address = next_line()?;

    let start = Instant::now();
    let clients = (0..2 * DESCRIPTORS).map(|_| TcpStream::connect(&address));
    let mut clients = clients.collect::<io::Result<Vec<_>>>()?;
    for failures_before in 0..6 {
        assert_says(next_line()?, &["could not accept a connection", "(os error 24)"]);
        assert!(start.elapsed() >= ms(PAUSE_MS * failures_before), "it tries again with no pause");
    }
    echo(&mut clients[0])?;

    let mut never_accepted = clients.pop().unwrap();
    drop(clients);
    echo(&mut never_accepted)?;
    assert!(server.wait()?.success());
    Ok(())
}

fn echo(stream: &mut TcpStream) -> io::Result<()> {
    let mut heard = [0; 4];
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(b"ping")?;
    stream.read_exact(&mut heard)?;
    assert_eq!(&heard, b"ping");
    Ok(())
}

/// Prints its address and then its warnings, and ends with its input.
fn serve() -> Result<()> {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    Reactor::builder().loops(1).build()?.run(async |reactor| {
        let server = net::listen("127.0.0.1:0", async |stream| {
            let (mut reader, mut writer) = tokio::io::split(stream);
            Ok(tokio::io::copy(&mut reader, &mut writer).await.map(drop)?)
        });
        eprintln!("{}", server.await?.local_addr());
        let input_ends = reactor.context().execute_blocking(|| io::stdin().lines().count());
        if time::timeout(PATIENCE, input_ends).await.is_err() {
            std::process::exit(1);
        }
        Ok(())
    })?
}
