//! The combined log format of Apache and nginx, and the common format that it extends.

use chrono::DateTime;

/// What is needed of one line.
pub struct Request<'a> {
    pub address: &'a str,
    pub time: i64,
    /// Without its query.
    pub url: &'a str,
}

/// Reads `ADDRESS IDENT USER [TIME] "METHOD URL PROTOCOL" STATUS ..`.
pub fn parse(line: &str) -> Result<Request<'_>, &'static str> {
    let (client, rest) = line.split_once(" [").ok_or("it has no [time]")?;
    let mut client = client.split_whitespace();
    let (Some(address), 2) = (client.next(), client.count()) else {
        return Err("it does not have an address, an identity and a user before its time");
    };
    let (time, rest) = rest.split_once("] \"").ok_or("no \"request\" follows its time")?;
    let time = DateTime::parse_from_str(time, "%d/%b/%Y:%H:%M:%S %z")
        .map_err(|_| "its time is not like 01/Mar/2026:09:00:00 +0000")?;
    let (request, rest) = split_at_quote(rest).ok_or("its request is cut short")?;
    let status = rest.split_whitespace().next().unwrap_or_default();
    if status.len() != 3 || status.parse::<u16>().is_err() {
        return Err("no status follows its request");
    }
    let target = request.split_whitespace().nth(1).ok_or("its request has no URL")?;
    let url = target.split_once('?').map_or(target, |(url, _)| url);
    Ok(Request { address, time: time.timestamp_millis(), url })
}

/// Splits around the first quote that no backslash escapes.
fn split_at_quote(text: &str) -> Option<(&str, &str)> {
    let mut escaped = false;
    text.split_once(|c| {
        let is_end = c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        is_end
    })
}
