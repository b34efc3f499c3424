//! Segue's connector for MySQL and MariaDB.
