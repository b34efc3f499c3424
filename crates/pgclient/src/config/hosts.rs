//! The servers to try, from the parallel lists `host`, `hostaddr` and `port`.

use std::{fmt, net::IpAddr, path::Path};

use super::{Settings, invalid, url};
use crate::Result;

const DEFAULT_PORT: u16 = 5432;

#[derive(Clone, Debug)]
pub(crate) struct Host {
    /// A host name, an IP address or a socket folder.
    pub name: String,
    /// Replaces the lookup of `name`, which still selects the certificate and the password.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Host {
    pub fn is_socket_folder(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }

    pub(super) fn passfile_name(&self) -> &str {
        if self.name == default_socket_folder() { "localhost" } else { &self.name }
    }

    pub(super) fn url_authority(&self) -> String {
        if self.name.starts_with('/') {
            format!("{}:{}", url::encode(&self.name), self.port)
        } else {
            self.to_string()
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.contains(':') {
            write!(f, "[{}]:{}", self.name, self.port)
        } else {
            write!(f, "{}:{}", self.name, self.port)
        }
    }
}

pub(super) fn parse(settings: &Settings) -> Result<Vec<Host>> {
    let list = |keyword| -> Vec<&str> {
        settings.get(keyword).map(|list| list.split(',').collect()).unwrap_or_default()
    };
    let (names, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
    let count = names.len().max(addresses.len()).max(1);
    if ![0, count].contains(&names.len()) || ![0, count].contains(&addresses.len()) {
        return Err(invalid("host and hostaddr must list the same number of servers"));
    }
    if ![0, 1, count].contains(&ports.len()) {
        return Err(invalid("give one port, or one for each host"));
    }
    let host = |index| {
        let address = item(&addresses, index);
        let port = item(&ports, if ports.len() == 1 { 0 } else { index });
        Ok(Host {
            name: item(&names, index).or(address).unwrap_or(default_socket_folder()).to_owned(),
            address: (address.map(str::parse).transpose())
                .map_err(|_| invalid("hostaddr must be a numeric IP address"))?,
            port: (port.map_or(Some(DEFAULT_PORT), |port| port.parse().ok()))
                .filter(|&port| port != 0)
                .ok_or_else(|| invalid("the port must be a number from 1 to 65535"))?,
        })
    };
    (0..count).map(host).collect()
}

fn item<'a>(list: &[&'a str], index: usize) -> Option<&'a str> {
    list.get(index).copied().filter(|item| !item.is_empty())
}

/// libpq fixes this when it is built: distributions choose the first, upstream the second.
fn default_socket_folder() -> &'static str {
    const PACKAGED: &str = "/var/run/postgresql";
    if Path::new(PACKAGED).is_dir() { PACKAGED } else { "/tmp" }
}
