//! The answer to a client's opening handshake, by RFC 6455, 4.2. tungstenite's own takes any key, and
//! reads only the first of each header.

use crate::http::header::{self, HeaderName};
use crate::http::{
    HeaderMap, HeaderValue, Method, Rejection, Request, Response, StatusCode, Version,
};
use std::collections::BTreeSet;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

const PROTOCOL_VERSION: &str = "13";

enum Refusal {
    /// The request does not ask for a WebSocket that we speak, for this reason.
    NoUpgrade(&'static str),
    Malformed(HeaderName),
}

/// 101 if `request` opens a WebSocket, 426 if it asks for none, and 400 if it does so wrongly.
pub(super) fn answer<B>(request: &Request<B>) -> Response {
    let mut response = match key_of(request) {
        Ok(key) => {
            let proof = derive_accept_key(key).try_into().expect("base64 is printable ASCII");
            let mut response = Response::default();
            *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
            response.headers_mut().insert(header::SEC_WEBSOCKET_ACCEPT, proof);
            response
        }
        Err(Refusal::NoUpgrade(why)) => {
            let message = format!("this path takes only a WebSocket, over HTTP/1.1 ({why})");
            let mut response = Rejection::new(StatusCode::UPGRADE_REQUIRED, message).to_response();
            let version = HeaderValue::from_static(PROTOCOL_VERSION);
            response.headers_mut().insert(header::SEC_WEBSOCKET_VERSION, version);
            response
        }
        Err(Refusal::Malformed(name)) => {
            let message =
                format!("a WebSocket's `{name}` header is missing, repeated or malformed");
            return Rejection::new(StatusCode::BAD_REQUEST, message).to_response();
        }
    };
    // RFC 9110, 7.8 wants these two together, and HTTP/2 allows neither.
    if request.version() < Version::HTTP_2 {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
        response.headers_mut().insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
    response
}

fn key_of<B>(request: &Request<B>) -> Result<&[u8], Refusal> {
    let headers = request.headers();
    let require = |holds: bool, why| holds.then_some(()).ok_or(Refusal::NoUpgrade(why));
    let has = |list: Vec<&str>, word| list.iter().any(|it| it.eq_ignore_ascii_case(word));
    require(request.version() == Version::HTTP_11, "the request has another version")?;
    require(request.method() == Method::GET, "the method is not GET")?;
    let protocols = list(headers, header::UPGRADE, |it| it.splitn(2, '/').all(is_token))?;
    require(has(protocols, "websocket"), "`Upgrade` does not name `websocket`")?;
    let options = list(headers, header::CONNECTION, is_token)?;
    require(has(options, "upgrade"), "`Connection` does not name `upgrade`")?;
    let version = single(headers, header::SEC_WEBSOCKET_VERSION)?;
    require(version == Some(PROTOCOL_VERSION.as_bytes()), "`Sec-WebSocket-Version` is not 13")?;

    if single(headers, header::HOST)?.is_none_or(<[u8]>::is_empty) {
        return Err(Refusal::Malformed(header::HOST));
    }
    let mut seen = BTreeSet::new();
    offers(headers, header::SEC_WEBSOCKET_PROTOCOL, |it| is_token(it) && seen.insert(it))?;
    offers(headers, header::SEC_WEBSOCKET_EXTENSIONS, is_extension)?;
    let key = single(headers, header::SEC_WEBSOCKET_KEY)?.filter(|key| is_16_bytes_in_base64(key));
    key.ok_or(Refusal::Malformed(header::SEC_WEBSOCKET_KEY))
}

fn single(headers: &HeaderMap, name: HeaderName) -> Result<Option<&[u8]>, Refusal> {
    let mut values = headers.get_all(&name).into_iter();
    match (values.next(), values.next()) {
        (first, None) => Ok(first.map(HeaderValue::as_bytes)),
        _ => Err(Refusal::Malformed(name)),
    }
}

/// The elements of all the header's lines, but for empty ones, which RFC 9110, 5.6.1 allows.
fn list<'a>(
    headers: &'a HeaderMap,
    name: HeaderName,
    mut is_valid: impl FnMut(&'a str) -> bool,
) -> Result<Vec<&'a str>, Refusal> {
    let mut elements = Vec::new();
    for line in headers.get_all(&name) {
        let Ok(line) = line.to_str() else { return Err(Refusal::Malformed(name)) };
        elements.extend(line.split(',').map(str::trim).filter(|it| !it.is_empty()));
    }
    if elements.iter().all(|it| is_valid(it)) {
        Ok(elements)
    } else {
        Err(Refusal::Malformed(name))
    }
}

/// Checks a list that may be absent, but not empty.
fn offers<'a>(
    headers: &'a HeaderMap,
    name: HeaderName,
    is_valid: impl FnMut(&'a str) -> bool,
) -> Result<(), Refusal> {
    let is_empty = list(headers, name.clone(), is_valid)?.is_empty();
    if is_empty && headers.contains_key(&name) { Err(Refusal::Malformed(name)) } else { Ok(()) }
}

fn is_token(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !text.is_empty() && text.bytes().all(is_allowed)
}

/// RFC 6455, 9.1. Even a quoted value must be a token, so none holds a comma or a semicolon.
fn is_extension(text: &str) -> bool {
    let is_value = |value: &str| match value.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
        Some(quoted) => is_token(&quoted.replace('\\', "")),
        None => is_token(value),
    };
    let mut parts = text.split(';').map(str::trim);
    parts.next().is_some_and(is_token)
        && parts.all(|parameter| match parameter.split_once('=') {
            Some((name, value)) => is_token(name.trim()) && is_value(value.trim()),
            None => is_token(parameter),
        })
}

fn is_16_bytes_in_base64(key: &[u8]) -> bool {
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    key.strip_suffix(b"==").is_some_and(|digits| digits.len() == 22 && digits.iter().all(is_digit))
}
