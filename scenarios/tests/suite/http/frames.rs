//! An HTTP/2 client that sends exactly the frames that a test asks for.

use reloop::Result;
use reloop::net::{self, TcpStream};
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
pub const REFUSED_STREAM: [u8; 4] = [0, 0, 0, 7];
const CANCEL: [u8; 4] = [0, 0, 0, 8];
const ACK: u8 = 1;
const END_STREAM_AND_HEADERS: u8 = 5;

#[derive(Debug)]
pub struct Frame {
    pub kind: u8,
    pub stream: u32,
    pub payload: Vec<u8>,
}

pub struct Frames(pub TcpStream);

impl Frames {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        Self::with_settings(address, &[]).await
    }

    /// Gives each stream this `window`.
    pub async fn open_with(address: SocketAddr, window: u32) -> Result<Self> {
        Self::with_settings(address, &[&[0, 4][..], &window.to_be_bytes()].concat()).await
    }

    async fn with_settings(address: SocketAddr, settings: &[u8]) -> Result<Self> {
        let mut frames = Self(net::connect(address).await?);
        frames.0.write_all(PREFACE).await?;
        frames.send(SETTINGS, 0, 0, settings).await?;
        Ok(frames)
    }

    pub async fn send(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Result<()> {
        let length = (payload.len() as u32).to_be_bytes();
        let frame = [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat();
        Ok(self.0.write_all(&frame).await?)
    }

    pub async fn get(&mut self, stream: u32, path: &str) -> Result<()> {
        self.get_from(stream, Some("a"), None, path).await
    }

    pub async fn get_from(
        &mut self,
        stream: u32,
        authority: Option<&str>,
        host: Option<&str>,
        path: &str,
    ) -> Result<()> {
        // In HPACK: `GET` and `http`, and then each name by its place in the static table.
        let mut block = vec![0x82, 0x86];
        for (name, value) in [(&[1][..], authority), (&[4], Some(path)), (&[15, 23], host)] {
            if let Some(value) = value {
                block.extend([name, &[value.len() as u8], value.as_bytes()].concat());
            }
        }
        self.send(HEADERS, END_STREAM_AND_HEADERS, stream, &block).await
    }

    pub async fn reset(&mut self, stream: u32) -> Result<()> {
        self.send(RST_STREAM, 0, stream, &CANCEL).await
    }

    /// `None` once the server has closed the connection.
    pub async fn next(&mut self) -> Option<Frame> {
        let mut header = [0; 9];
        self.0.read_exact(&mut header).await.ok()?;
        let [high, middle, low, kind, _flags, stream @ ..] = header;
        let mut payload = vec![0; u32::from_be_bytes([0, high, middle, low]) as usize];
        self.0.read_exact(&mut payload).await.ok()?;
        Some(Frame { kind, stream: u32::from_be_bytes(stream), payload })
    }

    /// Skips to the next frame of `kind`, and answers the pings on the way.
    pub async fn expect(&mut self, kind: u8) -> Result<Frame> {
        while let Some(frame) = self.next().await {
            if frame.kind == kind {
                return Ok(frame);
            } else if frame.kind == PING {
                self.send(PING, ACK, 0, &frame.payload).await?;
            }
        }
        Err(reloop::Error::other(format!("the connection ended with no frame of type {kind}")))
    }

    /// The types of all the frames that are left. It answers none.
    pub async fn rest(&mut self) -> Vec<u8> {
        let mut kinds = Vec::new();
        while let Some(frame) = self.next().await {
            kinds.push(frame.kind);
        }
        kinds
    }
}
