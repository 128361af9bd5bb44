//! Gets a secret link into a browser without putting it in the browser's arguments.
//!
//! The browser is sent to a port of ours, which redirects it if the kernel says that the
//! connection is our own user's. A private file would be simpler, but confined browsers, such as
//! Ubuntu's Firefox, cannot open one.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::{cell::Cell, fs, io, path::Path};

use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use http::{Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use url::Url;

use crate::config::random_token;
use crate::sync::unblock;

/// The second is for a client that reaches IPv4 through an IPv6 socket.
const SOCKET_TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];
const REFUSAL: &str = "This address is only for the user who ran `toolmux ui`. \
    If that is you, run `toolmux ui --no-browser`.\n";

pub struct Handoff {
    /// What to open instead of the link.
    pub address: Url,
    listener: TcpListener,
}

impl Handoff {
    /// `None` where the kernel cannot say whose the browser is: under WSL it runs in Windows.
    pub async fn bind() -> io::Result<Option<Self>> {
        if !Path::new(SOCKET_TABLES[0]).exists() || std::env::var_os("WSL_DISTRO_NAME").is_some() {
            return Ok(None);
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        // The path keeps out our own user's fetch tools, which could find the port.
        let address = format!("http://{}/{}", listener.local_addr()?, random_token());
        Ok(Some(Self { address: address.parse().map_err(io::Error::other)?, listener }))
    }

    /// Waits until one browser has been sent on to `link`.
    pub async fn redirect_to(&self, link: &Url) -> io::Result<()> {
        // Side by side, because browsers open connections that they never use.
        let mut visits = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => visits.push(self.answer(accepted?.0, link)),
                Some(was_sent_on) = visits.next() => if was_sent_on { return Ok(()) },
            }
        }
    }

    async fn answer(&self, stream: TcpStream, link: &Url) -> bool {
        let is_ours = owner_of(&stream).await == Some(rustix::process::geteuid().as_raw());
        let was_sent_on = Cell::new(false);
        let service = service_fn(|request: Request<_>| {
            was_sent_on.set(is_ours && request.uri().path() == self.address.path());
            let reply = Response::builder().header(header::CACHE_CONTROL, "no-store");
            std::future::ready(if was_sent_on.get() {
                let reply = reply.status(StatusCode::SEE_OTHER);
                reply.header(header::LOCATION, link.as_str()).body(Full::default())
            } else {
                reply.status(StatusCode::FORBIDDEN).body(Full::<Bytes>::from(REFUSAL))
            })
        });
        let mut server = http1::Builder::new();
        let served = server.keep_alive(false).serve_connection(TokioIo::new(stream), service).await;
        served.is_ok() && was_sent_on.get()
    }
}

/// The user at the other end of a loopback connection.
async fn owner_of(stream: &TcpStream) -> Option<u32> {
    let ends = (stream.peer_addr().ok()?, stream.local_addr().ok()?);
    let (SocketAddr::V4(theirs), SocketAddr::V4(ours)) = ends else { return None };
    let find = move |table: &&str| owner_in(&fs::read_to_string(table).ok()?, theirs, ours);
    unblock(move || SOCKET_TABLES.iter().find_map(find)).await
}

/// Reads a table in the form that proc_net(5) describes.
fn owner_in(table: &str, from: SocketAddrV4, to: SocketAddrV4) -> Option<u32> {
    // A socket in another state may have been closed, and then reads as root's.
    const ESTABLISHED: &str = "01";
    let [from, to] = [from, to]
        .map(|end| format!("{:08X}:{:04X}", u32::from_ne_bytes(end.ip().octets()), end.port()));
    let mapped_prefix = format!("{:016}{:08X}", 0, u32::from_ne_bytes([0, 0, 0xff, 0xff]));
    let is =
        |written: &str, end: &str| written.strip_prefix(&mapped_prefix).unwrap_or(written) == end;
    table.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, remote, ESTABLISHED, _, _, _, user, ..]
            if is(local, &from) && is(remote, &to) =>
        {
            user.parse().ok()
        }
        _ => None,
    })
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    #[test]
    fn the_owner_is_that_of_the_open_socket_at_the_far_end() {
        let table = "
            0: 0100007F:0001 0100007F:0002 01 0:0 00:0 0 1000 0 7
            1: 0100007F:0002 0100007F:0001 01 0:0 00:0 0 1001 0 8
            2: 0100007F:0003 0100007F:0001 06 0:0 03:0 0 0 0 0
            3: 0000000000000000FFFF00000100007F:0004 0000000000000000FFFF00000100007F:0001 01 0:0 00:0 0 1002 0 9";
        let end = |port| SocketAddrV4::new(Ipv4Addr::LOCALHOST, port);

        let owners = [2, 3, 4, 5].map(|port| owner_in(table, end(port), end(1)));

        assert_eq!(owners, [Some(1001), None, Some(1002), None]);
    }
}
