//! Chooses the proxy for a cluster by the rules of Go's `httpproxy` package, which kubectl follows.
//! The matchers of kube and hyper-util each differ from it, on ports, subdomains and loopback.

use std::net::IpAddr;

use anyhow::{Context, Result, bail};
use hyper::Uri;
use ipnet::IpNet;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// What to escape in `user:password`, which may hold escapes already.
const USERINFO: &AsciiSet = &NON_ALPHANUMERIC.remove(b'%').remove(b':');

/// The proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` choose for the server, if any.
pub fn from_environment(server: &Uri) -> Result<Option<Uri>> {
    choose(server, |name| std::env::var(name).ok())
}

fn choose(server: &Uri, environment: impl Fn(&str) -> Option<String>) -> Result<Option<Uri>> {
    let variable = |name: &str| {
        [name, &name.to_lowercase()]
            .into_iter()
            .filter_map(&environment)
            .find(|value| !value.trim().is_empty())
    };
    let (name, default_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let host = server.host().unwrap_or_default().to_lowercase();
    let port = server.port_u16().unwrap_or(default_port);
    let no_proxy = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_direct = host == "localhost"
        || ip_address(&host).is_some_and(|address| address.is_loopback())
        || no_proxy.split(',').any(|entry| exempts(entry.trim(), &host, port));
    let proxy = variable(name).filter(|_| !is_direct);
    proxy.map(|url| parse(&url).with_context(|| format!("cannot use ${name}"))).transpose()
}

/// Whether one entry of `NO_PROXY` covers the server. One that makes no sense covers nothing.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = ip_address(host);
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':').filter(|_| ip_address(entry).is_none()) {
        Some((name, only_port)) if only_port.is_empty() || only_port.parse() == Ok(port) => name,
        Some(_) => return false,
        None => entry,
    };
    if address.is_some() {
        return address == ip_address(name);
    }
    let is_within = |domain: &str| host.ends_with(&format!(".{domain}"));
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => is_within(domain),
        None => !name.is_empty() && (host == name || is_within(name)),
    }
}

fn ip_address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok().as_ref().map(IpAddr::to_canonical)
}

/// A proxy's URL, or its `host:port` alone. No error quotes it, since it may hold a password.
pub fn parse(text: &str) -> Result<Uri> {
    let (scheme, rest) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
    let scheme = scheme.to_lowercase();
    let default_port = match &*scheme {
        "http" => 80,
        "https" => 443,
        "socks5" | "socks5h" => 1080,
        _ => bail!("a proxy's scheme must be http, https or socks5"),
    };
    let (userinfo, address) = match rest.rsplit_once('@') {
        Some((userinfo, address)) => {
            (format!("{}@", utf8_percent_encode(userinfo, USERINFO)), address)
        }
        None => (String::new(), rest),
    };
    let url = || {
        let address: Uri = format!("{scheme}://{address}").parse().ok()?;
        let host = address.host().filter(|host| !host.is_empty())?;
        let port = if address.authority()? == host { default_port } else { address.port_u16()? };
        format!("{scheme}://{userinfo}{host}:{port}").parse().ok()
    };
    url().context("it is not a proxy's address, such as http://proxy.example.com:3128")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let environment = |name: &str| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
        };
        choose(&server.parse().unwrap(), environment).unwrap().map(|url| url.to_string())
    }

    #[test]
    fn no_proxy_and_loopback_are_read_as_in_go() {
        for (server, no_proxy, is_direct) in [
            ("localhost:6443", "", true),
            ("127.0.0.2", "", true),
            ("[::1]:6443", "", true),
            ("api.corp.test", ",, a b,:443,", false),
            ("api.corp.test", "other.test, CORP.test,", true),
            ("api.corp.test", "other.test,*", true),
            ("api.corp.test", "*.corp.test", true),
            ("api.corp.test", "orp.test", false),
            ("corp.test", ".corp.test", false),
            ("corp.test", "corp.test:443", true),
            ("corp.test:6443", "corp.test:443", false),
            ("192.0.2.1", "192.0.2.7/24", true),
            ("192.0.2.1", "198.51.100.0/24,.2.1", false),
            ("192.0.2.1:6443", "192.0.2.1:6443", true),
            ("[2001:db8::1]", "2001:db8::1", true),
            ("[2001:db8::1]", "[2001:db8::1]:443", true),
            ("[2001:db8::1]", "2001:db8::/32", true),
        ] {
            let proxy = chosen(
                &format!("https://{server}"),
                &[("HTTPS_PROXY", "proxy.test"), ("no_proxy", no_proxy)],
            );
            assert_eq!(proxy.is_none(), is_direct, "{server} with {no_proxy}");
        }
    }

    #[test]
    fn the_servers_scheme_picks_the_variable() {
        let variables = [
            ("HTTPS_PROXY", ""),
            ("https_proxy", "a:1"),
            ("HTTP_PROXY", "b:2"),
            ("http_proxy", "c:3"),
        ];
        assert_eq!(chosen("https://api.test", &variables).unwrap(), "http://a:1/");
        assert_eq!(chosen("http://api.test", &variables).unwrap(), "http://b:2/");
        assert_eq!(chosen("http://api.test", &variables[..2]), None);
    }

    #[test]
    fn a_proxy_gets_its_scheme_its_port_and_its_escapes() {
        assert_eq!(parse("SOCKS5://proxy.test/").unwrap(), "socks5://proxy.test:1080");
        assert_eq!(parse("me:p@ss%21@[::1]:3128").unwrap(), "http://me:p%40ss%21@[::1]:3128");
        for (text, cause) in
            [("ftp://me:secret@a", "scheme"), ("me:secret", "address"), ("http://", "address")]
        {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("secret"), "{error}");
        }
    }
}
