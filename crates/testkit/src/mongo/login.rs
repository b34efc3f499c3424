//! The accounts of a server with access control.

/// What a managed cloud's administrator has. It can change nothing about the server itself.
pub(super) const CLOUD_ROLES: [&str; 4] =
    ["readWriteAnyDatabase", "dbAdminAnyDatabase", "userAdminAnyDatabase", "clusterMonitor"];

/// A user of the `admin` database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Login {
    pub name: String,
}

impl Login {
    /// May do anything.
    pub fn root() -> Self {
        Self { name: "root".to_owned() }
    }

    /// A managed cloud's administrator.
    pub fn admin() -> Self {
        Self { name: "admin".to_owned() }
    }

    /// Distinctive, so that a test can search any output for it.
    pub fn password(&self) -> String {
        format!("hunter2-of-{}", self.name)
    }
}
