//! A MySQL connection with the mysql client's settings, LOAD DATA and the binlog.
