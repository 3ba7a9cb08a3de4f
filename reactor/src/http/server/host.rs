//! The host that a request names, in its target and in `Host`. hyper checks little of either.

use crate::http::{HeaderValue, Method, Rejection, Request, StatusCode, Version, header};
use std::net::Ipv6Addr;

/// Checks both. In HTTP/1 the target's host then replaces the header, as RFC 9112, 3.2.2 asks.
pub(super) fn settle<B>(request: &mut Request<B>) -> Result<(), Rejection> {
    check(request).map_err(|fault| Rejection::new(StatusCode::BAD_REQUEST, fault))?;
    if let Some(target) = request.uri().authority().filter(|_| request.version() < Version::HTTP_2)
    {
        let host = HeaderValue::from_str(target.as_str()).expect("a host is printable ASCII");
        request.headers_mut().insert(header::HOST, host);
    }
    Ok(())
}

fn check<B>(request: &Request<B>) -> Result<(), &'static str> {
    let (uri, version) = (request.uri(), request.version());
    let mut headers = request.headers().get_all(header::HOST).into_iter();
    let in_header = match (headers.next(), headers.next()) {
        (None, _) if version == Version::HTTP_11 => {
            return Err("an HTTP/1.1 request needs a `Host` header");
        }
        (None, _) if version == Version::HTTP_2 && uri.authority().is_none() => {
            return Err("an HTTP/2 request needs an `:authority` or a `Host` header");
        }
        (None, _) => None,
        (Some(_), Some(_)) => return Err("the request has more than one `Host` header"),
        // A client sends this when its target has no host.
        (Some(host), None) if host.is_empty() => Some(Authority { host: "", port: None }),
        (Some(host), None) => {
            let parsed = host.to_str().ok().and_then(Authority::parse);
            Some(parsed.ok_or("the `Host` header is no host and port")?)
        }
    };
    let in_target = uri
        .authority()
        .map(|it| Authority::parse(it.as_str()).ok_or("the target's authority is no host and port"))
        .transpose()?;

    // The four forms of RFC 9112, 3.2.
    let is_connect = request.method() == Method::CONNECT;
    let fits_method = match (uri.scheme(), in_target) {
        (None, Some(target)) => is_connect && target.port.is_some(),
        _ if uri.path() == "*" => request.method() == Method::OPTIONS,
        _ => !is_connect && uri.path().starts_with('/'),
    };
    if !fits_method {
        return Err("the target has a form that its method does not take");
    }

    // RFC 9113, 8.3.1.
    if let (Version::HTTP_2, Some(header), Some(target)) = (version, in_header, in_target) {
        let usual = if uri.scheme_str() == Some("https") { 443 } else { 80 };
        let has_same_port = header.port.unwrap_or(usual) == target.port.unwrap_or(usual);
        if !(has_same_port && header.host.eq_ignore_ascii_case(target.host)) {
            return Err("the `Host` header differs from `:authority`");
        }
    }
    Ok(())
}

/// RFC 3986's `host [":" port]`. RFC 9110, 4.2 rules out an empty host and a user's name.
#[derive(Clone, Copy)]
struct Authority<'a> {
    host: &'a str,
    port: Option<u16>,
}

impl<'a> Authority<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':') {
            Some(parts) if !text.ends_with(']') => parts,
            _ => (text, ""),
        };
        let is_host = match host.strip_prefix('[') {
            Some(literal) => literal.strip_suffix(']').is_some_and(is_ip_literal),
            None => is_name(host.as_bytes()),
        };
        if !is_host || !port.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        Some(Self { host, port: if port.is_empty() { None } else { Some(port.parse().ok()?) } })
    }
}

/// An IPv4 address has this form too.
fn is_name(name: &[u8]) -> bool {
    let is_escape = |at: usize| matches!(name[at..], [b'%', a, b, ..] if a.is_ascii_hexdigit() && b.is_ascii_hexdigit());
    !name.is_empty() && (0..name.len()).all(|at| needs_no_escape(name[at]) || is_escape(at))
}

/// An IPv6 address, or one of a future version, such as `v7.anything`.
fn is_ip_literal(text: &str) -> bool {
    let Some((version, address)) = text.strip_prefix(['v', 'V']).and_then(|it| it.split_once('.'))
    else {
        return text.parse::<Ipv6Addr>().is_ok();
    };
    !version.is_empty()
        && version.bytes().all(|byte| byte.is_ascii_hexdigit())
        && !address.is_empty()
        && address.bytes().all(|byte| byte == b':' || needs_no_escape(byte))
}

#[inline]
fn needs_no_escape(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-') || b"_~!$&'()*+,;=".contains(&byte)
}
